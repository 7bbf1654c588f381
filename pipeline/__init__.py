"""What the data means. Nothing here touches the network, a file or a clock, except `stream`."""

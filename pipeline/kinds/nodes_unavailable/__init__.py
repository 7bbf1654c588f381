"""The kind `nodes_unavailable`."""

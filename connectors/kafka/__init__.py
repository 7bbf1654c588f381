"""Topics, the producer and the readers."""

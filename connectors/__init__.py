"""Everything that touches the world: sources, Kafka and sinks."""

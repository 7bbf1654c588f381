"""Which nodes are away, and which pods wait for them."""

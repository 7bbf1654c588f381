"""The kind `scheduler_stalled`."""

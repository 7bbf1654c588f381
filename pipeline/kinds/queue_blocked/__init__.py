"""The kind `queue_blocked`."""

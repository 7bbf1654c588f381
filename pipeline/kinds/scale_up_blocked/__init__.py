"""The kind `scale_up_blocked`."""

"""The kind `scheduler_cache`."""

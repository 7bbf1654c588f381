"""The kind `scheduler_config`."""

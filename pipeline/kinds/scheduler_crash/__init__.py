"""The kind `scheduler_crash`."""

"""The kind `watchdog`."""

"""The kind `alert_overflow`."""

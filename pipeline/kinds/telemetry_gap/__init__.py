"""The kind `telemetry_gap`."""

"""The kind `failed_scheduling`."""

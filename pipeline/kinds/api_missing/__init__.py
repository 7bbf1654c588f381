"""The kind `api_missing`."""

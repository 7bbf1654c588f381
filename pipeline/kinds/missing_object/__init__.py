"""The kind `missing_object`."""

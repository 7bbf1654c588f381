"""The kind `pods_not_created`."""

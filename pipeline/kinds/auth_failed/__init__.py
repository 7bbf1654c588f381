"""The kind `auth_failed`."""

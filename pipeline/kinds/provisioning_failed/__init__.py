"""The kind `provisioning_failed`."""

"""The kind `rbac_denied`."""

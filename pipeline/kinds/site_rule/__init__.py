"""The kind `site_rule`."""

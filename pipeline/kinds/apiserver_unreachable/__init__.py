"""The kind `apiserver_unreachable`."""

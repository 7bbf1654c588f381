"""The kind `node_rejected`."""

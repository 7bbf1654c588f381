"""Live sources: what is read from a cluster through its API server."""

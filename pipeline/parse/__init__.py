"""Text and Kubernetes objects to records, and records to observations."""

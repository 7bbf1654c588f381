"""Dynamic resource allocation: which devices a node can reach, and whether they can serve a pod's claims."""

"""A pod's workload as a whole: its replicas, and how its controller would go on."""

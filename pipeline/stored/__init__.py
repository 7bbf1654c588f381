"""The format of what a worker stores, and the migration from each older one."""

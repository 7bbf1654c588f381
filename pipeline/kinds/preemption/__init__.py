"""The kind `preemption`."""

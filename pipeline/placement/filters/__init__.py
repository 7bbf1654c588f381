"""The default filters of kube-scheduler. Each prepares once for a pod, and then judges any number of nodes."""

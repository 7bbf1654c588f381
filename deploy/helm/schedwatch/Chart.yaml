apiVersion: v2
name: schedwatch
description: Says why Kubernetes scheduling is broken, with the evidence and the fix
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.22.0-0"

"""Kueue's Workloads. No event tells of one whose queue does not exist."""

from connectors.sources.kubernetes.changes import Obstacles
from connectors.sources.kubernetes.resource import Resource, Use

_USE = Use("Kueue's missing queues, and the end of a wait", Obstacles)
RESOURCE = Resource("Workload", "/apis/kueue.x-k8s.io/*/workloads", (_USE,))

"""The storage drivers of each node, with their limits on volumes."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("CSINode", "/apis/storage.k8s.io/v1/csinodes", (VOLUMES,))

"""The devices that drivers offer."""

from connectors.sources.kubernetes.resource import DEVICES, Resource

RESOURCE = Resource("ResourceSlice", "/apis/resource.k8s.io/v1/resourceslices", (DEVICES,))

"""The room that a storage driver has for new volumes."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("CSIStorageCapacity", "/apis/storage.k8s.io/v1/csistoragecapacities", (VOLUMES,))

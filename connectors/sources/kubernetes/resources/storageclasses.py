"""Storage classes, which say when and where a volume is made."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("StorageClass", "/apis/storage.k8s.io/v1/storageclasses", (VOLUMES,))

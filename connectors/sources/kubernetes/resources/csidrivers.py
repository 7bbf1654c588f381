"""Storage drivers, which say whether they report their capacity."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("CSIDriver", "/apis/storage.k8s.io/v1/csidrivers", (VOLUMES,))

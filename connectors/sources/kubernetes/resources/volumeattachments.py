"""Attached volumes, which count against a node's limit."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("VolumeAttachment", "/apis/storage.k8s.io/v1/volumeattachments", (VOLUMES,))

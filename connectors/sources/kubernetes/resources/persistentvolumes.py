"""Volumes, which can tie a pod to some nodes."""

from connectors.sources.kubernetes.resource import VOLUMES, Resource

RESOURCE = Resource("PersistentVolume", "/api/v1/persistentvolumes", (VOLUMES,))

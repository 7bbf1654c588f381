"""Replication controllers. Only the command `explain` reads them."""

from connectors.sources.kubernetes.resource import Resource

RESOURCE = Resource("ReplicationController", "/api/v1/replicationcontrollers", uses=())

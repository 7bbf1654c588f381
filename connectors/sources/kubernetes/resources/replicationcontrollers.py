"""Replication controllers. Only the commands `explain` and `whatif` need them."""

from connectors.sources.kubernetes.resource import Resource

RESOURCE = Resource("ReplicationController", "/api/v1/replicationcontrollers", uses=())

"""Namespaces: all of them if their labels are wanted; otherwise kube-system, which carries the maintenance marker."""

from connectors.sources.kubernetes.changes import ChangeReader
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resource import AFFINITY, Resource, Use


class Namespaces(ChangeReader):
    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        self.field_selector = "" if cluster.pass_labels else "metadata.name=kube-system"


# The probe needs `get`: the uid of kube-system is the cluster's identity.
_USE = Use("the maintenance marker and the cluster's identity", Namespaces, ("get", "list", "watch"))
RESOURCE = Resource("Namespace", "/api/v1/namespaces", (_USE, AFFINITY))

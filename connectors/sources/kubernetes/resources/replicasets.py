"""ReplicaSets, which are the revisions of a Deployment."""

from connectors.sources.kubernetes.resource import LOOKUPS, ROLLOUTS, Resource

RESOURCE = Resource("ReplicaSet", "/apis/apps/v1/replicasets", (LOOKUPS, ROLLOUTS))

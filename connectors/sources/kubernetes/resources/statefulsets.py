from connectors.sources.kubernetes.changes import IMPACT
from connectors.sources.kubernetes.resource import LOOKUPS, ROLLOUTS, Resource

RESOURCE = Resource("StatefulSet", "/apis/apps/v1/statefulsets", (IMPACT, LOOKUPS, ROLLOUTS))

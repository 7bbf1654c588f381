from connectors.sources.kubernetes.changes import IMPACT
from connectors.sources.kubernetes.resource import LOOKUPS, ROLLOUTS, Resource

RESOURCE = Resource("DaemonSet", "/apis/apps/v1/daemonsets", (IMPACT, LOOKUPS, ROLLOUTS))

from connectors.sources.kubernetes.changes import IMPACT
from connectors.sources.kubernetes.resource import ROLLOUTS, Resource

RESOURCE = Resource("Deployment", "/apis/apps/v1/deployments", (IMPACT, ROLLOUTS))

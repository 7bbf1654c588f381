from connectors.sources.kubernetes.changes import IMPACT
from connectors.sources.kubernetes.resource import Resource

RESOURCE = Resource("CronJob", "/apis/batch/v1/cronjobs", (IMPACT,))

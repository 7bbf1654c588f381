from connectors.sources.kubernetes.resource import LOOKUPS, Resource

RESOURCE = Resource("Job", "/apis/batch/v1/jobs", (LOOKUPS,))

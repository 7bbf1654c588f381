"""Priority classes, which decide whom a pod may preempt."""

from connectors.sources.kubernetes.resource import ADMISSION, Resource

RESOURCE = Resource("PriorityClass", "/apis/scheduling.k8s.io/v1/priorityclasses", (ADMISSION,))

"""Runtime classes, which add overhead and a node selector to a pod."""

from connectors.sources.kubernetes.resource import ADMISSION, Resource

RESOURCE = Resource("RuntimeClass", "/apis/node.k8s.io/v1/runtimeclasses", (ADMISSION,))

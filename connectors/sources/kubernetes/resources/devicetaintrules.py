"""The taints that an administrator puts on devices."""

from connectors.sources.kubernetes.resource import DEVICES, Resource

RESOURCE = Resource("DeviceTaintRule", "/apis/resource.k8s.io/v1/devicetaintrules", (DEVICES,))

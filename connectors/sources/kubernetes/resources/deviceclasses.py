"""Device classes, which select the devices that a claim may get."""

from connectors.sources.kubernetes.resource import DEVICES, Resource

RESOURCE = Resource("DeviceClass", "/apis/resource.k8s.io/v1/deviceclasses", (DEVICES,))

"""The templates from which each pod gets its own claim on devices."""

from connectors.sources.kubernetes.resource import DEVICES, Resource

RESOURCE = Resource("ResourceClaimTemplate", "/apis/resource.k8s.io/v1/resourceclaimtemplates", (DEVICES,))

"""Claims on devices."""

from connectors.sources.kubernetes.resource import DEVICES, LOOKUPS, Resource

RESOURCE = Resource("ResourceClaim", "/apis/resource.k8s.io/v1/resourceclaims", (LOOKUPS, DEVICES))

"""Limit ranges, which give a container its default requests."""

from connectors.sources.kubernetes.resource import ADMISSION, Resource

RESOURCE = Resource("LimitRange", "/api/v1/limitranges", (ADMISSION,))

"""Quotas. Only the command `explain` reads them: a collector learns of a full quota from events."""

from connectors.sources.kubernetes.resource import Resource

RESOURCE = Resource("ResourceQuota", "/api/v1/resourcequotas", uses=())

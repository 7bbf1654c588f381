"""Quotas. They are listed for a question, and not watched: a collector learns of a full quota from events."""

from connectors.sources.kubernetes.resource import TRIALS, Resource

RESOURCE = Resource("ResourceQuota", "/api/v1/resourcequotas", (TRIALS,))

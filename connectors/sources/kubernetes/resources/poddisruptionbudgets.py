"""Disruption budgets, which the scheduler weighs when it preempts."""

from connectors.sources.kubernetes.resource import ADMISSION, Resource

RESOURCE = Resource("PodDisruptionBudget", "/apis/policy/v1/poddisruptionbudgets", (ADMISSION,))

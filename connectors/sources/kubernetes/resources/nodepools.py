"""Karpenter's NodePools, which have its limits."""

from connectors.sources.kubernetes.resource import GROWTH, Resource

RESOURCE = Resource("NodePool", "/apis/karpenter.sh/*/nodepools", (GROWTH,))

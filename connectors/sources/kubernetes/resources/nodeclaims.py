"""Karpenter's NodeClaims, which say why a node cannot be launched."""

from connectors.sources.kubernetes.changes import Obstacles
from connectors.sources.kubernetes.resource import Resource, Use

_USE = Use("Karpenter's launch errors", Obstacles)
RESOURCE = Resource("NodeClaim", "/apis/karpenter.sh/*/nodeclaims", (_USE,))

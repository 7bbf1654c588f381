"""The pool that a node is in. Kubernetes has no such object, so a label has to say."""

from pipeline.placement.objects.nodes import CandidateNode

ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "worker.gardener.cloud/pool",
    "hypershift.openshift.io/nodePool",
    "lke.linode.com/pool-id",
)
# The ends of the labels that people make up for it.
_OWN_LABELS = ("pool", "nodegroup", "node-group", "pool-name")
_ROLE = "node-role.kubernetes.io/"


def pool_of(node: CandidateNode) -> str:
    """Its label as key=value. It is empty for the nodes that have none, which count as one pool."""
    labels = node.labels
    key = next((key for key in POOL_LABELS if labels.get(key)), None)
    key = key or min(
        (key for key, value in labels.items() if value and key.lower().endswith(_OWN_LABELS)), default=None
    )
    if key:
        return f"{key}={labels[key]}"
    return min((f"{key}=" for key in labels if key.startswith(_ROLE)), default="")


def zone_of(node: CandidateNode) -> str | None:
    return node.labels.get(ZONE_LABELS[0]) or node.labels.get(ZONE_LABELS[1])

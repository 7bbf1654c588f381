"""The real cluster-autoscaler, with its kwok provider. Its Go module is not served, so a variable names the program."""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.services.kubelets import LAUNCHED
from tests.services.processes import LOOPBACK, free_port
from tests.services.real_cluster import POOL

PROGRAM = os.environ.get("CLUSTER_AUTOSCALER")

_NAMESPACE = "kube-system"
_TEMPLATES = "kwok-provider-templates"


@dataclass(frozen=True)
class Group:
    """A node group, whose name is also its nodes' pool label. Each node has 4 CPUs."""

    name: str
    size: int
    maximum: int
    taints: tuple = ()

    def node(self, name):
        settings = {"name": self.name, "min-count": 1, "desired-count": self.size, "max-count": self.maximum}
        annotations = {f"cluster-autoscaler.kwok.nodegroup/{key}": str(value) for key, value in settings.items()}
        room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
        starting = {"type": "Ready", "status": "False", "reason": "KubeletNotReady"}
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/os": "linux", POOL: self.name},
                "annotations": annotations | {LAUNCHED: "fake"},
            },
            "spec": {"providerID": f"kwok:{name}", "taints": list(self.taints)},
            "status": {"capacity": room, "allocatable": room, "conditions": [starting]},
        }


def create_groups(cluster, *groups):
    """Returns once the groups' first nodes can take pods. The autoscaler reads the groups when it starts."""
    config = {
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "configmap": {"name": _TEMPLATES},
        "nodegroups": {"fromNodeLabelKey": POOL},
        "nodes": {"skipTaint": True},
    }
    templates = {"apiVersion": "v1", "kind": "List", "items": [group.node(group.name) for group in groups]}
    for name, key, content in [("kwok-provider-config", "config", config), (_TEMPLATES, "templates", templates)]:
        metadata = {"name": name, "namespace": _NAMESPACE}
        data = {key: yaml.safe_dump(content)}
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    nodes = {f"{group.name}-{number}": group for group in groups for number in range(group.size)}
    for name, group in nodes.items():
        cluster.create(group.node(name))
    cluster.kubelets.run_launched_nodes()
    cluster.wait_for_nodes(*nodes)


def start_autoscaler(cluster, children, *flags):
    """Returns once it leads and has scanned the groups."""
    # The API server names a field's manager after the program's file.
    program = cluster.folder / "cluster-autoscaler"
    if not program.is_symlink():
        program.symlink_to(Path(PROGRAM).resolve(strict=True))
    earlier = _status(cluster)
    child = children.start(
        program,
        "--cloud-provider=kwok",
        f"--kubeconfig={cluster.admin_kubeconfig}",
        f"--address={LOOPBACK}:{free_port()}",
        "--scan-interval=2s",
        *flags,
        name="cluster-autoscaler",
        env={"KWOK_PROVIDER_MODE": "local", "KUBECONFIG": str(cluster.admin_kubeconfig), "POD_NAMESPACE": _NAMESPACE},
    )
    child.wait_until(lambda: (status := _status(cluster)) != earlier and status.get("nodeGroups"), "its first scan")
    return child


def _status(cluster):
    found = cluster.get("v1", "ConfigMap", "cluster-autoscaler-status", _NAMESPACE)
    return yaml.safe_load(found["data"]["status"]) if found else {}

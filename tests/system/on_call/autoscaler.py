"""What cluster-autoscaler writes: its events, its Lease and its status. The caller decides, and adds the nodes."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

_NAME, _SYSTEM = "cluster-autoscaler", "kube-system"
_LEASE, _STATUS = ("coordination.k8s.io/v1", "Lease", _NAME), ("v1", "ConfigMap", f"{_NAME}-status")
_ROUND_SECONDS = 3


@dataclass
class _Group:
    target: int
    maximum: int
    changed: str


class WrittenAutoscaler:
    """It is installed while it manages a pool, and each pool is one node group."""

    def __init__(self, site):
        self._site, self._cluster = site, site.cluster
        self._groups = {}
        self._is_dead = False
        self._lock = threading.RLock()

    @contextmanager
    def managing(self, pool, maximum=8):
        done = threading.Event()
        rounds = threading.Thread(target=self._keep_reporting, args=(done,), daemon=True)
        with self._lock:
            self._groups[pool] = _Group(len(self._site.nodes(pool)), maximum, _now())
            self._report()
        rounds.start()
        try:
            yield
        finally:
            done.set()
            rounds.join()
            with self._lock:
                del self._groups[pool]
                if not self._groups:
                    self._cluster.delete(*_LEASE, _SYSTEM)
                    self._cluster.delete(*_STATUS, _SYSTEM)

    @contextmanager
    def dead(self):
        """It dies after some rounds of work, and leaves its Lease and its status behind."""
        time.sleep(2 * _ROUND_SECONDS)
        self._is_dead = True
        try:
            yield
        finally:
            self._is_dead = False
        self._report()

    def scale_up(self, pool, *pods):
        group = self._groups[pool]
        before, after, limit = group.target, group.target + 1, f"(max: {group.maximum})"
        self._resize(pool, after)
        self._tell("ScaledUpGroup", f"Scale-up: setting group {pool} size to {after} instead of {before} {limit}")
        for pod in pods:
            message = f"pod triggered scale-up: [{{{pool} {before}->{after} {limit}}}]"
            self._site.write_event(pod, _NAME, "TriggeredScaleUp", message)

    def fail_for_capacity(self, pool):
        error = "InsufficientInstanceCapacity: There is no Spot capacity available that matches your request."
        self._tell("FailedToScaleUpGroup", f"Scale-up failed for group {pool}: {error}", "Warning")
        self._resize(pool, self._groups[pool].target - 1)

    def decline(self, pod, reasons):
        self._site.write_event(pod, _NAME, "NotTriggerScaleUp", f"pod didn't trigger scale-up: {reasons}")

    def scale_down(self, pool, node):
        """The node is tainted and not cordoned, as by default."""
        taint = {"key": "ToBeDeletedByClusterAutoscaler", "value": str(int(time.time())), "effect": "NoSchedule"}
        tainted = self._cluster.patch("v1", "Node", node, {"spec": {"taints": [taint]}})
        self._site.write_event(tainted, _NAME, "ScaleDown", "marked the node as toBeDeleted/unschedulable")
        self._cluster.kubectl("delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={node}")
        time.sleep(_ROUND_SECONDS)
        self._cluster.remove_nodes(node)
        self._resize(pool, self._groups[pool].target - 1)

    def _resize(self, pool, target):
        with self._lock:
            self._groups[pool].target, self._groups[pool].changed = target, _now()
            self._report()

    def _tell(self, reason, message, event_type="Normal"):
        self._site.write_event(self._cluster.get(*_STATUS, _SYSTEM), _NAME, reason, message, event_type)

    def _keep_reporting(self, done):
        while not done.wait(_ROUND_SECONDS):
            if not self._is_dead:
                self._report()

    def _report(self):
        with self._lock:
            groups = [self._status_of(pool, group) for pool, group in self._groups.items()]
            status = yaml.safe_dump(
                {"time": _now(), "autoscalerStatus": "Running", "nodeGroups": groups}, sort_keys=False
            )
            # The real one puts its times in double quotes.
            self._write(*_STATUS, {"data": {"status": status.replace("'", '"')}})
            self._write(*_LEASE, {"spec": {"holderIdentity": "cp-1", "leaseDurationSeconds": 15, "renewTime": _now()}})

    def _status_of(self, pool, group):
        total = len(self._site.nodes(pool))
        sizes = {"cloudProviderTarget": group.target, "minSize": 1, "maxSize": group.maximum}
        activity = "InProgress" if total < group.target else "NoActivity"
        return {
            "name": pool,
            "health": {"status": "Healthy", "nodeCounts": {"registered": {"total": total}}} | sizes,
            "scaleUp": {"status": activity, "lastTransitionTime": group.changed},
        }

    def _write(self, api_version, kind, name, content):
        if self._cluster.get(api_version, kind, name, _SYSTEM):
            self._cluster.patch(api_version, kind, name, content, _SYSTEM)
        else:
            metadata = {"name": name, "namespace": _SYSTEM}
            self._cluster.create({"apiVersion": api_version, "kind": kind, "metadata": metadata} | content)


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"

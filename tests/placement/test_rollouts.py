"""Random stuck workloads on the real controllers: every command that is said to be enough must finish the rollout.

Each fix gets a copy of the workload and its nodes, in a namespace of its own. TEST_STUCK_WORKLOADS is how many
workloads have to get stuck, TEST_FIRST_SEED where to start, and TEST_AT_ONCE how many share the control plane.
"""

import itertools
import json
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from subprocess import TimeoutExpired

import pytest

from pipeline.parse.fields import condition_of, is_true
from pipeline.placement.choice import Choice
from pipeline.placement.explanation import Explanation
from pipeline.placement.fixes.writing import BY_HAND
from pipeline.placement.inventory import Inventory
from schedwatch.views.explanation import explanation_json
from tests.placement.stage import run_printed
from tests.placement.stuck_workload import SCOPE, StuckWorkload
from tests.services.control_plane import ApiError, api_path, send
from tests.services.processes import wait_until
from tests.services.real_cluster import RealCluster

pytestmark = pytest.mark.kubernetes

WORKLOADS = int(os.environ.get("TEST_STUCK_WORKLOADS", "6"))
FIRST_SEED = int(os.environ.get("TEST_FIRST_SEED", "0"))
AT_ONCE = int(os.environ.get("TEST_AT_ONCE", "4"))

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,serviceaccount,nodelifecycle"
_MERGE = "application/merge-patch+json"
_QUIET_SECONDS = 2.5


class Copy:
    """One StuckWorkload on the cluster."""

    def __init__(self, cluster, connection, seed, number):
        self._cluster, self._connection = cluster, connection
        self.plan = StuckWorkload(seed, f"seed-{seed}-{number}")
        self._namespace = self.plan.namespace
        self._names = [node["metadata"]["name"] for node in self.plan.nodes]
        self._path = api_path("apps/v1", self.plan.kind, "web", self._namespace)

    def set_up(self):
        """Returns whether it got stuck."""
        self._create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._namespace}})
        for node in self.plan.nodes:
            self._create(node)
        self._cluster.kubelets.adopt(*self._names)
        wait_until(lambda: self._list("v1", "ServiceAccount") and self._are_nodes_marked(), "ready nodes", interval=1)
        for item in (*self.plan.residents, self.plan.first):
            self._create(item)
        is_stuck = self._settle()
        if self.plan.second:
            for name, changes in self.plan.spoiled.items():
                self._send("PATCH", api_path("v1", "Node", name, None), {"spec": changes}, _MERGE)
            wait_until(self._are_nodes_marked, "cordons to show as taints", interval=1)
            self._send("PATCH", self._path, {"spec": {"template": self.plan.second}}, _MERGE)
            is_stuck = self._settle()
        return is_stuck

    def explanation(self):
        inventory, choice = Inventory(is_whole=True), Choice(f"{self.plan.kind}/web", self._namespace)
        kinds = [("v1", "Node"), ("v1", "Pod"), ("apps/v1", self.plan.kind), ("apps/v1", "ReplicaSet")]
        for item in (item for kind in kinds for item in self._list(*kind, is_polling=False)):
            inventory.add(item)
        chosen = choice.choose(cluster := inventory.snapshot(), self._namespace)
        return json.loads(explanation_json(Explanation(cluster, chosen.waiting, chosen.admission)))

    def why_not_finished(self, fix):
        shell = run_printed(fix["command"], self._cluster)
        try:
            output, _ = shell.communicate(timeout=120)
        except TimeoutExpired:
            shell.kill()
            return f"{fix['command']} did not end"
        if shell.returncode:
            return f"{fix['command']}: {output.decode()}"
        with suppress(TimeoutError):
            # The scheduler's own retry comes within a minute, for a pod that no event wakes.
            return wait_until(self._has_finished, timeout=150, interval=1.5) and None
        pods = [(pod["metadata"]["name"], pod["spec"].get("nodeName")) for pod in self._own_pods()]
        return f"{fix['summary']} That left {self._send('GET', self._path)['status']} and {pods}"

    def remove(self):
        self._cluster.kubelets.stop(*self._names)
        with suppress(ApiError):
            self._send("DELETE", self._path)
        self._send("DELETE", api_path("apps/v1", "ReplicaSet", None, self._namespace))
        self._send("DELETE", api_path("v1", "Pod", None, self._namespace), {"gracePeriodSeconds": 0})
        self._send("DELETE", f"/api/v1/nodes?labelSelector={SCOPE}%3D{self._namespace}")

    def _has_finished(self):
        item = self._send("GET", self._path)
        spec, status = item["spec"], item["status"]
        if self.plan.kind == "DaemonSet":
            wanted, updated, ready = (
                status.get(key, 0) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady")
            )
        else:
            wanted, updated, ready = spec["replicas"], status.get("updatedReplicas", 0), status.get("readyReplicas", 0)
        # With OnDelete, running pods are not meant to be replaced.
        is_updated = updated == wanted or spec.get("updateStrategy", {}).get("type") == "OnDelete"
        if not (status.get("observedGeneration") == item["metadata"]["generation"] and ready == wanted and is_updated):
            return False
        pods = self._own_pods()
        return len(pods) >= wanted and all(pod["spec"].get("nodeName") for pod in pods)

    def _settle(self):
        """Waits until the rollout is over, or every pod without a node has been refused and nothing changes."""
        last, since = None, time.monotonic()

        def has_settled():
            nonlocal last, since
            if self._has_finished():
                return "finished"
            pods, item = self._own_pods(), self._send("GET", self._path)
            state = [each["metadata"]["resourceVersion"] for each in (item, *pods)]
            if state != last:
                last, since = state, time.monotonic()
            is_seen = item["status"].get("observedGeneration") == item["metadata"]["generation"]
            is_answered = all(map(_has_come_to_rest, pods)) and not all(pod["spec"].get("nodeName") for pod in pods)
            is_seen = is_seen and self._are_counted(item, pods)
            return is_seen and is_answered and time.monotonic() - since > _QUIET_SECONDS and "stuck"

        return wait_until(has_settled, f"{self._namespace} to settle", timeout=240, interval=1.5) == "stuck"

    def _are_counted(self, item, pods):
        """Whether the controller has caught up with its pods. A busy machine can make it lag for long."""
        if self.plan.kind == "DaemonSet":
            return item["status"].get("currentNumberScheduled", 0) >= item["status"]["desiredNumberScheduled"]
        ready = [pod for pod in pods if is_true(condition_of(pod, "Ready"))]
        return (item["status"].get("replicas", 0), item["status"].get("readyReplicas", 0)) == (len(pods), len(ready))

    def _are_nodes_marked(self):
        def is_marked(spec):
            keys = {taint["key"].removeprefix("node.kubernetes.io/") for taint in spec.get("taints", [])}
            return "not-ready" not in keys and ("unschedulable" in keys) == spec.get("unschedulable", False)

        return all(is_marked(node["spec"]) for node in self._list("v1", "Node"))

    def _own_pods(self):
        return [pod for pod in self._list("v1", "Pod") if pod["metadata"].get("labels", {}).get("app") == "web"]

    def _list(self, api_version, kind, *, is_polling=True):
        # The API server's cache may lag a little, and costs it far less.
        query = "?resourceVersion=0" if is_polling else "?"
        query += f"&labelSelector={SCOPE}%3D{self._namespace}" if kind == "Node" else ""
        items = self._send("GET", api_path(api_version, kind, None, self._namespace) + query)["items"]
        return [{"kind": kind} | item for item in items]

    def _create(self, item):
        self._send("POST", api_path(item["apiVersion"], item["kind"], None, self._namespace), item)

    def _send(self, *request):
        try:
            return send(self._connection, *request)
        except ConnectionError:
            self._connection.close()
            return send(self._connection, *request)


def _has_come_to_rest(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    is_refused = conditions.get("PodScheduled") == "False"
    return "deletionTimestamp" not in pod["metadata"] and (is_refused or conditions.get("Ready") == "True")


def claimed(answer):
    """A fix that also needs a step with no command, such as adding a node, is not one that can be pasted."""
    fixes = [fix for fix in answer["fixes"] if fix["command"] and fix["enough"]]
    return [fix for fix in fixes if BY_HAND.isdisjoint(step["action"] for step in fix["steps"])]


def try_every_fix(cluster, seed):
    """The scheduler may fill a copy otherwise, so each copy is explained anew, and gets the next of its own fixes."""
    tally, faults = Counter(), []
    with closing(cluster.apiserver.connect(timeout=120)) as connection:
        for number in itertools.count():
            copy = Copy(cluster, connection, seed, number)
            try:
                if not copy.set_up():
                    break
                answer = copy.explanation()
                fixes = claimed(answer)
                if number == 0:
                    tally.update(
                        {
                            "stuck": 1,
                            copy.plan.kind: 1,
                            "with a fix that is enough": any(fix["enough"] for fix in answer["fixes"]),
                        }
                    )
                if number < len(fixes):
                    tally.update(["applied", *{step["action"] for step in fixes[number]["steps"]}])
                    if fault := copy.why_not_finished(fixes[number]):
                        faults.append(f"seed {seed}, fix {number + 1}: {answer['summary']} {fault}")
                if number + 1 >= len(fixes):
                    break
            finally:
                copy.remove()
    print(f"seed {seed}: {faults or 'ok'} {dict(tally)}", flush=True)
    return tally, faults


def start_without_events(cluster):
    """Nothing here reads events, and writing them is a third of the API server's work."""
    core = ["pods", "nodes", "nodes/status", "pods/status", "namespaces", "serviceaccounts", "persistentvolumeclaims"]
    core += ["resourcequotas", "resourcequotas/status"]
    rules = [
        {"apiGroups": [""], "resources": core, "verbs": ["*"]},
        {"apiGroups": ["apps", "coordination.k8s.io", "policy"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "controllers"}}
    cluster.create(role | {"rules": rules})
    cluster.kubectl("create", "clusterrolebinding", "controllers", "--clusterrole=controllers", "--user=controllers")
    cluster.controller_manager.kill()
    cluster.start_controller_manager(f"--kubeconfig={cluster.kubeconfig('controllers')}")
    cluster.revoke("events")
    cluster.start_scheduler(
        "--leader-elect=false", "--kube-api-qps=500", "--pod-max-in-unschedulable-pods-duration=30s"
    )


@pytest.mark.timeout(600 + 30 * WORKLOADS)
def test_every_command_that_is_said_to_be_enough_finishes_the_rollout(tmp_path):
    seeds, tally, faults, lock = itertools.count(FIRST_SEED), Counter(), [], threading.Lock()

    def work(cluster):
        while tally["stuck"] < WORKLOADS:
            try:
                counts, found = try_every_fix(cluster, seed := next(seeds))
            except Exception as error:
                print(f"seed {seed}: {error!r}", flush=True)
                raise
            with lock:
                tally.update(counts)
                faults.extend(found)

    flags = {
        "controller_flags": [f"--controllers={CONTROLLERS}", "--node-startup-grace-period=10m"],
        "apiserver_flags": [
            "--enable-priority-and-fairness=false",
            "--disable-admission-plugins=TaintNodesByCondition",
        ],
    }
    with RealCluster(tmp_path, node_grace_seconds=600, **flags) as cluster, ThreadPoolExecutor(AT_ONCE) as threads:
        start_without_events(cluster)
        list(threads.map(work, [cluster] * AT_ONCE))
    print(dict(tally))
    assert not faults
    assert tally["applied"] >= WORKLOADS // 2

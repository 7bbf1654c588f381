"""On random clusters, each kind of trial is predicted, and then carried out with the real scheduler and controllers.

TEST_RANDOM_SITES is how many clusters, TEST_FIRST_SEED where to start, and TEST_AT_ONCE how many run side by side.
"""

import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from pipeline.parse.fields import condition_of, is_true
from pipeline.placement.objects.nodes import read_node
from pipeline.placement.whatif.trial import is_meant
from tests.placement.objects import predicted
from tests.placement.random_trials import PRIORITIES, RandomSite
from tests.placement.stuck_workload import SCOPE
from tests.placement.test_rollouts import start_without_events
from tests.services.control_plane import ApiError, api_path, send
from tests.services.processes import wait_until
from tests.services.real_cluster import RealCluster

pytestmark = pytest.mark.kubernetes

SITES = int(os.environ.get("TEST_RANDOM_SITES", "4"))
FIRST_SEED = int(os.environ.get("TEST_FIRST_SEED", "0"))
AT_ONCE = int(os.environ.get("TEST_AT_ONCE", "4"))

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,nodelifecycle,"
CONTROLLERS += "taint-eviction-controller,disruption,resourcequota,serviceaccount"
_KINDS = {
    "v1": ("Pod", "ResourceQuota", "PersistentVolumeClaim"),
    "apps/v1": ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    "policy/v1": ("PodDisruptionBudget",),
}
_MERGE = "application/merge-patch+json"
# The scheduler tries a refused pod again within 10 s of a change.
_AT_REST, _STUCK, _LAST_WORD = 2, 12, 100


class Site:
    def __init__(self, cluster, connection, seed):
        self._cluster, self._connection, self.plan = cluster, connection, RandomSite(seed)
        self._namespace, self._lost = self.plan.namespace, set()
        self._wanted = dict(self.plan.workloads)
        self.results = []

    def set_up(self):
        self._create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._namespace}})
        for item in (*self.plan.nodes, *self.plan.others):
            self._create(item)
        self._cluster.kubelets.adopt(*self._named(f"{SCOPE}={self._namespace}"))
        wait_until(
            lambda: (
                self._list("v1", "ServiceAccount") and all(each["status"] for each in self._list("v1", "ResourceQuota"))
            ),
            interval=1,
        )
        for item in self._wanted.values():
            self._create(item)
        # A workload that does not fit to begin with is made smaller, but for a few.
        if (lacking := self._settle(_AT_REST)) and self.plan.namespace[-1] != "7":
            for name, count in lacking.items():
                if self._wanted[name]["kind"] != "DaemonSet":
                    self._resize(name, self._wanted[name]["spec"]["replicas"] - count)
            self._settle(_AT_REST)

    def try_all(self):
        name, replicas = self.plan.scale()
        kind, was = self._wanted[name]["kind"], self._wanted[name]["spec"]["replicas"]
        answer = self._predict(scales=[f"{self._namespace}/{kind}/{name}={replicas}"])
        self._resize(name, replicas)
        self._compare("scale", answer, [name])
        self._resize(name, was)

        self._settle(_AT_REST)
        answer = self._predict(drains=[words := self.plan.some_nodes()])
        self._compare("drain", answer, is_stopped=not self._drain(words))
        for node in self._named(words):
            self._send("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}}, _MERGE)

        self._settle(_STUCK)
        answer = self._predict(manifests := self.plan.manifests(), applied=["manifests"])
        for item in manifests:
            self._apply(item)
        self._compare("apply", answer, [each["metadata"]["name"] for each in manifests])

        answer = self._predict(losses=[words := self.plan.some_nodes()])
        self._lose(self._named(words))
        self._compare("lose", answer)

    def remove(self):
        self._cluster.kubelets.stop(*self._named(f"{SCOPE}={self._namespace}"))
        for version, kind in (*(("apps/v1", kind) for kind in _KINDS["apps/v1"]), ("v1", "Pod")):
            self._send("DELETE", api_path(version, kind, None, self._namespace), {"gracePeriodSeconds": 0})
        self._send("DELETE", f"/api/v1/nodes?labelSelector={SCOPE}%3D{self._namespace}")

    def _predict(self, manifests=(), **question):
        volumes = [each for each in self.plan.others if each["kind"] == "PersistentVolume"]
        kinds = [
            ("v1", "Node"),
            ("scheduling.k8s.io/v1", "PriorityClass"),
            *((v, k) for v in _KINDS for k in _KINDS[v]),
        ]
        self._objects = [*volumes, *(item for kind in kinds for item in self._list(*kind))]
        self._had = self._lacking(counts_old=True)
        self._question = question | {"manifests": list(manifests)}
        (answer,) = predicted(self._objects, manifests, **question)
        return answer

    def _compare(self, kind, answer, whole=(), *, is_stopped=False):
        """The workloads in `whole` must have all their pods. Any other may lack as many as it did."""

        def waiting():
            more = Counter(self._lacking(counts_old=True)) - Counter(self._had)
            return dict(more) | {name: count for name, count in self._lacking().items() if name in whole}

        self._settle(_STUCK)
        if waiting() and answer.fits and not is_stopped:
            with suppress(TimeoutError):
                wait_until(lambda: not waiting(), timeout=_LAST_WORD, interval=3)
        left = waiting()
        fits, named = not (left or is_stopped), {each.workload.partition("/")[2] for each in answer.waiting}
        self.results.append((kind, answer.fits, fits, named == left.keys()))
        if answer.fits not in (None, fits):
            print(
                f"{self._namespace}: {answer.trial}: {answer.summary} In fact {left}, stopped: {is_stopped}", flush=True
            )
            record = {"objects": self._objects, "question": self._question, "after": self._list("v1", "Pod")}
            (self._cluster.folder / f"{self._namespace}-{kind}.json").write_text(json.dumps(record))

    def _lacking(self, *, counts_old=False):
        """By workload: how many of its pods have no node. Unless `counts_old`, they must be of its present template."""
        pods, found = self._list("v1", "Pod"), {}
        for kind in {each["kind"] for each in self._wanted.values()}:
            for item in self._list("apps/v1", kind):
                name, status, template = item["metadata"]["name"], item["status"], item["spec"]["template"]["spec"]
                own = [
                    pod
                    for pod in pods
                    if pod["metadata"]["labels"]["app"] == name and "deletionTimestamp" not in pod["metadata"]
                ]
                placed = [pod for pod in own if pod["spec"].get("nodeName") not in (None, *self._lost)]
                wanted = item["spec"].get("replicas", status.get("desiredNumberScheduled"))
                if kind == "DaemonSet" and counts_old:
                    found[name] = sum(
                        "nodeName" not in pod["spec"] and self._lost.isdisjoint(_pinned_to(pod)) for pod in own
                    )
                elif counts_old:
                    found[name] = max(wanted, len(own)) - len(placed)
                else:
                    found[name] = wanted - sum(_main(pod["spec"]) == _main(template) for pod in placed)
        return {name: count for name, count in found.items() if count > 0}

    def _settle(self, patience):
        """Until nothing has changed for a while, and for `patience` if a pod waits. Returns what lacks pods."""
        last, since = None, time.monotonic()

        def has_settled():
            nonlocal last, since
            pods = self._list("v1", "Pod")
            if (
                state := {(pod["metadata"]["uid"], pod["spec"].get("nodeName"), self._is_moving(pod)) for pod in pods}
            ) != last:
                last, since = state, time.monotonic()
            quiet = time.monotonic() - since
            if quiet < _AT_REST or any(is_moving for *_, is_moving in state):
                return False
            return quiet > patience or not (self._lacking() or self._lacking(counts_old=True))

        wait_until(has_settled, f"{self._namespace} to settle", timeout=300, interval=2.1)
        return self._lacking()

    def _is_moving(self, pod):
        if pod["spec"].get("nodeName") in self._lost:
            return False
        is_refused = condition_of(pod, "PodScheduled").get("status") == "False" and not pod["status"].get(
            "nominatedNodeName"
        )
        return "deletionTimestamp" in pod["metadata"] or not (is_refused or is_true(condition_of(pod, "Ready")))

    def _drain(self, words):
        """Whether kubectl finishes. It is given up only when two whole runs have changed nothing."""
        seen = Counter()
        while seen[now := frozenset(pod["metadata"]["uid"] for pod in self._list("v1", "Pod"))] < 2:
            try:
                self._cluster.kubectl(
                    "drain", f"--selector={words}" if "=" in words else words, "--ignore-daemonsets", "--timeout=12s"
                )
            except RuntimeError:
                seen[now] += 1
            else:
                return True
        return False

    def _lose(self, names):
        """The node controller does the same after its grace period, and then all the rest."""
        self._cluster.kubelets.stop(*names)
        self._lost = set(names)
        for name in names:
            self._send(
                "PATCH",
                f"/api/v1/nodes/{name}/status",
                {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
                _MERGE,
            )

        def are_evicted():
            there = (pod["metadata"] for pod in self._list("v1", "Pod") if pod["spec"].get("nodeName") in names)
            return all(
                "deletionTimestamp" in each or each["ownerReferences"][0]["kind"] == "DaemonSet" for each in there
            )

        with suppress(TimeoutError):
            wait_until(are_evicted, timeout=40, interval=2)

    def _named(self, words):
        return [each["metadata"]["name"] for each in self.plan.nodes if is_meant(read_node(each), words)]

    def _resize(self, name, replicas):
        self._wanted[name]["spec"]["replicas"] = replicas
        self._apply(self._wanted[name])

    def _apply(self, item):
        self._wanted[name := item["metadata"]["name"]] = item
        try:
            self._send(
                "PATCH", api_path("apps/v1", item["kind"], name, self._namespace), {"spec": item["spec"]}, _MERGE
            )
        except ApiError:
            self._create(item)

    def _list(self, version, kind):
        query = "?resourceVersion=0" + f"&labelSelector={SCOPE}%3D{self._namespace}" * (kind == "Node")
        return [
            {"kind": kind} | item
            for item in self._send("GET", api_path(version, kind, None, self._namespace) + query)["items"]
        ]

    def _create(self, item):
        self._send("POST", api_path(item["apiVersion"], item["kind"], None, self._namespace), item)

    def _send(self, *request):
        try:
            return send(self._connection, *request)
        except ConnectionError:
            self._connection.close()
            return send(self._connection, *request)


def _main(spec):
    return spec["containers"][0]["image"], spec["containers"][0]["resources"]


def _pinned_to(pod):
    (term,) = next(iter(pod["spec"]["affinity"]["nodeAffinity"].values()))["nodeSelectorTerms"]
    return term["matchFields"][0]["values"]


def try_a_site(cluster, seed):
    with closing(cluster.apiserver.connect(timeout=120)) as connection:
        site = Site(cluster, connection, seed)
        try:
            site.set_up()
            site.try_all()
        finally:
            site.remove()
    print(f"seed {seed}: {site.results}", flush=True)
    return site.results


@pytest.mark.timeout(600 + 30 * SITES)
def test_fits_is_never_wrong_and_the_other_answers_seldom_are(tmp_path):
    flags = {
        "controller_flags": [f"--controllers={CONTROLLERS}", "--node-startup-grace-period=10m"],
        "apiserver_flags": [
            "--enable-priority-and-fairness=false",
            "--disable-admission-plugins=TaintNodesByCondition",
        ],
    }
    with RealCluster(tmp_path, node_grace_seconds=900, toleration_seconds=1, **flags) as cluster:
        start_without_events(cluster)
        # With every node lost, the node controller would evict nothing.
        cluster.create_node("elsewhere", zone="elsewhere")
        for name, value in PRIORITIES.items():
            cluster.create(
                {
                    "apiVersion": "scheduling.k8s.io/v1",
                    "kind": "PriorityClass",
                    "metadata": {"name": name},
                    "value": value,
                }
            )
        with ThreadPoolExecutor(AT_ONCE) as threads:
            results = threads.map(try_a_site, [cluster] * SITES, range(FIRST_SEED, FIRST_SEED + SITES))
            results = [each for of_a_site in results for each in of_a_site]
    print("by kind, answer and outcome:", sorted(Counter(each[:3] for each in results).items(), key=str))
    print("with the same workloads waiting:", Counter(same for _, said, _, same in results if said is False))
    tally = Counter((said, fits) for _, said, fits, _ in results)
    assert tally[True, True]
    assert not tally[True, False]
    assert tally[False, False] >= 19 * tally[False, True]
    assert tally[False, False]

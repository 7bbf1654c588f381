"""A small random cluster with several workloads, and random changes to try on it."""

import copy
import random

from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE
from tests.placement.stuck_workload import SCOPE
from tests.services.real_cluster import workload

PRIORITIES = {"low": 10, "high": 1000}


class RandomSite:
    """Its nodes, zones and volumes are named for its namespace, so that several can share one control plane."""

    def __init__(self, seed):
        self._random, self.namespace = random.Random(seed), f"site-{seed}"
        self._zones = [f"{self.namespace}-{zone}" for zone in "abc"[: self._any(2, 3, 3)]]
        self.nodes = [self._node(number) for number in range(self._random.randint(3, 7))]
        self.others, self.workloads = [], {}
        for name in ("web", "api", "jobs", "cache")[: self._random.randint(2, 4)]:
            self.workloads[name] = self._workload(
                self._any("Deployment", "Deployment", "Deployment", "StatefulSet"), name
            )
        if self._chance(0.3):
            self.workloads["agent"] = self._workload("DaemonSet", "agent")
        if self._chance(0.15):
            hard = self._any({"pods": str(self._random.randint(10, 16))}, {"requests.cpu": self._any("6", "8", "12")})
            self.others.append(self._object("v1", "ResourceQuota", "team", {"hard": hard}))

    def manifests(self):
        """A changed workload or a new one, and at times both."""
        changed = copy.deepcopy(self._any(*self.workloads.values()))
        container = changed["spec"]["template"]["spec"]["containers"][0]
        container["image"] = "pause:2"
        if self._chance(0.6):
            container["resources"]["requests"]["cpu"] = self._any("300m", "900m", "1300m", "1800m")
        if changed["kind"] == "Deployment" and self._chance(0.3):
            changed["spec"]["replicas"] = self._random.randint(1, 6)
        new = self._workload(self._any("Deployment", "Deployment", "DaemonSet"), "fresh", has_extras=False)
        unchanged = [each for each in self.workloads.values() if each["metadata"] != changed["metadata"]]
        return [*self._any([changed], [changed], [new], [changed, new]), *unchanged]

    def scale(self):
        name = self._any(*(name for name, each in self.workloads.items() if each["kind"] != "DaemonSet"))
        return name, self.workloads[name]["spec"]["replicas"] + self._any(1, 2, 3, 5, 8)

    def some_nodes(self):
        node = self._any(*self.nodes)["metadata"]
        return self._any(node["name"], node["name"], f"{ZONE}={node['labels'][ZONE]}", f"pool={node['labels']['pool']}")

    def _chance(self, share):
        return self._random.random() < share

    def _any(self, *choices):
        return self._random.choice(choices)

    def _object(self, version, kind, name, spec):
        return {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": spec,
        }

    def _node(self, number):
        pool = "extra" if number > 1 and self._chance(0.35) else "main"
        labels = {
            SCOPE: self.namespace,
            ZONE: self._zones[number % len(self._zones)],
            "pool": f"{self.namespace}-{pool}",
        }
        taints = [make.taint("reserved")] if pool == "extra" and self._chance(0.3) else []
        return make.node(f"{self.namespace}-n{number}", labels, taints=taints, cpu=self._any("2", "3", "4", "4"))

    def _workload(self, kind, name, has_extras=True):
        pod, spec = {"nodeSelector": {SCOPE: self.namespace}}, {}
        cpu = self._any("100m", "400m") if kind == "DaemonSet" else self._any("250m", "500m", "500m", "1", "1500m")
        replicas = self._random.randint(1, 3 if kind == "StatefulSet" else 4)
        if self._chance(0.25):
            pod["priorityClassName"] = self._any(*PRIORITIES)
        if self._chance(0.2):
            pod["tolerations"] = [{"key": "reserved", "operator": "Exists"}]
        if self._chance(0.15):
            pod["nodeSelector"]["pool"] = f"{self.namespace}-main"
        match kind != "DaemonSet" and self._any("avoid", "spread", "spread", "beside", "port", "affinity", *[None] * 6):
            case "avoid":
                pod["affinity"], replicas = (
                    make.avoiding(make.term(self._any(HOST, HOST, ZONE), name)),
                    min(replicas, 2),
                )
            case "spread":
                policy = self._any({}, {}, {"nodeTaintsPolicy": "Honor"})
                pod["topologySpreadConstraints"] = [make.spread(self._any(ZONE, ZONE, HOST), name, **policy)]
            case "beside" if name != "web":
                pod["affinity"] = make.beside(make.term(ZONE, "web"))
            case "port":
                pod["containers"] = [make.container(cpu=cpu, ports=[{"containerPort": 80, "hostPort": 8080}])]
            case "affinity":
                pod["affinity"] = make.node_affinity(
                    [make.expression(ZONE, "In", *self._random.sample(self._zones, 2))]
                )
        if kind == "Deployment":
            surge, unavailable = self._any((1, 0), ("25%", "25%"), ("25%", "25%"), (0, 1), ("100%", 0))
            rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
            spec["strategy"] = {"type": "Recreate"} if self._chance(0.1) else rolling
        elif kind == "StatefulSet":
            spec["podManagementPolicy"] = self._any("OrderedReady", "Parallel")
        if has_extras and kind != "DaemonSet" and self._chance(0.3):
            limit = self._any({"maxUnavailable": 1}, {"maxUnavailable": "50%"}, {"minAvailable": self._any(1, 2)})
            selector = {"selector": {"matchLabels": {"app": name}}}
            self.others.append(self._object("policy/v1", "PodDisruptionBudget", name, limit | selector))
        if has_extras and kind != "DaemonSet" and self._chance(0.15):
            volume, node = f"{self.namespace}-{name}", self._any(*self.nodes)["metadata"]["labels"]
            near = {key: node[key] for key in [self._any(ZONE, ZONE, HOST)]}
            self.others += [make.volume(volume, near=near), make.claim(name, volume=volume, namespace=self.namespace)]
            pod["volumes"] = make.mounting(name)
        return workload(kind, name, self.namespace, replicas=replicas, requests={"cpu": cpu}, spec=spec, **pod)

"""A small random cluster, and a Deployment, StatefulSet or DaemonSet that is likely to get stuck on it."""

import copy
import random

from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE
from tests.services.real_cluster import workload

KINDS = ("Deployment", "StatefulSet", "Deployment", "DaemonSet")
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# Its nodes have this label and its pods select it, so that several of these can share one control plane.
SCOPE = "node.kubernetes.io/test-scope"

_ZONES = ("a", "b", "c")


class StuckWorkload:
    """`first` is created. If there is a `second` template, it is rolled out once the first has settled.

    `spoiled` are changes of nodes, by name, that are made in between.
    """

    def __init__(self, seed, scope):
        self._random = random.Random(seed)
        self.kind, self.namespace = KINDS[seed % len(KINDS)], scope
        self.nodes = [self._node(f"{scope}-node-{number}", number) for number in range(self._random.randint(2, 5))]
        self.residents = [self._resident(node) for node in self.nodes if self._chance(0.35)]
        self.spoiled = {}
        self._replicas = self._random.randint(1, len(self.nodes) + 1)
        self._spec = {
            "nodeSelector": {SCOPE: scope},
            "containers": [make.container(cpu=self._any("300m", "600m", "900m"))],
        }
        self._spec["tolerations"] = self._any([], [{"key": "spot", "operator": "Exists"}])
        self._strategy = self._choose_strategy()
        faults = [self._too_large, self._host_port, self._tainted]
        if self.kind != "DaemonSet":
            faults += [self._avoiding, self._avoiding, self._spread, self._spread, self._selector, self._cordoned]
        chosen = self._random.sample(faults, self._any(1, 1, 2))
        if chosen == [self._tainted] and self.kind == "DaemonSet":
            # A DaemonSet just leaves a tainted node out.
            chosen.append(self._too_large)
        is_update = self._chance(0.6)
        early = [fault for fault in chosen if not is_update or self._chance(0.5)]
        for fault in early:
            fault()
        self.first, self.second = self._workload(), None
        for node in self.nodes:
            node["spec"] |= self.spoiled.pop(node["metadata"]["name"], {})
        if is_update:
            for fault in chosen:
                if fault not in early:
                    fault()
            self._spec["containers"][0]["image"] = "pause:2"
            self.second = self._workload()["spec"]["template"]

    def _chance(self, share):
        return self._random.random() < share

    def _any(self, *choices):
        return self._random.choice(choices)

    def _node(self, name, number):
        labels = {SCOPE: self.namespace, ZONE: _ZONES[number % self._any(2, 3, 3)]}
        labels |= {"disk": "ssd"} if self._chance(0.4) else {}
        taints = [make.taint(CONTROL_PLANE)] if number == 4 else []
        return make.node(name, labels, taints=taints, cpu=self._any("2", "2", "3", "4"))

    def _resident(self, node):
        name = node["metadata"]["name"]
        item = make.pod(f"on-{name}", on=name, namespace=self.namespace, requests={"cpu": self._any("500m", "1500m")})
        item["spec"]["tolerations"] = [{"operator": "Exists"}]
        if self._chance(0.3):
            item["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
        return item

    def _choose_strategy(self):
        if self.kind == "Deployment":
            pairs = [(1, 0), (1, 0), ("25%", "25%"), ("25%", "25%"), (0, 1), ("100%", 0), (2, 1)]
            rolling = dict(zip(("maxSurge", "maxUnavailable"), self._any(*pairs), strict=True))
            return {"strategy": {"type": "Recreate"} if self._chance(0.1) else {"rollingUpdate": rolling}}
        update = {"updateStrategy": {"type": "OnDelete"}} if self._chance(0.15) else {}
        if self.kind == "StatefulSet":
            return update | {"podManagementPolicy": self._any("OrderedReady", "Parallel")}
        surge = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
        return update or self._any({}, surge)

    def _workload(self):
        spec = copy.deepcopy(self._spec)
        return workload(self.kind, "web", self.namespace, replicas=self._replicas, spec=self._strategy, **spec)

    def _some_nodes(self):
        return self._random.sample(self.nodes, self._random.randint(1, len(self.nodes)))

    def _spoil(self, nodes, **changes):
        for node in nodes:
            self.spoiled.setdefault(node["metadata"]["name"], {}).update(changes)

    def _too_large(self):
        self._spec["containers"][0]["resources"]["requests"]["cpu"] = self._any("1200m", "1700m", "2200m", "3500m")

    def _host_port(self):
        self._spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]

    def _tainted(self):
        self._spoil(self._some_nodes(), taints=[make.taint("dedicated", self._any("db", "batch"))])

    def _cordoned(self):
        self._spoil(self._some_nodes(), unschedulable=True)

    def _selector(self):
        self._spec["nodeSelector"] |= self._any({"disk": "ssd"}, {"disk": "SSD"}, {"ingress": "true"})

    def _by_revision(self):
        return {"matchLabelKeys": ["pod-template-hash"]} if self.kind == "Deployment" and self._chance(0.25) else {}

    def _avoiding(self):
        self._spec["affinity"] = make.avoiding(make.term(self._any(HOST, HOST, ZONE), "web", **self._by_revision()))

    def _spread(self):
        keys = self._any([ZONE], [ZONE], [HOST], [ZONE, HOST])
        self._spec["topologySpreadConstraints"] = [make.spread(key, "web", **self._by_revision()) for key in keys]
        zone = self._any(*self.nodes)["metadata"]["labels"][ZONE]
        in_zone = [node for node in self.nodes if node["metadata"]["labels"][ZONE] == zone]
        self._spoil(in_zone, **self._any({"taints": [make.taint("reserved")]}, {"unschedulable": True}))
        self._replicas += self._any(0, 1, 2)

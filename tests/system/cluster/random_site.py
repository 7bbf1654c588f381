"""Random workloads on a real cluster, with one fault or none, as kubectl prints them."""

import random
import time

from tests.services.processes import wait_until
from tests.services.real_cluster import POOL, ZONE, workload

NODES = ("n1", "n2", "n3", "n4")
TEAMS = ("shop", "maps")
GPU = "example.com/gpu"
_OWNERS = ("deployments", "statefulsets", "daemonsets", "jobs", "replicasets")
_OTHERS = ("persistentvolumeclaims", "persistentvolumes", "storageclasses", "resourcequotas")
_COLLECTIONS = [
    *(f"/apis/{'batch' if plural == 'jobs' else 'apps'}/v1/namespaces/{{}}/{plural}" for plural in _OWNERS),
    *(f"/api/v1/namespaces/{{}}/{plural}" for plural in ("pods", "persistentvolumeclaims", "resourcequotas", "events")),
]


class Site:
    def __init__(self, cluster):
        self.cluster = cluster
        for name in NODES:
            cluster.create_node(name, wait=False, extended={GPU: "2"} if name == "n4" else None)
        cluster.wait_for_nodes(*NODES)
        for team in TEAMS:
            cluster.create_namespace(team)
        self._start_scheduler()

    def _start_scheduler(self):
        self._scheduler = self.cluster.start_scheduler("--leader-elect=false", "--kube-api-qps=500")

    def play(self, seed):
        """Sets up a cluster, and returns the name of its fault. Every third seed has none."""
        self.rng, self._seed, self._count, self._restore = random.Random(seed), seed, 0, []
        has_pools = self.rng.random() < 0.7
        for index, name in enumerate(NODES):
            labels = {
                POOL: "ab"[index // 2] if has_pools else None,
                ZONE: f"z{index % 2}",
                "disk": "ssd" if index < 2 else None,
            }
            self._patch(name, {"metadata": {"labels": labels}, "spec": {"taints": None, "unschedulable": False}})
        for _ in range(self.rng.randint(1, 3)):
            kind = self.rng.choice(["Deployment", "Deployment", "StatefulSet", "DaemonSet"])
            self._run(kind, replicas=self.rng.randint(1, 2), requests={"cpu": "100m", "memory": "64Mi"})
        faults = sorted(name for name in dir(self) if name.startswith("fault_"))
        fault = None if seed % 3 == 0 else faults[(seed - seed // 3) % len(faults)]
        getattr(self, fault or "_ordinary_life")()
        return fault

    def clear(self):
        request = self.cluster.apiserver.request
        for restore in self._restore:
            restore()

        def is_empty():
            paths = [path.format(team) for team in TEAMS for path in _COLLECTIONS]
            paths += ["/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1/storageclasses"]
            return not sum(len(request("DELETE", path, {"gracePeriodSeconds": 0})["items"]) for path in paths)

        wait_until(is_empty, "the cluster to be empty", interval=0.05)
        request("DELETE", "/api/v1/namespaces/default/events")

    def printed(self):
        """Each command with its output."""
        rng, kubectl = self.rng, self.cluster.kubectl
        groups = ["nodes", "pods", ",".join(_OWNERS), ",".join(_OTHERS)]
        commands = [["describe", kinds, "-A"] for kinds in groups]
        commands += [
            ["get", kinds, "-A", *rng.choice([[], ["-o", "wide"]])]
            for kinds in [*groups, "events"]
            if rng.random() < 0.7
        ]
        rng.shuffle(commands)
        return {" ".join(["kubectl", *command]): kubectl(*command) for command in commands}

    def dumped(self, output):
        kinds = ",".join(["nodes", "pods", "events", "leases", *_OWNERS, *_OTHERS])
        return self.cluster.kubectl("get", kinds, "-A", "-o", output)

    def _patch(self, node, changes):
        self.cluster.patch("v1", "Node", node, changes)

    def _create(self, kind="Deployment", team=None, **options):
        self._count += 1
        name, team = f"app{self._seed}{'abcdefghijk'[self._count]}", team or self.rng.choice(TEAMS)
        self.cluster.create(workload(kind, name, team, **options))
        return name, team

    def _run(self, kind="Deployment", **options):
        name, team = self._create(kind, **options)
        self.cluster.wait_for_rollout(kind, name, team)
        return name, team

    def _await_event(self, name, team, reason):
        def has_come():
            events = self.cluster.get("v1", "Event", namespace=team)["items"]
            return any(each["reason"] == reason and name in each["involvedObject"]["name"] for each in events)

        wait_until(has_come, f"{reason} for {name}", interval=0.1)

    def _refuse(self, kind=None, reason="FailedScheduling", **options):
        name, team = self._create(kind or self.rng.choice(["Deployment", "StatefulSet"]), **options)
        self._await_event(name, team, reason)
        return name, team

    def _fill(self, *nodes):
        for node in nodes:
            self._run(requests={"cpu": "3"}, nodeSelector={"kubernetes.io/hostname": node})

    def _claim(self, size="5Gi", mode="ReadWriteOnce", storage_class="", reason="FailedBinding"):
        name = f"data{self._seed}"
        spec = {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": {"storage": size}}}
        metadata = {"name": name, "namespace": "shop"}
        self.cluster.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
        if reason:
            self._await_event(name, "shop", reason)
        return {"team": "shop", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}

    def _volume(self, size, **spec):
        spec |= {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
        metadata = {"name": f"disk{self._seed}"}
        self.cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})

    def _ordinary_life(self):
        choice = self.rng.randrange(6)
        if choice == 0:
            self._patch("n3", {"spec": {"unschedulable": True}})
        elif choice == 1:
            self._patch("n4", {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})
        elif choice == 2:
            self._volume("9Gi")
            self._run(**self._claim(reason=None))
        elif choice == 3:
            name, team = self._refuse("Deployment", nodeSelector={"late": "yes"})
            self._patch("n1", {"metadata": {"labels": {"late": "yes"}}})
            self._restore.append(lambda: self._patch("n1", {"metadata": {"labels": {"late": None}}}))
            self.cluster.wait_for_rollout("Deployment", name, team)
        elif choice == 4:
            self._fill(*NODES)
            self._refuse("Job", requests={"cpu": "2"})

    def fault_too_large(self):
        self._refuse(requests=self.rng.choice([{"cpu": "64"}, {"memory": "1Ti"}]))

    def fault_wrong_selector(self):
        self._refuse(nodeSelector={"disk": "sdd"})

    def fault_wrong_affinity(self):
        terms = [{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["tape"]}]}]
        self._refuse(
            affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        )

    def fault_selected_node_tainted(self):
        self._patch("n2", {"spec": {"taints": [{"key": "repair", "value": "true", "effect": "NoSchedule"}]}})
        self._refuse(nodeSelector={"kubernetes.io/hostname": "n2"})

    def fault_selected_node_cordoned(self):
        self._patch("n2", {"spec": {"unschedulable": True}})
        self._refuse(nodeSelector={"kubernetes.io/hostname": "n2"})

    def fault_full_pool(self):
        self._fill("n1", "n2")
        for team in TEAMS:
            self._refuse(team=team, requests={"cpu": "2"}, nodeSelector={"disk": "ssd"})

    def fault_tainted_pool(self):
        self._fill("n1", "n2")
        for node in ("n1", "n2"):
            self._patch(node, {"spec": {"taints": [{"key": "oops", "effect": "NoSchedule"}]}})
        for team in TEAMS:
            self._refuse(team=team, nodeSelector={"disk": "ssd"})

    def fault_drain_without_room(self):
        self._fill("n1", "n2", "n4")
        self._patch("n3", {"spec": {"unschedulable": True}})
        self._refuse(requests={"cpu": "2"})

    def fault_lost_node(self):
        self._fill("n1", "n2", "n4")
        self.cluster.kubelets.stop("n3")
        self._restore += [lambda: self.cluster.kubelets.resume("n3"), lambda: self.cluster.wait_for_nodes("n3")]
        self.cluster.wait_for_nodes("n3", ready=False)
        self._refuse(requests={"cpu": "2"})

    def fault_devices_used_up(self):
        containers = [{"name": "main", "image": "pause", "resources": {"limits": {GPU: "2"}}}]
        self._run(containers=containers)
        self._refuse(containers=containers)

    def fault_host_port(self):
        containers = [{"name": "main", "image": "pause", "ports": [{"containerPort": 80, "hostPort": 8080}]}]
        self._run("DaemonSet", containers=containers)
        self._refuse(containers=containers)

    def fault_anti_affinity(self):
        name, team = self._run("DaemonSet")
        term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": name}}}
        self._refuse(
            team=team, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        )

    def fault_spread(self):
        spread = {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
        self._refuse(topologySpreadConstraints=[spread])

    def fault_quota(self):
        metadata, spec = {"name": "budget", "namespace": "shop"}, {"hard": {"requests.cpu": "1"}}
        self.cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
        wait_until(
            lambda: self.cluster.get("v1", "ResourceQuota", "budget", "shop")["status"].get("used"), interval=0.1
        )
        self._refuse(reason="FailedCreate", team="shop", requests={"cpu": "2"})

    def fault_missing_account(self):
        self._refuse(self.rng.choice(["Deployment", "Job", "DaemonSet"]), "FailedCreate", serviceAccountName="nobody")

    def fault_missing_class(self):
        self._refuse(**self._claim(storage_class="fast", reason="ProvisioningFailed"))

    def fault_missing_claim(self):
        self._refuse(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "lost"}}])

    def fault_unsuited_volume(self):
        self._volume("1Gi")
        self._refuse(**self._claim(*self.rng.choice([("5Gi", "ReadWriteOnce"), ("1Gi", "ReadWriteMany")])))

    def fault_dead_scheduler(self):
        self._scheduler.kill()
        self._restore.append(self._start_scheduler)
        self._wait_unanswered()

    def fault_unknown_scheduler(self):
        self._wait_unanswered(self._run, schedulerName="absent")

    def _wait_unanswered(self, meanwhile=lambda: None, **spec):
        # Ages are in whole seconds, and the pod must be younger than the last verdict before it.
        time.sleep(3)
        self._await_event(*self._create(**spec), "SuccessfulCreate")
        time.sleep(4)
        meanwhile()
        time.sleep(8)

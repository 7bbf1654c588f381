"""A real cluster with a scheduler, in which things happen side by side, each on a pool of nodes of its own."""

import itertools
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.services.processes import wait_until
from tests.services.real_cluster import POOL, RealCluster
from tests.system.on_call.autoscaler import WrittenAutoscaler

# Each team has a namespace of its name.
TEAMS = NAMESPACE, BILLING, MEDIA, PLATFORM = "shop", "billing", "media", "platform"
PROVISIONER = "disk.csi.example.com"


class Site:
    def __init__(self, cluster):
        self.cluster = cluster
        self._numbers = itertools.count(1)
        # By name, each workload's kind and team.
        self._workloads = {}
        self._this_thread = threading.local()
        for team in TEAMS:
            cluster.create_namespace(team)
        for name, value in {"urgent": 1000, "placeholder": -10}.items():
            cluster.create(
                {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **named(name), "value": value}
            )
        storage_class = {"provisioner": PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}
        cluster.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", **named("disk"), **storage_class})
        self.autoscaler = WrittenAutoscaler(self)
        self.scheduler = None
        self.start_scheduler()

    def start_scheduler(self, *flags, wait=True):
        holder = self.cluster.lease_holder()
        self.scheduler = self.cluster.start_scheduler(*flags)
        if wait:
            self.scheduler.wait_until(lambda: self.cluster.lease_holder() not in (holder, "", None), "a new leader")

    def name(self, stem):
        """One that is new. It ends in a letter, as a number would read as a StatefulSet's ordinal."""
        name = f"{stem}{next(self._numbers)}x"
        getattr(self._this_thread, "names", []).append(name)
        return name

    def note_names(self, names):
        """From now on, each name that this thread makes is added to that list."""
        self._this_thread.names = names

    def add_pool(self, stem, zones=1, nodes=1, cpu="2", **options):
        """Returns its name, and its nodes by zone."""
        pool = self.name(stem)
        by_zone = {f"{pool}-{zone}": [f"{pool}-{zone}{n}" for n in range(nodes)] for zone in "abc"[:zones]}
        for zone, names in by_zone.items():
            for name in names:
                self.cluster.create_node(name, zone=zone, pool=pool, cpu=cpu, wait=False, **options)
        self.cluster.wait_for_nodes(*itertools.chain(*by_zone.values()))
        return pool, by_zone

    def add_node(self, pool, cpu="2", **options):
        """Returns its name. It is in the pool's first zone."""
        node = self.name(f"{pool}-new")
        self.cluster.create_node(node, zone=f"{pool}-a", pool=pool, cpu=cpu, **options)
        return node

    def nodes(self, pool):
        found = self.cluster.apiserver.request("GET", f"/api/v1/nodes?labelSelector={POOL}%3D{pool}")
        return [node["metadata"]["name"] for node in found["items"]]

    def deploy(self, stem, pool, replicas=1, cpu="1", *, kind="Deployment", team=NAMESPACE, wait=True, **options):
        name = self.name(stem)
        self._workloads[name] = kind, team
        options = {"nodeSelector": {POOL: pool}, "replicas": replicas, "requests": {"cpu": cpu}} | options
        self.cluster.create_workload(kind, name, team, **options)
        if wait:
            self.wait_until_whole(name)
        return name

    def team_of(self, name):
        return self._workloads[name][1] if name in self._workloads else NAMESPACE

    def scale(self, replicas, *names):
        for name in names:
            self.cluster.patch("apps/v1", "Deployment", name, {"spec": {"replicas": replicas}}, self.team_of(name))

    def restart(self, *names):
        for name in names:
            self.cluster.kubectl("rollout", "restart", f"deployment/{name}", f"--namespace={self.team_of(name)}")

    def remove(self, *names):
        for name in names:
            kind, team = self._workloads[name]
            self.cluster.kubectl(
                "delete", kind.lower(), name, f"--namespace={team}", "--wait=false", "--ignore-not-found"
            )

    def wait_until_whole(self, *names, timeout=240):
        """Until each has all its replicas. For a CronJob, one pod with a node is enough."""
        for name in names:
            kind, team = self._workloads[name]
            if kind == "CronJob":
                wait_until(lambda name=name: any(map(is_placed, self.pods(name))), f"a run of {name}", timeout=timeout)
            else:
                self.cluster.wait_for_rollout(kind, name, team, timeout=timeout)

    def pods(self, name):
        return self.cluster.pods(name, self.team_of(name))

    def refused_pod(self, name):
        """One of the workload's pods, once the scheduler has refused it."""
        return wait_until(lambda: next(filter(is_refused, self.pods(name)), None), f"a refused pod of {name}")

    def write_event(self, about, component, reason, message, event_type="Normal"):
        """As a program that does not run here would."""
        metadata, now = about["metadata"], timestamp()
        involved = {key: metadata[key] for key in ("name", "namespace", "uid") if key in metadata}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            **named(f"{metadata['name']}.{uuid.uuid4().hex[:16]}", metadata.get("namespace", "default")),
            # The items of a list have no kind, and only pods are taken from lists.
            "involvedObject": {"apiVersion": "v1", "kind": about.get("kind", "Pod")} | involved,
            "source": {"component": component},
            "reportingComponent": component,
        }
        when = {"firstTimestamp": now, "lastTimestamp": now, "count": 1}
        self.cluster.create(event | when | {"type": event_type, "reason": reason, "message": message})

    def claim_volume(self):
        """Returns the claim's name, and the fields of a pod that mounts it."""
        claim = self.name("data")
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "disk",
            "resources": {"requests": {"storage": "1Gi"}},
        }
        self.cluster.create(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **named(claim, NAMESPACE), "spec": spec}
        )
        return claim, {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}

    def provision(self, claim):
        """What the absent provisioner would do."""
        uid = self.cluster.get("v1", "PersistentVolumeClaim", claim, NAMESPACE)["metadata"]["uid"]
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "disk",
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": PROVISIONER, "volumeHandle": claim},
            "claimRef": {"namespace": NAMESPACE, "name": claim, "uid": uid},
        }
        self.cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", **named(claim), "spec": spec})

    def drain(self, node, *flags):
        self.cluster.kubectl("drain", node, "--ignore-daemonsets", "--force", *flags)

    def dump(self, *flags):
        """As a person would save it."""
        kinds = "nodes,pods,events,leases,deployments,replicasets,statefulsets,cronjobs,pvc,storageclasses"
        kinds += ",daemonsets,poddisruptionbudgets"
        return self.cluster.kubectl("get", kinds, "--all-namespaces", "--output=json", *flags)


def is_placed(pod):
    return "nodeName" in pod["spec"]


def is_refused(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))


def timestamp():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def named(name, namespace=None):
    return {"metadata": {"name": name} | ({"namespace": namespace} if namespace else {})}


@contextmanager
def running_site(folder):
    with RealCluster(folder, node_grace_seconds=20) as cluster:
        yield Site(cluster)

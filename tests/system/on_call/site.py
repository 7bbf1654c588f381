"""A real cluster with a scheduler, in which things happen side by side, each on a pool of nodes of its own."""

import itertools
from contextlib import contextmanager

from tests.services.real_cluster import POOL, RealCluster

NAMESPACE = "shop"
PROVISIONER = "disk.csi.example.com"


class Site:
    def __init__(self, cluster):
        self.cluster = cluster
        self._numbers = itertools.count(1)
        cluster.create_namespace(NAMESPACE)
        cluster.create(
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **named("urgent"), "value": 1000}
        )
        storage_class = {"provisioner": PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}
        cluster.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", **named("disk"), **storage_class})
        self.scheduler = None
        self.start_scheduler()

    def start_scheduler(self, *flags, wait=True):
        holder = self.cluster.lease_holder()
        self.scheduler = self.cluster.start_scheduler(*flags)
        if wait:
            self.scheduler.wait_until(lambda: self.cluster.lease_holder() not in (holder, "", None), "a new leader")

    def name(self, stem):
        """One that is new. It ends in a letter, as a number would read as a StatefulSet's ordinal."""
        return f"{stem}{next(self._numbers)}x"

    def add_pool(self, stem, zones=1, nodes=1, cpu="2"):
        """Returns its name, and its nodes by zone."""
        pool = self.name(stem)
        by_zone = {f"{pool}-{zone}": [f"{pool}-{zone}{n}" for n in range(nodes)] for zone in "abc"[:zones]}
        for zone, names in by_zone.items():
            for name in names:
                self.cluster.create_node(name, zone=zone, pool=pool, cpu=cpu, wait=False)
        self.cluster.wait_for_nodes(*itertools.chain(*by_zone.values()))
        return pool, by_zone

    def deploy(self, stem, pool, replicas=1, cpu="1", *, kind="Deployment", wait=True, **options):
        name = self.name(stem)
        options = {"nodeSelector": {POOL: pool}, "replicas": replicas, "requests": {"cpu": cpu}} | options
        self.cluster.create_workload(kind, name, NAMESPACE, **options)
        if wait:
            self.cluster.wait_for_rollout(kind, name, NAMESPACE, timeout=240)
        return name

    def remove(self, *names, kind="Deployment"):
        self.cluster.kubectl("delete", kind.lower(), *names, f"--namespace={NAMESPACE}", "--wait=false")

    def pods(self, name):
        return self.cluster.pods(name, NAMESPACE)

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

    def drain(self, node):
        self.cluster.kubectl("drain", node, "--ignore-daemonsets", "--force")

    def dump(self):
        """As a person would save it."""
        kinds = "nodes,pods,events,leases,deployments,replicasets,statefulsets,cronjobs,pvc,storageclasses"
        return self.cluster.kubectl("get", kinds, "--all-namespaces", "--output=json")


def named(name, namespace=None):
    return {"metadata": {"name": name} | ({"namespace": namespace} if namespace else {})}


@contextmanager
def running_site(folder):
    with RealCluster(folder, node_grace_seconds=20) as cluster:
        yield Site(cluster)

"""A control plane with the real controller manager and default admission, whose nodes stay Ready and run pods."""

from tests.services.control_plane import VERSION, ControlPlane
from tests.services.kubelets import Kubelets
from tests.services.processes import Child, wait_until

ZONE, POOL = "topology.kubernetes.io/zone", "cloud.google.com/gke-nodepool"

_NOT_READY_TAINTS = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}


class RealCluster(ControlPlane):
    """A silent node is unreachable after `node_grace_seconds`, and loses its pods `toleration_seconds` later."""

    _admission_flags = ()

    def __init__(
        self,
        folder,
        version=VERSION,
        *,
        node_grace_seconds=15,
        toleration_seconds=3,
        apiserver_flags=(),
        controller_flags=(),
    ):
        tolerations = [
            f"--default-{state}-toleration-seconds={toleration_seconds}" for state in ("not-ready", "unreachable")
        ]
        super().__init__(folder, version, apiserver_flags=[*tolerations, *apiserver_flags])
        self.kubelets = Kubelets(self.apiserver, renew_seconds=node_grace_seconds / 5)
        self.controller_manager = None
        self._controller_command = [
            self.programs / "kube-controller-manager",
            f"--kubeconfig={self.admin_kubeconfig}",
            f"--root-ca-file={self.authority.certificate}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=*,-serviceaccount-token-controller",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            "--node-monitor-period=1s",
            f"--node-monitor-grace-period={node_grace_seconds}s",
            "--node-eviction-rate=50",
            *controller_flags,
        ]

    def __enter__(self):
        super().__enter__()
        try:
            self.start_controller_manager()
            self._wait_for_default_account("default")
            self.kubelets.open()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kubelets.close()
        if self.controller_manager:
            self.controller_manager.kill()
        super().__exit__()

    def start_controller_manager(self, *flags):
        self.controller_manager = Child([*self._controller_command, *flags], self.folder / "controller-manager.log")

    def create_namespace(self, name, labels=None):
        """Returns once pods can be created in it."""
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        self._wait_for_default_account(name)

    def create_node(self, name, *, zone=None, pool=None, labels=None, wait=True, ready=True, **options):
        """A node with a running kubelet. With `wait`, returns once it can take pods.

        One that is not `ready` has no network until `kubelets.resume`.
        """
        place = {key: value for key, value in {ZONE: zone, POOL: pool}.items() if value}
        labels = {"kubernetes.io/os": "linux"} | place | (labels or {})
        node = super().create_node(name, labels=labels, ready=ready, **options)
        (self.kubelets.resume if ready else self.kubelets.register)(name)
        if wait:
            self.wait_for_nodes(name, ready=ready)
        return node

    def create_nodes(self, *names, **options):
        for name in names:
            self.create_node(name, wait=False, **options)
        self.wait_for_nodes(*names)

    def remove_nodes(self, *names):
        """As when spot nodes are reclaimed. The controller manager deletes their pods about a minute later."""
        self.kubelets.stop(*names)
        for name in names:
            self.delete("v1", "Node", name)

    def wait_for_nodes(self, *names, ready=True):
        """Until the controller manager has taken its not-ready and unreachable taints off them, or put one on."""

        def have_arrived():
            nodes = [node for node in self.get("v1", "Node")["items"] if node["metadata"]["name"] in names]
            # The NoExecute taint may come first, and every pod tolerates it for a while.
            effects = ("NoSchedule", "NoExecute") if ready else ("NoSchedule",)
            taints = [
                {taint["key"] for taint in node["spec"].get("taints", []) if taint["effect"] in effects}
                for node in nodes
            ]
            return len(nodes) == len(names) and all(keys.isdisjoint(_NOT_READY_TAINTS) == ready for keys in taints)

        self.controller_manager.wait_until(have_arrived, f"{names} to be {'ready' if ready else 'not ready'}")

    def create_workload(self, kind, name, namespace="default", **options):
        """The options are those of `workload`."""
        return self.create(workload(kind, name, namespace, **options))

    def pods(self, workload_name=None, namespace="default"):
        """The namespace's pods, or those of a workload made by `create_workload`."""
        query = f"?labelSelector=app%3D{workload_name}" if workload_name else ""
        return self.apiserver.request("GET", f"/api/v1/namespaces/{namespace}/pods{query}")["items"]

    def has_rolled_out(self, kind, name, namespace="default"):
        """Whether a Deployment, StatefulSet or DaemonSet has all its replicas, each up to date and ready."""
        item = self.get("apps/v1", kind, name, namespace)
        status = item["status"]
        if kind == "DaemonSet":
            wanted, counts = status["desiredNumberScheduled"], ("updatedNumberScheduled", "numberReady")
        else:
            wanted, counts = item["spec"]["replicas"], ("replicas", "updatedReplicas", "readyReplicas")
        is_current = status.get("observedGeneration") == item["metadata"]["generation"]
        return is_current and all(status.get(count, 0) == wanted for count in counts)

    def wait_for_rollout(self, kind, name, namespace="default", *, timeout=90):
        wait_until(lambda: self.has_rolled_out(kind, name, namespace), f"{kind} {name} to roll out", timeout=timeout)

    def _wait_for_default_account(self, namespace):
        self.controller_manager.wait_until(
            lambda: self.get("v1", "ServiceAccount", "default", namespace), "the default account", timeout=180
        )


def workload(kind, name, namespace="default", *, replicas=1, requests=None, spec=None, annotations=None, **pod_spec):
    """A Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob whose pods have the label app=NAME.

    `spec` is laid over the workload's spec, `annotations` go on its pods, and other keywords into the pods' spec.
    """
    labels = {"app": name}
    container = {"name": "main", "image": "pause", "resources": {"requests": requests or {}}}
    is_batch = kind in ("Job", "CronJob")
    pod_spec = {"containers": [container], "restartPolicy": "Never" if is_batch else "Always"} | pod_spec
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": pod_spec}
    job = {"parallelism": replicas, "completions": replicas, "template": template}
    selected = {"selector": {"matchLabels": labels}, "template": template}
    usual = {
        "Deployment": selected | {"replicas": replicas},
        "ReplicaSet": selected | {"replicas": replicas},
        "StatefulSet": selected | {"replicas": replicas, "serviceName": name},
        "DaemonSet": selected,
        "Job": job,
        "CronJob": {"schedule": "* * * * *", "jobTemplate": {"spec": job}},
    }[kind]
    return {
        "apiVersion": "batch/v1" if is_batch else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": usual | (spec or {}),
    }

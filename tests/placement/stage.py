"""Puts one random cluster after another on a real control plane, and plays the parts that do not run there:
the Deployment and volume controllers, and the person who carries out a fix."""

import json
import re
import subprocess
from contextlib import suppress

from connectors.sources.kubernetes.resources import RESOURCES
from pipeline.placement.explanation import Explanation
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.pods import read_waiting
from tests.placement import objects as make
from tests.placement.newer_features import PRIORITIES
from tests.placement.random_cluster import NAMESPACES, OVERHEAD, RUNTIME_CLASS
from tests.services.control_plane import ApiError, send
from tests.services.processes import clean_environment, wait_until

APISERVER_FLAGS = [
    # It gives claims and volumes finalizers that no controller would remove here.
    "--disable-admission-plugins=StorageObjectInUseProtection",
    # The rest only costs time.
    "--disable-admission-plugins=LimitRanger,ResourceQuota,PodSecurity,ValidatingAdmissionPolicy",
    "--enable-priority-and-fairness=false",
]
_NAMESPACES_OF = {
    "Pod": NAMESPACES,
    "PersistentVolumeClaim": ["shop"],
    "CSIStorageCapacity": ["tools"],
    "Deployment": ["shop"],
    "ResourceClaim": ["shop"],
    "PodDisruptionBudget": ["shop"],
}
_MERGE = "application/merge-patch+json"


def run_printed(command, control_plane):
    """A fix's command, through a shell as a person would paste it, against this control plane alone."""
    own = f'kubectl() {{ "$KUBECTL" --kubeconfig="$OWN_CONFIG" --cache-dir="$OWN_CACHE" "$@"; }}; {command}'
    variables = {
        "KUBECTL": str(control_plane.programs / "kubectl"),
        "OWN_CONFIG": str(control_plane.admin_kubeconfig),
        "OWN_CACHE": str(control_plane.folder / "kubectl"),
    }
    shell = ["bash", "-o", "pipefail", "-c", own]
    return subprocess.Popen(
        shell, env=clean_environment() | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


PATHS = {resource.kind: resource.path for resource in RESOURCES if resource.is_in_inventory}


def _path(kind, name=None, namespace="shop"):
    root, _, plural = PATHS[kind].rpartition("/")
    scope = f"/namespaces/{namespace}" if kind in _NAMESPACES_OF else ""
    return f"{root}{scope}/{plural}" + (f"/{name}" if name else "")


class Stage:
    def __init__(self, control_plane):
        self._control_plane = control_plane
        # One connection for all requests, of which a cluster takes about a hundred.
        self._connection = control_plane.apiserver.connect(timeout=60)
        self._kinds_used = set()
        self._cluster = None
        self.minor = control_plane.minor
        self.terminating = set()
        for name, labels in NAMESPACES.items():
            control_plane.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
            )
        runtime = {"metadata": {"name": RUNTIME_CLASS}, "handler": "sandbox", "overhead": {"podFixed": OVERHEAD}}
        self._request("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
        for name, value in PRIORITIES.items():
            policy = "Never" if name == "polite" else "PreemptLowerPriority"
            self._request(
                "POST", PATHS["PriorityClass"], {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
            )
        # Nothing here reads them.
        control_plane.revoke("events")
        self.restart_scheduler()

    def restart_scheduler(self, meanwhile=lambda: None):
        for scheduler in self._control_plane.schedulers:
            scheduler.kill()
        meanwhile()
        self._control_plane.start_scheduler("--leader-elect=false", "--kube-api-qps=500")

    def set_up(self, cluster):
        for claim in self._list("PersistentVolumeClaim"):
            self._delete_claim(claim["metadata"]["name"])
        for kind in self._kinds_used:
            for namespace in _NAMESPACES_OF.get(kind, [None]):
                self._request("DELETE", _path(kind, None, namespace), {"gracePeriodSeconds": 0})
        wait_until(self._remove_resource_claims, "the resource claims to go", interval=0.02)
        # The scheduler makes claims of its own for extended resources.
        self._kinds_used, self._cluster = {"ResourceClaim"} if cluster.devices else set(), cluster
        for item in cluster.objects:
            self._create(item)
        if cluster.has_deployment:
            labels = cluster.target["metadata"]["labels"]
            template = {"metadata": {"labels": labels}, "spec": cluster.spec}
            deployment = {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": "web", "namespace": "shop"},
            }
            self._create(deployment | {"spec": {"selector": {"matchLabels": labels}, "template": template}})

    def _remove_resource_claims(self):
        """Returns whether none was left. The scheduler may still be putting its finalizer on one."""
        claims = self._list("ResourceClaim")
        for name in (claim["metadata"]["name"] for claim in claims):
            with suppress(ApiError):
                self._request("PATCH", _path("ResourceClaim", name), {"metadata": {"finalizers": None}}, _MERGE)
            self._delete("ResourceClaim", name)
        return not claims

    def submit(self):
        """Creates the target, and returns our explanation of it."""
        inventory = Inventory(is_whole=True)
        for kind in PATHS:
            inventory.keep_only(kind, set())
            for item in self._list(kind):
                inventory.add(item)
        cluster = inventory.snapshot()
        self.terminating = {pod.key for pod in cluster.placement.placed if pod.terminating}
        return Explanation(cluster, read_waiting(self._create_target()))

    def preempted(self):
        """The node that the target is nominated to, and the pods that the scheduler has marked as its victims."""
        node = self._request("GET", _path("Pod", "target"))["status"].get("nominatedNodeName")
        victims = [
            f"{item['metadata']['namespace']}/{item['metadata']['name']}"
            for item in (self._list("Pod") if node else ())
            if any(each["type"] == "DisruptionTarget" for each in item["status"].get("conditions", []))
        ]
        return node, victims

    def let_go(self, keys):
        for namespace, name in (key.split("/") for key in keys):
            self._delete("Pod", name, namespace)

    def let_go_together(self, keys):
        """The scheduler would choose new victims as soon as the first had gone."""
        self.restart_scheduler(meanwhile=lambda: self.let_go(keys))

    def outcome(self, *, bind_volumes):
        """The target's node and None, or None and the scheduler's refusal; None while there is neither."""
        if bind_volumes:
            self._bind_volumes()
        target = self._request("GET", _path("Pod", "target"))
        if node := target["spec"].get("nodeName"):
            return node, None
        refusals = (each for each in target["status"].get("conditions", []) if each["status"] == "False")
        return next(((None, each["message"]) for each in refusals), None)

    def carry_out(self, fix):
        actions = {step.action for step in fix.steps}
        if fix.command:
            shell = run_printed(fix.command, self._control_plane)
            # kubectl waits until a deleted pod is gone, which takes a kubelet.
            doomed = [step.target.split("/") for step in fix.steps if step.action == "delete_pod"]
            wait_until(lambda: self._finish_deletions(doomed) or shell.poll() is not None, "kubectl", interval=0.02)
            output, _ = shell.communicate()
            if shell.returncode:
                raise subprocess.SubprocessError(f"{fix.command}: {output.decode()}")
        if fix.manifest:
            (path := self._control_plane.folder / "target.json").write_text(json.dumps(self._cluster.target))
            merged = self._control_plane.kubectl("patch", "--local", "-f", path, "--patch", fix.manifest, "-o", "json")
            self._cluster.target = json.loads(merged)
        if fix.manifest or ("edit_pod" in actions and self._cluster.has_deployment):
            self._delete("Pod", "target")
            self._create_target()
        for step in fix.steps:
            if step.action == "provide_volume":
                self._provide(step, fix.node or "added")
        self._finish_deletions(step.target.split("/") for step in fix.steps if step.action == "await_pod")
        if actions & {"repair_node", "raise_pod_limit"}:
            self._mend(fix)
        if fix.new_node:
            labels = fix.new_node.labels | dict.fromkeys(fix.new_node.new_domains, "new")
            self._create(make.node("added", labels, **({"cpu": "0", "memory": "0"} | fix.new_node.free)))

    def can_carry_out(self, fix):
        """It has no stand-in for whoever would bring devices, drivers or kubelets that the pod needs."""
        is_equipped = self._cluster.devices or "restartPolicyRules" in self._cluster.spec["containers"][0]
        is_equipped = is_equipped or any(
            item["kind"] == "CSIDriver" and "strict" in item["metadata"]["name"] for item in self._cluster.storage
        )
        actions = {step.action for step in fix.steps}
        return not (is_equipped and actions & {"add_node", "provide_devices", "repair_node"})

    def _mend(self, fix):
        path = _path("Node", fix.node)
        for step in fix.steps:
            if plugin := re.match(r"get the device plugin for (\S+)", step.text):
                amounts = {plugin[1]: "64"}
                self._request(
                    "PATCH", f"{path}/status", {"status": {"capacity": amounts, "allocatable": amounts}}, _MERGE
                )
            elif step.action == "repair_node":
                taints = self._request("GET", path)["spec"]["taints"]
                kept = [taint for taint in taints if not step.text.endswith(f" {taint['key']}")]
                self._request("PATCH", path, {"spec": {"taints": kept}}, _MERGE)
            elif step.action == "raise_pod_limit":
                limit = step.text.split()[-3]
                self._request("PATCH", f"{path}/status", {"status": {"allocatable": {"pods": limit}}}, _MERGE)

    def _provide(self, step, node):
        name, volume = step.target, f"provided-{step.target}"
        if step.text.startswith("reserve"):
            spec = self._request("GET", _path("PersistentVolumeClaim", name))["spec"]
            labels, size = spec.get("selector", {}).get("matchLabels"), spec["resources"]["requests"]["storage"]
            item = make.volume(
                volume, near={make.HOST: node}, labels=labels, storage_class=spec["storageClassName"], size=size
            )
            item["spec"]["claimRef"] = {"namespace": "shop", "name": name}
            self._create(item)
            return
        claim = make.claim(name, volume=volume)
        uid = self._request("GET", _path("Pod", "target"))["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "target", "uid": uid, "controller": True}
        claim["metadata"]["ownerReferences"] = [owner]
        self._delete_claim(name)
        self._create(make.volume(volume))
        self._create(claim)

    def _bind_volumes(self):
        unbound = [claim for claim in self._list("PersistentVolumeClaim") if not claim["spec"].get("volumeName")]
        volumes = self._list("PersistentVolume") if unbound else []
        chosen = {ref["name"]: each["metadata"]["name"] for each in volumes if (ref := each["spec"].get("claimRef"))}
        for claim in unbound:
            name = claim["metadata"]["name"]
            if name not in chosen and "volume.kubernetes.io/selected-node" in claim["metadata"].get("annotations", {}):
                chosen[name] = self._create(make.volume(f"made-{name}"))["metadata"]["name"]
            if name in chosen:
                bound = make.claim(name, volume=chosen[name])
                patch = {"metadata": bound["metadata"], "spec": {"volumeName": chosen[name]}}
                self._request("PATCH", _path("PersistentVolumeClaim", name), patch, _MERGE)

    def _finish_deletions(self, pods):
        for namespace, name in pods:
            with suppress(ApiError):
                if self._request("GET", _path("Pod", name, namespace))["metadata"].get("deletionTimestamp"):
                    self._delete("Pod", name, namespace)

    def _create_target(self):
        target = self._cluster.target
        if self._cluster.has_deployment:
            spec = self._request("GET", _path("Deployment", "web"))["spec"]["template"]["spec"]
            target = make.pod("target", labels=target["metadata"]["labels"], owner="ReplicaSet/web-7d68cdddd8", **spec)
        return self._create(target)

    def _create(self, item):
        kind, metadata = item["kind"], dict(item["metadata"])
        is_terminating = metadata.pop("deletionTimestamp", None)
        self._kinds_used.add(kind)
        created = self._request("POST", _path(kind, None, metadata.get("namespace")), item | {"metadata": metadata})
        path = _path(kind, metadata["name"], metadata.get("namespace"))
        if kind != "Node" and item.get("status", {}) not in ({}, {"phase": "Pending"}, {"phase": "Running"}):
            self._request("PATCH", f"{path}/status", {"status": item["status"]}, _MERGE)
        if is_terminating:
            self._request("DELETE", path)
        return created

    def _request(self, method, path, body=None, content_type="application/json"):
        try:
            return send(self._connection, method, path, body, content_type)
        except ConnectionError:
            # The server closes a connection that has been idle.
            self._connection.close()
            return send(self._connection, method, path, body, content_type)

    def _list(self, kind):
        is_empty = kind not in {*self._kinds_used, "Namespace"}
        return [] if is_empty else [{"kind": kind} | item for item in self._request("GET", PATHS[kind])["items"]]

    def _delete(self, kind, name, namespace="shop"):
        with suppress(ApiError):
            self._request("DELETE", _path(kind, name, namespace), {"gracePeriodSeconds": 0})

    def _delete_claim(self, name):
        with suppress(ApiError):
            self._request("PATCH", _path("PersistentVolumeClaim", name), {"metadata": {"finalizers": None}}, _MERGE)
        self._delete("PersistentVolumeClaim", name)

"""Kubernetes objects for tests, valid enough for a real API server."""

import json
import shlex

from pipeline.placement.choice import Choice
from pipeline.placement.explanation import Explanation
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.pods import REQUIRED, read_waiting
from pipeline.placement.whatif import answer as whatif
from pipeline.placement.whatif.manifests import Manifests
from pipeline.placement.whatif.requests import Question
from schedwatch.views.explanation import explanation_json
from tests.services.real_cluster import workload

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
STORAGE = "storage.k8s.io/v1"


def node(name, labels=None, *, taints=(), cordoned=False, **allocatable):
    amounts = {"cpu": "4", "memory": "8Gi", "pods": "110"} | allocatable
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name} | (labels or {})},
        "spec": {"taints": list(taints), "unschedulable": cordoned},
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def container(name="main", *, ports=(), sidecar=False, **requests):
    limits = {resource: amount for resource, amount in requests.items() if "/" in resource}
    body = {"name": name, "image": "pause", "resources": {"requests": requests, "limits": limits}, "ports": list(ports)}
    return body | ({"restartPolicy": "Always"} if sidecar else {})


def pod(name="web", *, on=None, namespace="shop", labels=None, owner=None, requests=None, **spec):
    """`owner` is KIND/NAME."""
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    if owner:
        kind, owner_name = owner.split("/")
        reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner_name, "uid": "1", "controller": True}
        metadata["ownerReferences"] = [reference]
    spec = {"containers": [container(**(requests or {}))]} | spec | ({"nodeName": on} if on else {})
    status = {"phase": "Running" if on else "Pending"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def refused(item, message, time="2026-03-01T10:00:00Z"):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return item | {"status": {"phase": "Pending", "conditions": [condition | {"lastTransitionTime": time}]}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_terms(*terms):
    return {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: node_terms(*terms)}}


def only_on(name):
    """As a DaemonSet pins its pods."""
    return {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", name)]}]}}
    }


def term(key, app, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}} | more


def avoiding(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def beside(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def spread(key, app, **more):
    return term(key, app, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | more


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def claim(name, *, volume=None, storage_class="", size="5Gi", mode="ReadWriteOnce", namespace="shop", **spec):
    annotations = {"pv.kubernetes.io/bind-completed": "yes"} if volume else {}
    spec |= {"accessModes": [mode], "storageClassName": storage_class, "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": spec | ({"volumeName": volume} if volume else {}),
    }


def volume(name, *, driver=None, near=None, labels=None, storage_class="", size="10Gi", mode="ReadWriteOnce", **spec):
    """`near` is the labels of the nodes that can reach it."""
    spec |= {"csi": {"driver": driver, "volumeHandle": name}} if driver else {"hostPath": {"path": f"/{name}"}}
    spec |= {"accessModes": [mode], "storageClassName": storage_class, "capacity": {"storage": size}}
    if near:
        spec["nodeAffinity"] = {"required": node_terms([expression(key, "In", value) for key, value in near.items()])}
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


def storage_class(name, provisioner, mode="WaitForFirstConsumer", **more):
    body = {"provisioner": provisioner, "volumeBindingMode": mode} | more
    return {"apiVersion": STORAGE, "kind": "StorageClass", "metadata": {"name": name}} | body


def csi_node(name, driver, limit):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return {"apiVersion": STORAGE, "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}


def controller(kind, name="web", *, status=None, annotations=None, **options):
    """As it is in a cluster. The options are those of `real_cluster.workload`."""
    item = workload(kind, name, "shop", **options)
    item["metadata"] |= {"uid": name, "annotations": annotations or {}}
    return item | {"status": status or {}}


def pod_of(owner, name, *, on=None, revision="7d68cdddd8", **changes):
    """A pod of the controller's template, with what admission adds."""
    kind, template = owner["kind"], owner["spec"]["template"]
    labels = template["metadata"]["labels"] | ({"controller-revision-hash": revision} if kind == "StatefulSet" else {})
    made_by = (
        f"ReplicaSet/{owner['metadata']['name']}-{revision}"
        if kind == "Deployment"
        else f"{kind}/{owner['metadata']['name']}"
    )
    spec = template["spec"] | changes
    keys = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    added = [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30} for key in keys]
    return pod(name, on=on, labels=labels, owner=made_by, **spec | {"tolerations": spec.get("tolerations", []) + added})


def answer(words, *objects, is_whole=True, known=()):
    """What `explain WORDS --format=json` prints. `known` are kinds that were listed, though there may be none."""
    inventory, choice = Inventory(is_whole=is_whole), Choice(words, None)
    for kind in known:
        inventory.keep_only(kind, set())
    for item in objects:
        inventory.add(item)
        choice.see(item)
    chosen = choice.choose(cluster := inventory.snapshot(), choice.choose_namespace(cluster))
    return json.loads(explanation_json(Explanation(cluster, chosen.waiting, chosen.admission)))


def predicted(objects, manifests=(), *, is_whole=True, **question):
    """The answers of `whatif`. A whole cluster has been asked for every kind."""
    inventory, applied = Inventory(is_whole=is_whole), Manifests(manifests, "shop")
    for kind in ("ResourceQuota", "PodDisruptionBudget", "PriorityClass", "PersistentVolumeClaim") * is_whole:
        inventory.keep_only(kind, set())
    for item in objects:
        inventory.add(item)
        applied.see(item)
    cluster, trials = Question(**question).trials(inventory, applied, None)
    return [whatif.answer(cluster, trial) for trial in trials]


def patch_in(fix):
    words = shlex.split(fix["command"])
    return json.loads(next(word for word in words if word.startswith("--patch=")).removeprefix("--patch="))


def explained(target, *objects, is_whole=True):
    inventory = Inventory(is_whole=is_whole)
    for item in (*objects, target):
        inventory.add(item)
    return Explanation(inventory.snapshot(), read_waiting(target))

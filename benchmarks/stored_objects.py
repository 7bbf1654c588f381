"""Objects with all that a real cluster adds to them: defaults, a status and managed fields. A pod has about 13 kB."""

from hashlib import sha256
from uuid import UUID

_TIME = "2026-03-01T09:00:00Z"
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
]
_PROBE = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "failureThreshold": 3}
_CONTAINER_DEFAULTS = {
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "imagePullPolicy": "IfNotPresent",
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}
_POD_DEFAULTS = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "serviceAccountName": "default",
    "schedulerName": "default-scheduler",
    "tolerations": _TOLERATIONS,
    "priority": 0,
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
}
_CONDITIONS = [
    {"type": name, "status": "True", "lastProbeTime": None, "lastTransitionTime": _TIME}
    for name in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
]


def stored(item):
    metadata = item["metadata"]
    digest = _digest(item["kind"], metadata["name"])
    if item["kind"] == "Pod" and item["spec"].get("nodeName"):
        item = item | _running(item, digest)
    own = {"metadata": {"labels": metadata.get("labels", {})}, "spec": item.get("spec", {})}
    managed = [_written("kube-controller-manager", own), _written("kubelet", {"status": item.get("status", {})})]
    added = {"uid": str(UUID(digest[:32])), "creationTimestamp": _TIME, "managedFields": managed}
    return item | {"metadata": added | metadata}


def _digest(*words):
    """Names and ids differ from object to object, so they compress as badly as real ones."""
    return sha256(" ".join(words).encode()).hexdigest()


def _running(pod, digest):
    spec, app, token = pod["spec"], pod["metadata"]["labels"]["app"], f"kube-api-access-{digest[32:37]}"
    mounts = [{"name": token, "readOnly": True, "mountPath": _TOKEN_PATH}]
    settings = [{"name": f"SETTING_{index}", "value": _digest(app, str(index))[:40]} for index in range(18)]
    added = _CONTAINER_DEFAULTS | {"volumeMounts": mounts, "env": settings}
    containers = [each | added for each in spec["containers"]]
    volumes = [*spec.get("volumes", ()), {"name": token, "projected": {"sources": _TOKEN_SOURCES, "defaultMode": 420}}]
    address = ".".join(["10", *map(str, bytes.fromhex(digest[40:46]))])
    states = [
        {
            "name": each["name"],
            "state": {"running": {"startedAt": _TIME}},
            "ready": True,
            "restartCount": 0,
            "image": each["image"],
            "imageID": f"registry.example.com/app@sha256:{_digest(app, each['name'])}",
            "containerID": f"containerd://{_digest(digest, each['name'])}",
            "started": True,
            "allocatedResources": each["resources"]["requests"],
            "resources": each["resources"],
            "volumeMounts": mounts,
        }
        for each in containers
    ]
    status = {"phase": "Running", "conditions": _CONDITIONS, "podIP": address, "podIPs": [{"ip": address}]}
    return {
        "spec": _POD_DEFAULTS | spec | {"containers": containers, "volumes": volumes},
        "status": status | {"startTime": _TIME, "containerStatuses": states, "qosClass": "Burstable"},
    }


def _written(manager, fields):
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": _TIME, "fieldsType": "FieldsV1"}
    return entry | {"fieldsV1": _field_set(fields)}


def _field_set(value):
    if isinstance(value, dict):
        return {".": {}} | {f"f:{key}": _field_set(inner) for key, inner in value.items()}
    keyed = (each for each in value if isinstance(each, dict)) if isinstance(value, list) else ()
    return {
        f'k:{{"{key}":"{each[key]}"}}': _field_set(each) for each in keyed for key in ("name", "type") if key in each
    }

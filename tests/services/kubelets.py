"""A stand-in for the kubelets of all nodes. It keeps nodes Ready, and starts, finishes and removes their pods."""

import json
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from http.client import HTTPException

from tests.services.control_plane import ApiError, api_path, send

# A pod's annotation of one of these names overrides the attribute of `Kubelets`, for that pod.
START_SECONDS, JOB_SECONDS, STOP_SECONDS = "test/start-seconds", "test/job-seconds", "test/stop-seconds"
# The kwok providers of both autoscalers put this annotation on their nodes, and play no kubelet for them.
LAUNCHED = "kwok.x-k8s.io/node"

_STRATEGIC = "application/strategic-merge-patch+json"
_APPLY = "application/apply-patch+yaml"
_OUTAGE = (OSError, HTTPException, ApiError)
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_NO_NETWORK = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"


class Kubelets:
    """The four times can be changed at any moment. A pod never takes longer to stop than its grace period."""

    def __init__(self, apiserver, renew_seconds):
        self.start_seconds, self.job_seconds, self.stop_seconds = 0, 1, 0
        self.boot_seconds = 0
        self._apiserver = apiserver
        self._renew_seconds = renew_seconds
        self._running_nodes = set()
        # By uid, the bound pods on which a kubelet still has to act, each as (its step, since when, the pod).
        self._to_do = {}
        # By name, the nodes that an autoscaler launched, each with when it appeared, or None once it is Ready.
        self._launched = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def open(self):
        for job in (self._renew_leases, self._watch_pods, self._act_on_pods):
            threading.Thread(target=self._keep_doing, args=(job,), daemon=True).start()

    def run_launched_nodes(self):
        """From now on, an autoscaler's new node gets a kubelet, which reports NotReady for `boot_seconds`."""
        threading.Thread(target=self._keep_doing, args=(self._tend_launched_nodes,), daemon=True).start()

    def close(self):
        self._closed.set()

    def stop(self, *nodes):
        """As if the machines had lost power: no lease is renewed, and no pod starts, finishes or goes away."""
        self._running_nodes = self._running_nodes - set(nodes)

    def resume(self, *nodes):
        """Also for a new node."""
        with closing(self._apiserver.connect()) as connection:
            for node in nodes:
                _renew(connection, node)
                conditions = [_condition("Ready", True, "KubeletReady")]
                conditions += [_condition(pressure, False, f"KubeletHasNo{pressure}") for pressure in _PRESSURES]
                _report_node(connection, node, conditions)
                self._running_nodes = self._running_nodes | {node}

    def register(self, node):
        """For a new node that reports NotReady, until `resume`."""
        with closing(self._apiserver.connect()) as connection:
            _register(connection, node)
        self.adopt(node)

    def adopt(self, *nodes):
        """For nodes that were created as Ready, with no request: their leases come with the next round."""
        self._running_nodes = self._running_nodes | set(nodes)

    def report(self, node, condition, holds, reason="SetByTest", message=""):
        """Sets a node's condition, such as DiskPressure or Ready. The controller manager then taints the node."""
        with closing(self._apiserver.connect()) as connection:
            _report_node(connection, node, [_condition(condition, holds, reason) | {"message": message}])

    def _keep_doing(self, job):
        while not self._closed.is_set():
            with suppress(*_OUTAGE), closing(self._apiserver.connect(timeout=120)) as connection:
                job(connection)
            self._closed.wait(0.5)

    def _renew_leases(self, connection):
        while not self._closed.is_set():
            for node in self._running_nodes:
                _renew(connection, node)
            self._closed.wait(self._renew_seconds)

    def _tend_launched_nodes(self, connection):
        nodes = [node["metadata"] for node in send(connection, "GET", "/api/v1/nodes")["items"]]
        present = {node["name"] for node in nodes if LAUNCHED in node.get("annotations", {})}
        for node in self._launched.keys() - present:
            self.stop(node)
            del self._launched[node]
        for node in present - self._launched.keys():
            _register(connection, node)
            self.adopt(node)
            self._launched[node] = time.monotonic()
        for node, since in self._launched.items():
            if since is not None and time.monotonic() >= since + self.boot_seconds:
                self.resume(node)
                self._launched[node] = None

    def _watch_pods(self, connection):
        # From version 0 a watch starts with every pod that exists, and does not wait for the cache to catch up.
        connection.request("GET", "/api/v1/pods?watch=true&resourceVersion=0&fieldSelector=spec.nodeName!=")
        for line in connection.getresponse():
            event = json.loads(line)
            if event.get("type") not in ("ADDED", "MODIFIED", "DELETED") or self._closed.is_set():
                return
            self._note(event["object"], is_gone=event["type"] == "DELETED")

    def _note(self, pod, is_gone):
        uid, step = pod["metadata"]["uid"], None if is_gone else _next_step(pod)
        with self._lock:
            earlier_step, since, _ = self._to_do.pop(uid, (None, None, None))
            if step:
                self._to_do[uid] = (step, since if step == earlier_step else time.monotonic(), pod)

    def _act_on_pods(self, connection):
        while not self._closed.wait(0.05):
            with self._lock:
                entries = list(self._to_do.items())
            for uid, entry in entries:
                step, since, pod = entry
                if pod["spec"]["nodeName"] in self._running_nodes and time.monotonic() >= since + self._delay(
                    step, pod
                ):
                    _take(step, connection, pod)
                    with self._lock:
                        # If the watch has replaced the entry meanwhile, the new one stands.
                        if self._to_do.get(uid) is entry:
                            del self._to_do[uid]

    def _delay(self, step, pod):
        chosen = pod["metadata"].get("annotations", {})
        if step is _start:
            return float(chosen.get(START_SECONDS, self.start_seconds))
        if step is _finish:
            return float(chosen.get(JOB_SECONDS, self.job_seconds))
        return min(float(chosen.get(STOP_SECONDS, self.stop_seconds)), pod["metadata"]["deletionGracePeriodSeconds"])


def _next_step(pod):
    metadata, status = pod["metadata"], pod["status"]
    if "deletionTimestamp" in metadata:
        # With no grace period left, only a finalizer keeps the pod.
        return _remove if metadata.get("deletionGracePeriodSeconds") else None
    if status["phase"] in ("Succeeded", "Failed"):
        return None
    if not any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", [])):
        return _start
    return _finish if _is_of_job(pod) else None


def _is_of_job(pod):
    return any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", []))


def _take(step, connection, pod):
    try:
        step(connection, pod)
    except ApiError as error:
        # The pod is gone, or another has taken its name.
        if error.status not in (404, 409, 422):
            raise


def _start(connection, pod):
    _report_pod(connection, pod, "Running", {"running": {"startedAt": _now()}})


def _finish(connection, pod):
    _report_pod(connection, pod, "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}})


def _remove(connection, pod):
    if _is_of_job(pod) and pod["status"]["phase"] != "Succeeded":
        _report_pod(connection, pod, "Failed", {"terminated": {"exitCode": 143, "reason": "Error"}})
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
    send(connection, "DELETE", _path_of(pod), options)


def _report_pod(connection, pod, phase, state):
    is_ready = phase == "Running"
    holds = {"Initialized": True, "ContainersReady": is_ready, "Ready": is_ready}
    conditions = [{"type": kind, "status": str(value), "lastTransitionTime": _now()} for kind, value in holds.items()]
    common = {"imageID": "", "restartCount": 0, "ready": is_ready, "started": is_ready, "state": state}
    status = {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or _now(),
        "conditions": conditions,
        "containerStatuses": [
            {"name": each["name"], "image": each["image"]} | common for each in pod["spec"]["containers"]
        ],
    }
    patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
    send(connection, "PATCH", f"{_path_of(pod)}/status", patch, _STRATEGIC)


def _path_of(pod):
    return api_path("v1", "Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])


def _renew(connection, node):
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    spec = {"holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": now}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node}, "spec": spec}
    path = api_path(lease["apiVersion"], "Lease", node, "kube-node-lease")
    send(connection, "PATCH", f"{path}?fieldManager=kubelet", lease, _APPLY)


def _register(connection, node):
    labels = {"metadata": {"labels": {"kubernetes.io/hostname": node}}}
    send(connection, "PATCH", f"/api/v1/nodes/{node}?fieldManager=kubelet", labels, _STRATEGIC)
    _report_node(connection, node, [_condition("Ready", False, "KubeletNotReady") | {"message": _NO_NETWORK}])


def _report_node(connection, node, conditions):
    path = f"/api/v1/nodes/{node}/status?fieldManager=kubelet"
    send(connection, "PATCH", path, {"status": {"conditions": conditions}}, _STRATEGIC)


def _condition(kind, holds, reason):
    times = {"lastHeartbeatTime": _now(), "lastTransitionTime": _now()}
    return {"type": kind, "status": str(holds), "reason": reason, "message": ""} | times


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

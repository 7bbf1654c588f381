"""Log lines and messages, worded as kube-scheduler 1.34 words them."""

from datetime import UTC, datetime

LOCK = "kube-system/kube-scheduler"
SERVER = "10.0.0.1:6443"
REFUSED = f"dial tcp {SERVER}: connect: connection refused"
SEEKING = f"leaderelection.go:257] attempting to acquire leader lease {LOCK}..."
ACQUIRED = f"leaderelection.go:271] successfully acquired lease {LOCK}"
LOCK_ERROR = (
    f"leaderelection.go:448] error retrieving resource lock {LOCK}: "
    f'Get "https://{SERVER}/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler": {REFUSED}'
)
NOT_RENEWED = f"leaderelection.go:297] failed to renew lease {LOCK}: context deadline exceeded"
LOST = 'server.go:319] "Leaderelection lost"'
TERMINATED = 'server.go:314] "Requested to terminate, exiting"'
WATCH_REFUSED = (
    r'reflector.go:205] "Failed to watch" err="failed to list *v1.Pod: '
    rf'Get \"https://{SERVER}/api/v1/pods?limit=500\": {REFUSED}" type="*v1.Pod"'
)

NO_CPU = "0/40 nodes are available: 40 Insufficient cpu."
NO_GPU = (
    "0/40 nodes are available: 8 Insufficient nvidia.com/gpu, 32 node(s) didn't match Pod's node affinity/selector."
)
NO_MATCH = "0/40 nodes are available: 40 node(s) didn't match Pod's node affinity/selector."
CORDONED = "0/40 nodes are available: 40 node(s) were unschedulable."
NO_VOLUME = "0/40 nodes are available: pod has unbound immediate PersistentVolumeClaims."

_GROUPS = {"csinodes": "storage.k8s.io", "statefulsets": "apps", "replicasets": "apps"}


def klog(time, text, level="I"):
    return f"{level}{datetime.fromtimestamp(time, UTC):%m%d %H:%M:%S.%f}       1 {text}\n"


def starting(version):
    return f'server.go:175] "Starting Kubernetes Scheduler" version="{version}"'


def configured(parallelism):
    document = f"parallelism: {parallelism}\\nprofiles:\\n- schedulerName: default-scheduler"
    return f'configfile.go:94] "Using component config" config="{document}\\n"'


def denied(resource, user="system:kube-scheduler"):
    group = _GROUPS.get(resource, "")
    return (
        f'reflector.go:205] "Failed to watch" err="failed to list: {".".join(filter(None, (resource, group)))} is '
        rf"forbidden: User \"{user}\" cannot list resource \"{resource}\" in API group \"{group}\" "
        'at the cluster scope"'
    )

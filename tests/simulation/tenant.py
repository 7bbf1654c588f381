"""What a user with the `edit` role in one namespace can write there, as the API server would store it."""

from datetime import UTC, datetime

from pipeline.parse.objects import read_object
from tests.simulation import happenings as life
from tests.simulation import lines

NAMESPACE = "evil"
LINK = "https://evil.example/fix"
DENIAL = (
    f'secrets is forbidden: User "system:serviceaccount:{NAMESPACE}:thief" cannot list resource "secrets" '
    'in API group "" at the cluster scope'
)
# The reason, the message and the reporter, by the kind of object that they are written about.
WORDS = {
    "Pod": [
        ("FailedScheduling", DENIAL, "default-scheduler"),
        ("FailedScheduling", f'running Bind plugin "DefaultBinder": {DENIAL}', "default-scheduler"),
        ("FailedScheduling", lines.NO_CPU, "default-scheduler"),
        ("FailedScheduling", "no nodes available to schedule pods", "default-scheduler"),
        ("FailedScheduling", f"Binding rejected: {lines.REFUSED}", "default-scheduler"),
        ("Scheduled", "Successfully assigned shop/app1x-7d9c8b6f54-bbbbb to n1", "default-scheduler"),
        ("Preempted", "Preempted by pod 828f08e3 on node n1", "default-scheduler"),
        ("BackOff", f"Back-off restarting failed container kube-scheduler. See {LINK}", "kubelet"),
        ("Unhealthy", f"Liveness probe failed: see {LINK}", "kubelet"),
        ("FailedScaleUp", "Node scale up in zones a associated with this pod failed: GCE quota exceeded", None),
        *(life.SCALING_UP, life.AT_MAXIMUM, life.NO_POOL, life.NOMINATED, life.OUT_OF_CPU),
    ],
    "ReplicaSet": [
        ("FailedCreate", life.WEBHOOK_DOWN, "replicaset-controller"),
        ("FailedCreate", life.NO_ACCOUNT, "replicaset-controller"),
        ("SuccessfulCreate", "Created pod: app1x-7d9c8b6f54-zzzzz", "replicaset-controller"),
    ],
    "Lease": [("LeaderElection", "cp1_1 became leader", None), ("LeaderElection", "cp1_1 stopped leading", None)],
    "NodeClaim": [(*life.SOLD_OUT, "karpenter")],
    "Workload": [("Pending", "ClusterQueue a is inactive", "kueue-admission"), ("Admitted", "Admitted", None)],
    "PersistentVolumeClaim": [
        ("ProvisioningFailed", 'failed to provision volume with StorageClass "fast": out of disks', None),
        ("ProvisioningSucceeded", "Successfully provisioned volume pvc-1", None),
    ],
}
_NAMES = ["kube-scheduler-cp1", "kube-scheduler", "spot-x7k2p", "app1x-7d9c8b6f54", "x-7d9c8b6f54-bbbbb", "--all"]


def stamp(time):
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def event(now, kind, about, reason, message, reporter, *, at=None, related=None):
    """`about` is NAMESPACE/NAME. An event that has an eventTime can be about any namespace."""
    namespace, _, name = about.partition("/")
    other_namespace, _, other = (related or "").partition("/")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": NAMESPACE, "name": f"forged-{now}", "creationTimestamp": stamp(now)},
        "involvedObject": {"kind": kind, "namespace": namespace, "name": name},
        **({"related": {"kind": "Pod", "namespace": other_namespace, "name": other}} if related else {}),
        "eventTime": stamp(at or now),
        "reason": reason,
        "message": message,
        "type": "Normal" if reason in ("Scheduled", "TriggeredScaleUp") else "Warning",
        "action": "Binding",
        "reportingComponent": reporter or "example.com/forger",
        "reportingInstance": "n1",
    }


def lease(now, renewed, name="kube-scheduler"):
    metadata = {"namespace": NAMESPACE, "name": name, "creationTimestamp": stamp(now)}
    spec = {"holderIdentity": "cp1_1", "leaseDurationSeconds": 15, "renewTime": stamp(renewed)}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def write(cluster, item):
    for part in read_object(item, "events"):
        cluster.send(part)


def forge(cluster, rng):
    """One event or Lease, often with the name of a pod that really waits elsewhere."""
    if rng.random() < 0.05:
        return write(cluster, lease(cluster.now, cluster.now + rng.choice([-600, 0, 600])))
    kind = rng.choice([*WORDS, "Pod", "Pod", "Pod"])
    waiting = [pod.ref.key for group in cluster.pending for pod in group.pods] or ["shop/none"]
    name = rng.choice([*_NAMES, *[rng.choice(waiting).partition("/")[2]] * 3])
    about = f"{rng.choice([NAMESPACE, NAMESPACE, '', 'shop', 'kube-system'])}/{name}"
    at, related = cluster.now + rng.choice([0, 0, -3000, 3000]), rng.choice([None, rng.choice(waiting)])
    return write(cluster, event(cluster.now, kind, about, *rng.choice(WORDS[kind]), at=at, related=related))

"""What other programs report on a simulated cluster, and a seeded mix of all that can happen to one."""

from pipeline.model.records import Claim, Event, Namespace, NodeOutage, NodeOutages, OutageCheck, WorkloadStatus
from tests.simulation import lines

ZONE_B = "topology.kubernetes.io/zone=b"
SCALING_UP = ("TriggeredScaleUp", "pod triggered scale-up: [{pool 3->4 (max: 9)}]", "cluster-autoscaler")
AT_MAXIMUM = ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached", "cluster-autoscaler")
NO_POOL = (
    "NotTriggerScaleUp",
    "pod didn't trigger scale-up: 2 node(s) didn't match Pod's node affinity/selector",
    "cluster-autoscaler",
)
NOMINATED = ("Nominated", "Pod should schedule on: nodeclaim/spot-x7k2p", "karpenter")
SOLD_OUT = ("InsufficientCapacityError", "NodeClaim spot-x7k2p event: insufficient capacity")
OUT_OF_CPU = ("OutOfcpu", "Node didn't have enough resource: cpu, requested: 1, used: 2, capacity: 2", "kubelet")
WEBHOOK_DOWN = 'Error creating: Internal error occurred: failed calling webhook "inject.example.com": timeout'
NO_ACCOUNT = 'Error creating: pods "web-" is forbidden: error looking up service account shop/a: not found'
UNBOUND = "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims."
TAINTED = "0/40 nodes are available: 40 node(s) had untolerated taint {gpu: true}."
# The fields of a status with each impact.
IMPACTS = {
    "down": {"desired": 3, "available": 0},
    "degraded": {"desired": 3, "available": 2},
    "new": {"desired": 3, "available": 0, "has_run": False},
    "rollout": {"desired": 3, "available": 3, "is_updating": True},
}


def status(cluster, kind, name, namespace="shop", **fields):
    cluster.send(WorkloadStatus(source="api", namespace=namespace, name=name, kind=kind, **fields))


def stuck(cluster, name, impact=None, refusal=lines.NO_CPU, size=1, namespace="shop", **fields):
    """Pods of a Deployment that are refused, with this impact on it."""
    if impact:
        status(cluster, "Deployment", name, namespace, **IMPACTS[impact])
    return cluster.submit(name, size, refusal, namespace=namespace, **fields)


def tell(cluster, kind, name, reason, message, age=0, namespace="shop"):
    # The events of an object that has no namespace are in this one.
    namespace = "default" if kind == "NodeClaim" else namespace
    where = {"source": "events", "kind": kind, "namespace": namespace, "name": name, "reporter": None}
    cluster.send(Event(**where, reason=reason, message=message, first_time=cluster.now - age, time=cluster.now - age))


def claim(cluster, name, state="pending"):
    where = {"source": "claims", "namespace": "shop", "name": name, "time": cluster.now}
    cluster.send(Claim(**where, state=state, storage_class="fast", provisioner="disk.example.com"))


def volume(cluster, name, seconds):
    """The pod waits in PreBind, as with WaitForFirstConsumer, until its volume has been made."""
    pods = cluster.submit(name, 1, claims=[name], may_wait_silently=True)
    pods.judged = True
    claim(cluster, name)
    cluster.after(seconds, claim, cluster, name, "ready")
    cluster.after(seconds + 1, cluster.make_room, pods)


def lose(cluster, count=2, cause="not_ready", **fields):
    names = [f"b{index}" for index in range(count)]
    usual = {"since": cluster.now, "scope": ZONE_B, "zones": {"b": count}, "detail": "Node b0 is away"}
    outage = NodeOutage(key=cause, cause=cause, node_count=count, nodes=names[:20], **usual | fields)
    report(cluster, outage)
    return outage


def report(cluster, *outages):
    cluster.send(
        NodeOutages(source="nodes", time=cluster.now, nodes_total=40, outages=list(outages), checks_follow=True)
    )


def check(cluster, pods, outage):
    cluster.send(
        OutageCheck(source="nodes", time=cluster.now, workload=pods.pods[0].workload, outage=outage and outage.key)
    )


def displace(cluster, outage, *names, **fields):
    displaced = [cluster.submit(name, 2, lines.NO_CPU, **fields) for name in names]
    for pods in displaced:
        cluster.after(2, check, cluster, pods, outage)
    return displaced


def evict(cluster, victim, by="shop/gateway-7d9c8b6f54-bbbbb", message="Preempted by pod 828f08e3 on node n1"):
    where = {"source": "events", "kind": "Pod", "namespace": "shop", "name": f"{victim}-7d9c8b6f54-ccccc"}
    times = {"first_time": cluster.now, "time": cluster.now}
    cluster.send(Event(**where, **times, reason="Preempted", message=message, reporter=None, related=by))


def replace_rejected(cluster, name, delay=0):
    """A kubelet rejects a pod, and its ReplicaSet makes another. The kubelet's event is sent after the delay."""
    pod = cluster.submit(name).pods[0]

    def reject():
        where = {"source": "events", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        words = dict(zip(("reason", "message", "reporter"), OUT_OF_CPU, strict=True))
        cluster.after(delay, cluster.send, Event(**where, **words, first_time=cluster.now, time=cluster.now))
        cluster.after(1, replace)

    def replace():
        new = cluster.submit(name).pods[0]
        tell(cluster, "ReplicaSet", new.owner_name, "SuccessfulCreate", f"Created pod: {new.name}")

    cluster.after(4, reject)


def happen(cluster, rng):
    """One of many things, whose holds and ends then overlap."""
    name, waiting = f"app{rng.randrange(12)}x", rng.choice(cluster.pending or [None])
    namespace, impact = rng.choice(["shop", "shop", "ml"]), rng.choice([None, *IMPACTS])
    match rng.randrange(24):
        case 0 | 1 | 2 | 3:
            refusal = rng.choice([lines.NO_CPU, lines.NO_MATCH, lines.CORDONED])
            stuck(cluster, name, impact, refusal, rng.randint(1, 3), namespace)
        case 4:
            cluster.submit(name, 2, lines.NO_GPU, kind="Job")
        case 5 | 6 if waiting:
            cluster.make_room(waiting)
        case 7 | 8 if waiting and waiting.judged:
            cluster.report(waiting.pods[0], *rng.choice([SCALING_UP, AT_MAXIMUM, NO_POOL, NOMINATED]))
        case 9 if waiting:
            evict(cluster, name, waiting.pods[0].ref.key)
        case 10:
            displace(cluster, lose(cluster, cause=rng.choice(["drained", "not_ready"])), name)
            cluster.after(rng.uniform(20, 200), report, cluster)
        case 11:
            cluster.send(Namespace(source="api", name="kube-system", maintenance_until=cluster.now + 60))
        case 12:
            cluster.submit(name, 1, lines.NO_CPU, nominated_node="n1")
        case 13 if impact:
            status(cluster, "Deployment", name, namespace, **IMPACTS[impact])
        case 14 if not cluster.away_since and rng.random() < 0.5:
            cluster.interrupt_api_server(rng.choice([4, 40]))
        case 15 if waiting:
            cluster.delete(waiting)
        case 16 if waiting and waiting.refusal:
            waiting.refusal, waiting.judged = TAINTED, False
        case 17:
            volume(cluster, f"db{rng.randrange(1000)}x", rng.choice([5, 20, 400]))
        case 18:
            owner = f"{name}-7d9c8b6f54"
            tell(cluster, "ReplicaSet", owner, "FailedCreate", rng.choice([WEBHOOK_DOWN, NO_ACCOUNT]))
            cluster.after(
                rng.uniform(5, 200),
                tell,
                cluster,
                "ReplicaSet",
                owner,
                "SuccessfulCreate",
                f"Created pod: {owner}-zzzzz",
            )
        case 19:
            tell(cluster, "Workload", f"job-{name}-4a8c1", "Pending", "ClusterQueue a is inactive")
        case 20:
            replace_rejected(cluster, name)
        case 21:
            tell(cluster, "NodeClaim", "spot-x7k2p", *SOLD_OUT)
        case 22:
            cluster.submit(name, 1, scheduler="volcano").judged = True
        case 23:
            cluster.send(Namespace(source="api", name=namespace, labels={"team": rng.choice("ab")}))


def eventful(cluster, rng, count=50, seconds=900):
    for _ in range(count):
        cluster.at(rng.uniform(10, seconds), happen, cluster, rng)
    return cluster

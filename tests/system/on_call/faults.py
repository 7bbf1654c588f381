"""Faults in a real cluster. Each is injected on entry and mended on exit, and yields what it involved."""

import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import NamedTuple

from tests.services.processes import wait_until
from tests.services.real_cluster import POOL
from tests.system.on_call import kueue
from tests.system.on_call.site import BILLING, MEDIA, NAMESPACE, PLATFORM, named

# The lane of a fault that touches the whole cluster, or whose fix may.
ALONE = "alone"

_GPU = "nvidia.com/gpu"


class Fault(NamedTuple):
    inject: Callable
    # The one alert that it must give.
    root_cause: str
    # Within a lane, one fault happens at a time.
    lane: str
    # How many seconds it takes to show, before the pending hold begins.
    delay: int
    # Whether its first fix must be a command that mends it.
    has_remedy: bool

    @property
    def name(self):
        return self.inject.__name__


class Involved(SimpleNamespace):
    """`facts` has, by fact, texts that the alert must hold there. The first fix must hold none of `out_of_bounds`."""

    def __init__(self, **given):
        super().__init__(**{"workloads": [], "facts": {}, "out_of_bounds": []} | given)


FAULTS = []


def fault(root_cause, lane, *, delay=0, has_remedy=False):
    def register(inject):
        FAULTS.append(Fault(managed := contextmanager(inject), root_cause, lane, delay, has_remedy))
        return managed

    return register


def _fill_pool(site, stem, zones, nodes, *, with_stateful_set=False):
    """Every node is full, and has pods of two Deployments."""
    pool, by_zone = site.add_pool(stem, zones, nodes)
    count = zones * nodes
    stateful = (
        site.deploy("db", pool, count, "0", kind="StatefulSet", **_one_on_each("db")) if with_stateful_set else None
    )
    workloads = [site.deploy(app, pool, count, **_one_on_each(app + pool)) for app in ("cart", "search")]
    zone, last = list(by_zone.items())[-1]
    return Involved(pool=pool, zone=zone, nodes=last, workloads=workloads, stateful_set=stateful)


def _one_on_each(port_name):
    port = 2000 + sum(map(ord, port_name))
    requests = {} if port_name == "db" else {"cpu": "1"}
    ports = [{"containerPort": port, "hostPort": port}]
    return {"containers": [{"name": "main", "image": "pause", "ports": ports, "resources": {"requests": requests}}]}


def _wait_until_whole(site, involved):
    site.wait_until_whole(*involved.workloads)


def _two_teams(site, pool, replicas, cpu="1", **options):
    teams = {"web": NAMESPACE, "invoices": BILLING}
    return [site.deploy(stem, pool, replicas, cpu, team=team, **options) for stem, team in teams.items()]


def _shared_by(site, pool, workloads, **facts):
    keys = [f"{site.team_of(name)}/{name}" for name in workloads]
    return Involved(pool=pool, workloads=workloads, facts={"workloads": keys} | facts)


def _clear_taints(site, pool):
    for node in site.nodes(pool):
        site.cluster.patch("v1", "Node", node, {"spec": {"taints": None}})


@fault("nodes_unavailable/not_ready", "nodes")
def lost_zone(site):
    involved = _fill_pool(site, "zonal", 3, 2, with_stateful_set=True)
    site.cluster.kubelets.stop(*involved.nodes)
    yield involved
    site.cluster.kubelets.resume(*involved.nodes)
    _wait_until_whole(site, involved)


@fault("nodes_unavailable/drained", "nodes")
def drain_without_room(site):
    involved = _fill_pool(site, "drained", 2, 1)
    site.drain(*involved.nodes)
    yield involved
    site.cluster.kubectl("uncordon", *involved.nodes)
    _wait_until_whole(site, involved)


@fault("nodes_unavailable/drained", "nodes")
def drain_against_a_budget(site):
    """The budget lets one pod go. That pod finds no room, so the node's other pod stays."""
    pool, _ = site.add_pool("guarded", 1, 2)
    name, budget = site.deploy("payments", pool, 4, team=BILLING), site.name("budget")
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}}
    site.cluster.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", **named(budget, BILLING), "spec": spec}
    )
    wait_until(
        lambda: site.cluster.get("policy/v1", "PodDisruptionBudget", budget, BILLING)["status"]["disruptionsAllowed"]
    )
    node = site.nodes(pool)[0]
    with suppress(RuntimeError):
        site.drain(node, "--timeout=6s")
    yield Involved(workloads=[name], facts={"budgets": [f"{BILLING}/{budget}"]})
    site.cluster.kubectl("uncordon", node)
    site.wait_until_whole(name)


@fault("nodes_unavailable/pressure", "nodes")
def disk_pressure(site):
    involved = _fill_pool(site, "pressed", 2, 1)
    (node,) = involved.nodes
    site.cluster.kubelets.report(node, "DiskPressure", True)
    wait_until(lambda: site.cluster.get("v1", "Node", node)["spec"].get("taints"))
    # As its kubelet would.
    site.cluster.kubectl("delete", "pods", f"--namespace={NAMESPACE}", f"--field-selector=spec.nodeName={node}")
    yield involved
    site.cluster.kubelets.report(node, "DiskPressure", False)
    _wait_until_whole(site, involved)


@fault("nodes_unavailable/removed", "nodes")
def reclaimed_nodes(site):
    involved = _fill_pool(site, "spot", 2, 2)
    site.cluster.remove_nodes(*involved.nodes)
    yield involved
    site.cluster.create_nodes(*(f"{node}-new" for node in involved.nodes), zone=involved.zone, pool=involved.pool)
    _wait_until_whole(site, involved)


@fault("failed_scheduling/node_selector", ALONE)
def wrong_selector(site):
    name = site.deploy("audit", "no-such-pool", 3, wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("failed_scheduling/insufficient_resources", "workloads")
def rollout_without_room(site):
    pool, _ = site.add_pool("tight", 1, 3)
    strategy = {"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}
    name = site.deploy("checkout", pool, 6, spec=strategy)
    site.restart(name)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("failed_scheduling/node_selector", ALONE, delay=60)
def cron_job_that_never_fits(site):
    name = site.deploy("report", "no-such-pool", kind="CronJob", wait=False)
    deadline = {"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 40}}}}
    site.cluster.patch("batch/v1", "CronJob", name, deadline, NAMESPACE)
    yield Involved(workloads=[name])
    site.cluster.patch("batch/v1", "CronJob", name, {"spec": {"suspend": True}}, NAMESPACE)


@fault("preemption/evicted", "workloads", delay=25)
def victims_without_room(site):
    pool, _ = site.add_pool("shared", 1, 2)
    victim = site.deploy("indexer", pool, 4, annotations={"test/stop-seconds": "25"})
    preemptor = site.deploy("gateway", pool, 2, "2", priorityClassName="urgent", wait=False)
    yield Involved(victim=victim, preemptor=preemptor)
    site.remove(preemptor)
    site.cluster.wait_for_rollout("Deployment", victim, NAMESPACE)


@fault("provisioning_failed/no_provisioner", "claims", delay=90)
def absent_provisioner(site):
    pool, _ = site.add_pool("stateful")
    claim, mount = site.claim_volume()
    name = site.deploy("ledger", pool, wait=False, **mount)
    yield Involved(workloads=[name])
    site.provision(claim)
    site.cluster.wait_for_rollout("Deployment", name, NAMESPACE)


@fault("provisioning_failed/missing_template", "claims")
def missing_claim_template(site):
    pool, _ = site.add_pool("devices")
    template = site.name("gpu")
    claims = [{"name": "gpu", "resourceClaimTemplateName": template}]
    name = site.deploy("render", pool, wait=False, resourceClaims=claims)
    yield Involved(workloads=[name], template=template)
    site.remove(name)


@fault("pods_not_created/missing_reference", "workloads")
def missing_priority_class(site):
    name = site.deploy("pricing", "any", priorityClassName="no-such-class", wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("scheduler_stalled/unknown_scheduler", "workloads")
def unknown_scheduler(site):
    name = site.deploy("train", "any", 2, schedulerName=site.name("absent"), wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("scheduler_stalled/backlog", ALONE)
def throttled_scheduler(site):
    pool, _ = site.add_pool("wide")
    site.scheduler.stop()
    site.start_scheduler("--kube-api-qps=1", "--kube-api-burst=20")
    name = site.deploy("fanout", pool, 150, "0", wait=False)
    yield Involved(workloads=[name])
    site.scheduler.stop()
    site.start_scheduler()
    site.cluster.wait_for_rollout("Deployment", name, NAMESPACE, timeout=240)
    site.remove(name)


@fault("leader_election/no_leader", ALONE)
def dead_scheduler(site):
    pool, _ = site.add_pool("idle")
    site.scheduler.kill()
    name = site.deploy("late", pool, 2, wait=False)
    yield Involved(workloads=[name])
    site.start_scheduler()
    site.cluster.wait_for_rollout("Deployment", name, NAMESPACE)


@fault("rbac_denied/missing_permission", ALONE)
def missing_permission(site):
    role = site.cluster.get("rbac.authorization.k8s.io/v1", "ClusterRole", "system:kube-scheduler")
    site.cluster.revoke("csinodes")
    site.scheduler.stop()
    site.start_scheduler(wait=False)
    yield Involved()
    site.cluster.patch(role["apiVersion"], role["kind"], role["metadata"]["name"], {"rules": role["rules"]})
    wait_until(site.cluster.lease_holder)


@fault("pods_not_created/controller_down", ALONE, delay=30)
def dead_controller_manager(site):
    cluster = site.cluster

    def start_leader():
        holder = cluster.lease_holder("kube-controller-manager")
        cluster.start_controller_manager("--leader-elect=true")
        wait_until(lambda: cluster.lease_holder("kube-controller-manager") not in (holder, "", None), "a new leader")

    pool, _ = site.add_pool("idle")
    cluster.controller_manager.stop()
    start_leader()
    name = site.deploy("late", pool)
    cluster.controller_manager.kill()
    site.scale(2, name)
    yield Involved(workloads=[name])
    start_leader()
    site.wait_until_whole(name)


@fault("failed_scheduling/insufficient_resources", "workloads", has_remedy=True)
def raised_request(site):
    pool, _ = site.add_pool("snug", 1, 2)
    name, neighbour = _two_teams(site, pool, 2, "500m")
    # The times of managed fields are in whole seconds.
    time.sleep(2)
    site.cluster.kubectl("set", "resources", f"deployment/{name}", "--requests=cpu=1800m", f"--namespace={NAMESPACE}")
    yield Involved(
        workloads=[name], facts={"changes": ["from 0.5 to 1.8", '"by": "kubectl-set"'], "impact": ["rollout"]}
    )
    site.remove(name, neighbour)


@fault("pool_blocked/full", "room")
def full_pool(site):
    """The GPU pool beside it has room, and is not for these teams."""
    taint = {"key": _GPU, "value": "present", "effect": "NoSchedule"}
    gpu_pool, _ = site.add_pool("gpu", cpu="16", taints=[taint], extended={_GPU: "4"})
    pool, _ = site.add_pool("crowded", 1, 2)
    involved = _shared_by(site, pool, _two_teams(site, pool, 2), scope=[pool], needed=['"nodes": 1'])
    involved.out_of_bounds = [gpu_pool, _GPU]
    site.scale(3, *involved.workloads)
    yield involved
    site.add_node(pool)
    _wait_until_whole(site, involved)


@fault("pool_blocked/full", "room")
def daemon_set_takes_the_room(site):
    pool, _ = site.add_pool("watched", 1, 2, cpu="4")
    workloads = _two_teams(site, pool, 2)
    agent = site.deploy("scanner", pool, cpu="1500m", kind="DaemonSet", team=PLATFORM)
    site.restart(*workloads)
    yield _shared_by(site, pool, workloads, scope=[pool], changes=[agent])
    site.remove(agent)
    site.wait_until_whole(*workloads)


@fault("pool_blocked/pod_limit", "room")
def pod_limit(site):
    pool, _ = site.add_pool("dense", 1, 2, pods=4)
    workloads = _two_teams(site, pool, 4, "100m")
    site.scale(5, *workloads)
    yield _shared_by(site, pool, workloads, scope=[pool])
    site.add_node(pool, pods=4)
    site.wait_until_whole(*workloads)


@fault("pool_blocked/tainted", "changes", has_remedy=True)
def tainted_pool(site):
    pool, _ = site.add_pool("marked", 1, 2, cpu="4")
    workloads = _two_teams(site, pool, 2)
    site.deploy("gallery", pool, 2, "500m", team=MEDIA)
    site.cluster.kubectl("taint", "nodes", f"--selector={POOL}={pool}", "maintenance=true:NoSchedule")
    site.scale(3, *workloads)
    yield _shared_by(site, pool, workloads, scope=[pool], changes=["maintenance", '"by": "kubectl-taint"'])
    _clear_taints(site, pool)
    site.wait_until_whole(*workloads)


@fault("pool_blocked/relabelled", "changes", has_remedy=True)
def relabelled_pool(site):
    key, value = "example.com/class", site.name("class")
    pool, _ = site.add_pool("renamed", 1, 2, cpu="4", labels={key: value})
    workloads = _two_teams(site, pool, 2, nodeSelector={key: value})
    site.deploy("gallery", pool, 2, "500m", team=MEDIA)
    label = ("label", "nodes", f"--selector={POOL}={pool}", "--overwrite")
    site.cluster.kubectl(*label, f"{key}=standard")
    site.scale(3, *workloads)
    yield _shared_by(site, pool, workloads, changes=[key])
    site.cluster.kubectl(*label, f"{key}={value}")
    site.wait_until_whole(*workloads)


@fault("pool_blocked/devices_lost", "changes")
def dead_device_plugin(site):
    pool, _ = site.add_pool("accelerated", 1, 2, extended={_GPU: "4"})
    container = {"name": "main", "image": "pause", "resources": {"limits": {_GPU: "1"}}}
    workloads = _two_teams(site, pool, 1, containers=[container])

    def offer(count):
        for node in site.nodes(pool):
            site.cluster.patch("v1", "Node", f"{node}/status", {"status": {"allocatable": {_GPU: count}}})

    offer("0")
    site.scale(2, *workloads)
    yield _shared_by(site, pool, workloads, scope=[pool])
    offer("4")
    site.wait_until_whole(*workloads)


@fault("pool_blocked/not_initialized", "claims", delay=120)
def uninitialized_nodes(site):
    taint = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}
    pool, _ = site.add_pool("fresh", 1, 2, taints=[taint])
    involved = _shared_by(site, pool, _two_teams(site, pool, 1, wait=False), scope=[pool])
    involved.out_of_bounds = ["tolerations"]
    yield involved
    _clear_taints(site, pool)
    _wait_until_whole(site, involved)


@fault("scale_up_blocked/max_size", "autoscaler")
def full_group(site):
    pool, _ = site.add_pool("capped")
    workloads = _two_teams(site, pool, 1)
    with site.autoscaler.managing(pool, maximum=1):
        site.scale(2, *workloads)
        for name in workloads:
            site.autoscaler.decline(site.refused_pod(name), "1 max node group size reached")
        yield _shared_by(site, pool, workloads, pools=[pool])
        site.add_node(pool)
        site.wait_until_whole(*workloads)


@fault("scale_up_blocked/not_joining", "autoscaler", delay=180)
def machine_that_never_joins(site):
    pool, _ = site.add_pool("unreachable")
    workloads = _two_teams(site, pool, 1)
    with site.autoscaler.managing(pool):
        site.scale(2, *workloads)
        site.autoscaler.scale_up(pool, *map(site.refused_pod, workloads))
        yield _shared_by(site, pool, workloads, pools=[pool])
        site.add_node(pool)
        site.wait_until_whole(*workloads)


@fault("scale_up_blocked/autoscaler_down", ALONE)
def dead_autoscaler(site):
    pool, _ = site.add_pool("elastic")
    workloads = _two_teams(site, pool, 1)
    with site.autoscaler.managing(pool):
        with site.autoscaler.dead():
            site.scale(2, *workloads)
            yield _shared_by(site, pool, workloads)
        site.autoscaler.scale_up(pool, *map(site.refused_pod, workloads))
        site.add_node(pool)
        site.wait_until_whole(*workloads)


@fault("failed_scheduling/node_selector", ALONE)
def misspelt_selector_beside_a_full_group(site):
    full, _ = site.add_pool("capped")
    site.deploy("invoices", full, 2, team=BILLING)
    meant, _ = site.add_pool("frontend")
    with site.autoscaler.managing(full, maximum=1), site.autoscaler.managing(meant):
        name = site.deploy("web", meant.replace("frontend", "fronted"), wait=False)
        reasons = "1 node(s) didn't match Pod's node affinity/selector, 1 max node group size reached"
        site.autoscaler.decline(site.refused_pod(name), reasons)
        yield Involved(workloads=[name], out_of_bounds=[full, "maximum size"])
        site.remove(name)


@fault("queue_blocked/admission_check", "queues", delay=180)
def stuck_admission_check(site):
    name = site.name("training")
    kueue.hold_for_a_check(site.cluster, name, MEDIA)
    yield Involved()
    kueue.admit(site.cluster, name, MEDIA)

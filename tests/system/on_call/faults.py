"""Faults in a real cluster. Each is injected on entry and mended on exit, and yields what it involved."""

from contextlib import contextmanager
from types import SimpleNamespace as Involved

from tests.services.processes import wait_until
from tests.system.on_call.site import NAMESPACE

# By its function: the one alert that each must give.
ROOT_CAUSES = {}


def fault(root_cause):
    def register(inject):
        ROOT_CAUSES[managed := contextmanager(inject)] = root_cause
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
    for name in involved.workloads:
        site.cluster.wait_for_rollout("Deployment", name, NAMESPACE, timeout=240)


@fault("nodes_unavailable/not_ready")
def lost_zone(site):
    involved = _fill_pool(site, "zonal", 3, 2, with_stateful_set=True)
    site.cluster.kubelets.stop(*involved.nodes)
    yield involved
    site.cluster.kubelets.resume(*involved.nodes)
    _wait_until_whole(site, involved)


@fault("nodes_unavailable/drained")
def drain_without_room(site):
    involved = _fill_pool(site, "drained", 2, 1)
    site.drain(*involved.nodes)
    yield involved
    site.cluster.kubectl("uncordon", *involved.nodes)
    _wait_until_whole(site, involved)


@fault("nodes_unavailable/pressure")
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


@fault("nodes_unavailable/removed")
def reclaimed_nodes(site):
    involved = _fill_pool(site, "spot", 2, 2)
    site.cluster.remove_nodes(*involved.nodes)
    yield involved
    site.cluster.create_nodes(*(f"{node}-new" for node in involved.nodes), zone=involved.zone, pool=involved.pool)
    _wait_until_whole(site, involved)


@fault("failed_scheduling/node_selector")
def wrong_selector(site):
    name = site.deploy("audit", "no-such-pool", 3, wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("failed_scheduling/insufficient_resources")
def rollout_without_room(site):
    pool, _ = site.add_pool("tight", 1, 3)
    strategy = {"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}
    name = site.deploy("checkout", pool, 6, spec=strategy)
    site.cluster.kubectl("rollout", "restart", f"deployment/{name}", f"--namespace={NAMESPACE}")
    yield Involved(workloads=[name])
    site.remove(name)


@fault("failed_scheduling/node_selector")
def cron_job_that_never_fits(site):
    name = site.deploy("report", "no-such-pool", kind="CronJob", wait=False)
    deadline = {"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 40}}}}
    site.cluster.patch("batch/v1", "CronJob", name, deadline, NAMESPACE)
    yield Involved(workloads=[name])
    site.cluster.patch("batch/v1", "CronJob", name, {"spec": {"suspend": True}}, NAMESPACE)


@fault("preemption/evicted")
def victims_without_room(site):
    pool, _ = site.add_pool("shared", 1, 2)
    victim = site.deploy("indexer", pool, 4, annotations={"test/stop-seconds": "25"})
    preemptor = site.deploy("gateway", pool, 2, "2", priorityClassName="urgent", wait=False)
    yield Involved(victim=victim, preemptor=preemptor)
    site.remove(preemptor)
    site.cluster.wait_for_rollout("Deployment", victim, NAMESPACE)


@fault("provisioning_failed/no_provisioner")
def absent_provisioner(site):
    pool, _ = site.add_pool("stateful")
    claim, mount = site.claim_volume()
    name = site.deploy("ledger", pool, wait=False, **mount)
    yield Involved(workloads=[name])
    site.provision(claim)
    site.cluster.wait_for_rollout("Deployment", name, NAMESPACE)


@fault("provisioning_failed/missing_template")
def missing_claim_template(site):
    pool, _ = site.add_pool("devices")
    template = site.name("gpu")
    claims = [{"name": "gpu", "resourceClaimTemplateName": template}]
    name = site.deploy("render", pool, wait=False, resourceClaims=claims)
    yield Involved(workloads=[name], template=template)
    site.remove(name)


@fault("pods_not_created/missing_reference")
def missing_priority_class(site):
    name = site.deploy("pricing", "any", priorityClassName="no-such-class", wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("scheduler_stalled/unknown_scheduler")
def unknown_scheduler(site):
    name = site.deploy("train", "any", 2, schedulerName="absent", wait=False)
    yield Involved(workloads=[name])
    site.remove(name)


@fault("scheduler_stalled/backlog")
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


@fault("leader_election/no_leader")
def dead_scheduler(site):
    pool, _ = site.add_pool("idle")
    site.scheduler.kill()
    name = site.deploy("late", pool, 2, wait=False)
    yield Involved(workloads=[name])
    site.start_scheduler()
    site.cluster.wait_for_rollout("Deployment", name, NAMESPACE)


@fault("rbac_denied/missing_permission")
def missing_permission(site):
    role = site.cluster.get("rbac.authorization.k8s.io/v1", "ClusterRole", "system:kube-scheduler")
    site.cluster.revoke("csinodes")
    site.scheduler.stop()
    site.start_scheduler(wait=False)
    yield Involved()
    site.cluster.patch(role["apiVersion"], role["kind"], role["metadata"]["name"], {"rules": role["rules"]})
    wait_until(site.cluster.lease_holder)

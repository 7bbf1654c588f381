"""Nothing that is written in one namespace changes another's alerts, or raises a critical one."""

import random

import pytest

from pipeline.model.records import Listing
from tests.simulation import happenings as life
from tests.simulation import lines, tenant
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.routes import Route, route_of


def namespaces_of(diagnosis):
    named = {workload.partition("/")[0] for workload in diagnosis.facts.get("workloads") or ()}
    return named | ({diagnosis.subject.namespace} if diagnosis.subject.namespace else set())


def is_the_tenants(alert):
    return namespaces_of(alert.diagnosis) == {tenant.NAMESPACE}


def alerts_of(seed, *, forged=0):
    rng, mischief = random.Random(seed), random.Random(-seed)
    cluster = life.eventful(Cluster(logs=seed % 2 == 0), rng, 25, 400)
    life.status(cluster, "CronJob", "nightly")
    for kind in ("Workload", "PersistentVolumeClaim"):
        cluster.send(Listing(source="api", kind=kind, time=cluster.now, keys=[]))
    if seed % 3 == 0:
        cluster.at(200, cluster.kill, cluster.replicas[0])
    # These are not given to `at`, so that they change nothing of what else happens.
    fleet, times = Fleet(cluster, autoscaler_hold=120), [mischief.randrange(250) for _ in range(forged)]
    for step in range(300):
        for _ in range(times.count(step)):
            tenant.forge(cluster, mischief)
        fleet.run(2)
    return fleet.alerts


def outline(alerts):
    return [(each.at, each.resolved_at, each.labels, each.diagnosis.summary, each.diagnosis.fixes) for each in alerts]


def check(seed):
    alerts = alerts_of(seed, forged=150)
    assert outline(each for each in alerts if not is_the_tenants(each)) == outline(alerts_of(seed))
    for alert in filter(is_the_tenants, alerts):
        assert route_of(alert.labels) < Route.PAGERDUTY, alert
        assert "://evil" not in alert.diagnosis.summary
        assert not any(fix.manifest or " --all " in f"{fix.command} " for fix in alert.diagnosis.fixes), alert


@pytest.mark.parametrize("seed", [*range(6), 13, 81])
def test_forged_events_and_leases_change_no_other_namespaces_alerts_and_page_nobody(seed):
    check(seed)


@pytest.mark.parametrize("refusal", [lines.NO_CPU, lines.NO_MATCH, "no nodes available to schedule pods"])
@pytest.mark.parametrize("seed", range(3))
def test_a_tenant_whose_pods_really_wait_neither_ends_nor_lowers_anothers_alert(seed, refusal):
    """Pods that really wait can be part of a shared cause, so that cause may name the tenant too."""
    cluster, mischief = Cluster(), random.Random(seed)
    fleet = Fleet(cluster).run(20)
    life.stuck(cluster, "web", "down")
    for index in range(30):
        cluster.submit(f"own{index}x", 1, refusal, namespace=tenant.NAMESPACE, system_critical=True)
    fleet.run(40)
    for _ in range(100):
        tenant.forge(cluster, mischief)
        (web,) = [each for each in fleet.run(2).found("failed_scheduling") if each.subject.name == "web"]
        assert (web.state, web.alerting, fleet.route_for(web)) == ("firing", True, Route.PAGERDUTY)
    assert "critical" not in {alert.diagnosis.severity for alert in fleet.alerts}

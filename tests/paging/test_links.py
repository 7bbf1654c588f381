"""What explains what. The table is written apart from the declarations, so that a change to either shows."""

import pytest

from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Finding, Scope
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import Workload
from pipeline.paging.links import link_causes

T = 1_800_000_000.0
API = "apiserver_unreachable/refused"
AUTH, RBAC = "auth_failed/unauthorized", "rbac_denied/missing_permission"
CANNOT_START = [
    "scheduler_config/invalid",
    "scheduler_crash/panic",
    "missing_object/not_found",
    AUTH,
    "api_missing/version_skew",
    RBAC,
]
LOST, NO_LEADER, FLAPPING = (f"leader_election/{cause}" for cause in ("lease_lost", "no_leader", "flapping"))
STALLED, REFUSED = "scheduler_stalled/not_scheduling", "failed_scheduling/insufficient_resources"

# An effect; its causes, the preferred first; how long before its cause it may begin, and how long after its end.
LINKS = [
    ("rbac_denied/startup_race", [API], 1, 60),
    ("rbac_denied/undetermined", [API], 1, 60),
    ("scheduler_cache/inconsistent", [API], 1, 120),
    ("scheduler_crash/fatal", [API, AUTH, RBAC], 1, 5),
    ("scheduler_config/not_applied", ["missing_object/not_found"], 5, 5),
    (LOST, [API, AUTH, RBAC], 1, 15),
    (FLAPPING, [API, "scheduler_crash/panic"], 30, 30),
    ("leader_election/slow_acquire", [*CANNOT_START, API], 300, 15),
    (NO_LEADER, [LOST, *CANNOT_START, API, FLAPPING], 30, 5),
    (STALLED, [NO_LEADER, *CANNOT_START, API, LOST], 30, 5),
    ("failed_scheduling/bind_failed", [API, AUTH, RBAC], 15, 15),
    ("telemetry_gap/collector_silent", [API], 60, 5),
]


def finding(name, started=T, ended=None, **fields):
    kind, cause = name.split("/")
    usual = {"severity": "info", "actor": "default-scheduler", "can_explain": True}
    return Finding(kind=kind, cause=cause, subject=Subject(), started=started, ended=ended, **(usual | fields))


def explains(cause, effect):
    return link_causes(CATALOG, {"cause": cause, "effect": effect}).get("effect") == "cause"


@pytest.mark.parametrize(("effect", "causes", "before", "after"), LINKS, ids=[row[0] for row in LINKS])
def test_an_effect_has_these_causes_in_this_order_within_these_times(effect, causes, before, after):
    for first, name in enumerate(causes):
        cause = finding(name, T, T + 100)
        starts = [T - before - 0.5, T - before, T + 100 + after, T + 100 + after + 0.5]
        assert [explains(cause, finding(effect, start)) for start in starts] == [False, True, True, False], name
        rivals = {other: finding(other) for other in causes[first:]}
        assert link_causes(CATALOG, rivals | {"effect": finding(effect)})["effect"] == name


@pytest.mark.parametrize("effect", [RBAC, "scheduler_crash/panic", REFUSED, "telemetry_gap/collector_denied"])
def test_an_outage_of_the_api_server_does_not_explain_everything(effect):
    assert not explains(finding(API), finding(effect))


@pytest.mark.parametrize(
    ("cause", "effect", "is_linked"),
    [
        ("default-scheduler", "volcano", False),
        (None, "volcano", True),
        ("volcano", None, True),
        ("system:serviceaccount:batch:volcano", "volcano", True),
        ("system:serviceaccount:batch:volcano", "default-scheduler", False),
        ("system:serviceaccount:batch:volcano", "descheduler", False),
    ],
)
def test_one_scheduler_is_not_explained_by_the_trouble_of_another(cause, effect, is_linked):
    assert explains(finding(RBAC, actor=cause), finding(STALLED, actor=effect)) == is_linked


def test_only_what_stops_something_and_stands_on_its_own_is_a_cause():
    assert not explains(finding(RBAC, can_explain=False), finding(STALLED))
    assert not explains(finding(LOST, superseded_by="flapping"), finding(NO_LEADER))


def test_a_later_cause_counts_only_if_it_is_serious_and_keeps_the_effect_going():
    stalled = finding(STALLED, T, T + 1000)
    assert explains(finding(RBAC, T + 500, T + 940, severity="critical"), stalled)
    assert not explains(finding(RBAC, T + 500, T + 939, severity="critical"), stalled)
    assert not explains(finding(RBAC, T + 500), stalled)
    assert not explains(finding(RBAC, T + 1001, severity="critical"), stalled)
    assert not explains(finding(API, T + 500, severity="critical"), finding(LOST))


def test_a_cause_that_goes_on_is_preferred_to_the_one_that_came_first():
    found = {"lost": finding(LOST, T, T + 10), "denied": finding(RBAC, T + 5), "effect": finding(NO_LEADER, T + 1)}
    assert link_causes(CATALOG, found)["effect"] == "denied"


def test_with_no_common_timeline_only_what_is_still_open_is_linked():
    assert explains(finding(RBAC), finding(STALLED, UNDATED_NOW))
    assert not explains(finding(RBAC, T, T + 5), finding(STALLED, UNDATED_NOW))
    assert not explains(finding(API), finding(LOST, UNDATED_NOW))


@pytest.mark.parametrize("cause", ["nodes_unavailable/not_ready", "preemption/evicted"])
@pytest.mark.parametrize(
    ("waiting", "is_linked"),
    [
        (Workload("shop", "db", "StatefulSet"), True),
        (Workload("shop", "db", None), True),
        (Workload("shop", "db", "Job"), False),
        (Workload("bank", "db", "StatefulSet"), False),
    ],
)
def test_a_shared_cause_explains_only_the_workloads_in_its_scope(cause, waiting, is_linked):
    scope = Scope(workloads=(Workload("shop", "db", "StatefulSet"),))
    assert explains(finding(cause, scope=scope), finding(REFUSED, scope=Scope(workloads=(waiting,)))) == is_linked

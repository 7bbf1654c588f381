"""Each step of paging, on findings that are written out."""

import pytest

from pipeline.episodes.episode import Episode
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Description, Finding, Scope
from pipeline.model.publication import Decision, Publication
from pipeline.model.workloads import Workload
from pipeline.paging.decide import Case, Circumstances, decide
from pipeline.paging.maintenance import Maintenance

T = 1_800_000_000.0
NOW = T + 100
REFUSED, NODES, DRAINED = "failed_scheduling/taint", "nodes_unavailable/not_ready", "nodes_unavailable/drained"
WEB = Scope(workloads=(Workload("shop", "web"),))


def case(name, severity="warning", last=None, peak=None, ending_since=None, namespace="shop", **fields):
    """`last` is its last published decision."""
    kind, cause = name.split("/")
    fields = {"started": T, "scope": WEB, "can_explain": True} | fields
    finding, episode = (
        Finding(cause, severity, Subject("X", namespace), kind=kind, **fields),
        Episode(started=T, updated=T),
    )
    if last:
        episode.publication = Publication(
            1, finding, Description("", T, []), last, peak or last.severity, T, None, ending_since
        )
    return Case(episode, finding)


def decided(*cases, window=(0.0, 0.0), limit=20):
    given = Circumstances(CATALOG, NOW, Maintenance(*window), limit, lambda since: NOW - since < 60)
    decide({str(index): each for index, each in enumerate(cases)}, given)
    return [each.decision for each in cases]


def outline(*cases, **given):
    return [(each.severity, each.alerting) for each in decided(*cases, **given)]


def test_a_chain_has_one_root_which_is_raised_and_has_the_alert():
    root, middle, effect = decided(
        case(NODES, "info", severity_with_effects="critical", namespace=None),
        case("scale_up_blocked/max_size", "info", namespace="ops"),
        case(REFUSED, impact="degraded", scope=Scope(workloads=(Workload("shop", "web"),)), started=T),
    )
    assert root == Decision("critical", "degraded", "degraded", alerting=True, namespaces=("ops", "shop"))
    assert middle == Decision("info", caused_by="0", root="0", root_kind="nodes_unavailable")
    assert (effect.caused_by, effect.alerting) == ("0", False)


def test_a_lost_lease_keeps_its_severity_and_leaves_the_page_to_the_lack_of_a_leader():
    chain = [case("leader_election/lease_lost"), case("leader_election/no_leader", "critical")]
    chain.append(case("scheduler_stalled/not_scheduling", "critical"))
    assert outline(*chain) == [("warning", False), ("critical", True), ("critical", False)]
    assert [(each.caused_by, each.root, each.namespaces) for each in decided(*chain)] == [
        (None, None, ()),
        ("0", "0", ()),
        ("1", "0", ()),
    ]


@pytest.mark.parametrize(("impact", "alerts"), [(None, [True, False]), ("down", [True, True])])
def test_a_cause_that_cannot_be_raised_holds_back_only_what_is_no_worse(impact, alerts):
    cases = case("leader_election/lease_lost"), case("scheduler_stalled/backlog", impact=impact)
    assert [each.alerting for each in decided(*cases)] == alerts


def test_a_consequence_within_its_hold_or_over_raises_nothing():
    assert outline(case(NODES, "info"), case(REFUSED, "info"), case(REFUSED, ended=T + 50))[0] == ("info", False)


@pytest.mark.parametrize(
    ("own", "last", "expected"),
    [
        ("info", None, [("info", False), ("info", False)]),
        ("warning", None, [("warning", True), ("warning", False)]),
        ("info", Decision("warning"), [("warning", True), ("warning", False)]),
    ],
)
def test_a_cause_within_its_hold_excuses_only_what_has_never_needed_anyone(own, last, expected):
    cause = case("provisioning_failed/no_provisioner", own, excuses_consequences=True)
    assert outline(cause, case("failed_scheduling/volume_unbound", last=last)) == expected


@pytest.mark.parametrize(
    ("last", "ending_since", "lingers"),
    [
        (Decision("warning"), NOW - 10, True),
        (Decision("warning"), NOW - 70, False),
        (Decision("warning"), None, False),
        (Decision("info"), NOW - 10, False),
        (Decision("info", is_muted=True), NOW - 10, True),
        (None, None, False),
    ],
)
def test_a_cause_that_has_ended_lingers_briefly_if_it_mattered(last, ending_since, lingers):
    cause = case(NODES, "info", last, ending_since=ending_since, ended=T + 90)
    assert [each.alerting for each in decided(cause, case(REFUSED))] == [lingers, not lingers]


def test_a_cause_does_not_linger_for_a_consequence_that_has_ended():
    cause = case(NODES, "info", Decision("warning"), ending_since=NOW - 10, ended=T + 90)
    assert outline(cause, case(REFUSED, ended=T + 80)) == [("warning", False), ("warning", False)]


@pytest.mark.parametrize(
    ("window", "ended", "muted"),
    [
        ((T, NOW + 1), None, True),
        ((T, NOW), None, False),
        ((NOW, NOW + 1), None, True),
        ((T + 60, NOW + 1), T + 50, False),
    ],
)
def test_a_window_mutes_what_maintenance_causes_with_its_consequences(window, ended, muted):
    found = decided(case(DRAINED, ended=ended), case(REFUSED, ended=ended), case(REFUSED, scope=Scope()), window=window)
    assert [(each.is_muted, each.severity) for each in found] == [(muted, "info" if muted else "warning")] * 2 + [
        (False, "warning")
    ]


@pytest.mark.parametrize(("ended", "muted"), [(None, False), (T + 60, True)])
def test_a_consequence_that_outlasts_its_muted_cause_is_not_muted(ended, muted):
    assert decided(case(DRAINED, ended=T + 50), case(REFUSED, ended=ended), window=(T, NOW + 1))[1].is_muted == muted


def test_what_is_muted_raises_no_cause():
    cases = case("scheduler_crash/panic"), case("leader_election/no_leader", "critical")
    assert outline(*cases, window=(T, NOW + 1)) == [("warning", True), ("info", False)]


def test_a_marker_that_is_renewed_keeps_the_windows_start_and_one_that_is_removed_ends_it():
    window = Maintenance()
    for until, now, expected in (
        (50, 10, (10, 50)),
        (90, 50, (10, 90)),
        (None, 60, (10, 60)),
        (None, 70, (10, 60)),
        (99, 80, (80, 99)),
    ):
        window.mark(until, now)
        assert (window.since, window.until) == expected


@pytest.mark.parametrize(
    ("fields", "last", "expected"),
    [
        ({"impact": "new"}, Decision("info", "down", "down"), ("warning", "new", "new")),
        ({"impact": "new"}, Decision("warning", "down", "down"), ("warning", "new", "down")),
        ({"severity": "info"}, Decision("warning", "rollout", "rollout"), ("info", None, "rollout")),
        ({"ended": T + 9}, Decision("critical", "new", "down"), ("critical", "down", "down")),
        ({"ended": T + 9}, Decision("warning", "rollout", None), ("warning", "rollout", None)),
    ],
)
def test_an_episode_keeps_the_worst_impact_for_which_it_needed_someone(fields, last, expected):
    (found,) = decided(case(REFUSED, last=last, **fields))
    assert (found.severity, found.impact, found.peak_impact) == expected


def test_an_episode_that_ends_at_info_after_it_alerted_has_the_severity_of_its_whole_wait():
    assert outline(case(REFUSED, last=Decision("info"), peak="warning", ended=T + 9)) == [("warning", False)]


def test_a_cause_that_has_alerted_keeps_its_impact_through_a_milder_consequence():
    cause = case(NODES, "info", Decision("info", None, "down"), peak="warning")
    assert decided(cause, case(REFUSED, impact="new"))[0].peak_impact == "down"


def test_severity_comes_before_impact_and_an_alert_that_never_had_a_place_does_not_wait():
    cases = case(REFUSED, impact="down", scope=Scope()), case(REFUSED, "critical", impact="rollout")
    left_out, kept = decided(*cases, limit=1)
    assert (kept.alerting, left_out.alerting, left_out.is_over_limit, left_out.displaced_until) == (
        True,
        False,
        True,
        0,
    )


def test_a_cause_is_never_lowered_to_its_consequence():
    assert outline(case(NODES, "critical"), case(REFUSED))[0] == ("critical", True)


def test_a_namespaces_worse_alerts_use_its_turns_first():
    noisy = [
        case(REFUSED, impact=impact, namespace="noisy", started=T + index)
        for index, impact in enumerate(("new", "down"))
    ]
    cases = [*noisy, case(REFUSED, impact="new", started=T + 9)]
    assert [each.alerting for each in decided(*cases, limit=2)] == [False, True, True]


def test_of_two_causes_of_one_kind_the_one_that_began_nearer_explains():
    assert decided(case(NODES, started=T - 90), case(NODES, started=T - 5), case(REFUSED))[2].caused_by == "1"


@pytest.mark.parametrize(("namespace", "cause"), [("shop", "0"), ("ml", None)])
def test_a_claim_explains_a_pod_that_is_not_known_only_in_its_own_namespace(namespace, cause):
    claim = case("provisioning_failed/provisioner_error", scope=Scope(namespaces=(namespace,)))
    assert (
        decided(claim, case("failed_scheduling/volume_unbound", scope=Scope(namespaces=("shop",))))[1].caused_by
        == cause
    )

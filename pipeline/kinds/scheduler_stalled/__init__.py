"""The declaration of `scheduler_stalled`, and what it tells the reader."""

from msgspec import UNSET, UnsetType

from pipeline.episodes.members import ImpactFacts
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import API_SERVER, CANNOT_START, Advice, CauseSpec, KindSpec, Link
from pipeline.model.records import UNNAMED_SCHEDULER
from pipeline.model.text import counted
from pipeline.model.times import describe_duration


class StallFacts(ImpactFacts, kw_only=True):
    pod_count: int
    pod_count_is_lower_bound: bool
    pods: list[str]
    # A sample, each as NAMESPACE/NAME.
    workloads: list[str] = []
    # For a backlog: the pods that it answers in a second, and how long the oldest has waited.
    rate: float | UnsetType = UNSET
    wait_seconds: int | UnsetType = UNSET


NOT_SCHEDULING = CauseSpec("not_scheduling", "The scheduler does not answer")
UNKNOWN_SCHEDULER = CauseSpec("unknown_scheduler", "Pods ask for a scheduler that does not run", is_limited=True)
BACKLOG = CauseSpec("backlog", "The scheduler is falling behind")
_WHY_IT_STALLS = ("leader_election/no_leader", *CANNOT_START, API_SERVER, "leader_election")
_LINKS = (Link("scheduler_stalled", _WHY_IT_STALLS, after=5, before=30, sustains=True),)
KIND = KindSpec("scheduler_stalled", (NOT_SCHEDULING, UNKNOWN_SCHEDULER, BACKLOG), StallFacts, links=_LINKS)


def advise(cause: CauseSpec, scheduler: str, facts: StallFacts, workloads: str, *, is_open: bool) -> Advice:
    who = counted(facts.pod_count, "pod") + (f" ({workloads})" if workloads else "")
    summary, fixes = _words(cause, scheduler, facts, who)
    over = f"At the worst, {scheduler} had given no verdict on {who}. That is over."
    return Advice(summary if is_open else over, fixes, facts)


def without_scheduler_name(advice: Advice, scheduler: str, facts: StallFacts, workloads: str) -> Advice:
    """For kubectl's text, in which a pod that asks for another scheduler looks like any other."""
    who = counted(facts.pod_count, "pod") + (f" ({workloads})" if workloads else "")
    others = ", although other pods have had theirs since" if scheduler == UNNAMED_SCHEDULER else ""
    summary = f"No scheduler has given a verdict on {who}{others}: neither a node nor a reason."
    columns = "custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,SCHEDULER:.spec.schedulerName"
    ask = Fix(
        "Read the pods' schedulerName. If it is not default-scheduler, start that scheduler or correct the name.",
        kubectl("get", "pods", all_namespaces=True, field_selector="spec.nodeName=", output=columns),
    )
    fixes = [ask] if others else [*advice.fixes, ask]
    return Advice(f"{summary} The input does not show which scheduler was asked for.", fixes, facts)


def _words(cause: CauseSpec, scheduler: str, facts: StallFacts, who: str) -> tuple[str, list[Fix]]:
    if cause is UNKNOWN_SCHEDULER:
        selector = f"spec.schedulerName={scheduler},spec.nodeName="
        fix = Fix(
            f"Start {scheduler}, or correct schedulerName in the workloads that ask for it.",
            kubectl("get", "pods", all_namespaces=True, field_selector=selector),
        )
        trust = Fix("If it is installed, add its namespace to thresholds.trusted_namespaces, so that its Lease counts.")
        return f"No scheduler named {scheduler} is known to run, so nothing will place {who}.", [fix, trust]
    if facts.rate is UNSET or facts.wait_seconds is UNSET:
        fix = Fix(
            "Check that the scheduler runs and leads, then read the end of its log. Restart it if it hangs.",
            kubectl("get", "leases", all_namespaces=True, field_selector="metadata.namespace!=kube-node-lease"),
        )
        return f"{scheduler} has given no verdict at all on {who}: neither a node nor a reason.", [fix]
    waiting = f"{who} {'has' if facts.pod_count == 1 else 'have'} had no verdict, for up to "
    waiting += describe_duration(facts.wait_seconds)
    plugin = Fix("Find the plugin or extender that holds or slows these pods: at -v=4 the scheduler's log names it.")
    if not facts.rate:
        return f"{scheduler} has answered later pods, but {waiting}.", [plugin]
    throttled = Fix(
        "Raise clientConnection.qps and burst in the scheduler's configuration (the defaults are 50 and 100), "
        "and check that the API server does not throttle it.",
        kubectl("get", raw="/debug/api_priority_and_fairness/dump_priority_levels"),
    )
    return f"{scheduler} works, but answers {facts.rate:g} pods a second: {waiting}.", [throttled, plugin]

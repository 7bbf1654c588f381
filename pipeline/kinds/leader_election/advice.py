"""What to tell the reader about leader election."""

from pipeline.kinds.leader_election import FLAPPING, NO_LEADER, SLOW_ACQUIRE
from pipeline.kinds.leader_election.terms import Term
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Confidence, Fix
from pipeline.model.kinds import Finding
from pipeline.model.observations import Excerpt
from pipeline.model.times import describe_duration, to_datetime


def slow_acquire(lock: str, waited: float, *, acquired: bool) -> str:
    wait = f"{'took' if acquired else 'has tried for'} {describe_duration(waited)} to get"
    return (
        f"A replica {wait} the lease {lock}, and its calls for the lock failed meanwhile. Another holder during that "
        "time cannot be ruled out; the Lease, or the other replicas' logs, would settle it."
    )


def lease_lost(lock: str, term: Term, loss: Excerpt, resumed: float | None) -> str:
    opening = f"The leader{_named(term)} could not renew the lease {lock} in time, and stopped scheduling."
    if resumed is None:
        return f"{opening} No successor has been seen."
    after = f" {describe_duration(max(resumed - loss.time, 0))} later" if to_datetime(resumed) else ""
    return f"{opening} A scheduler was leading again{after}."


def no_leader(lock: str, term: Term, seconds: float | None, ended: float | None, confidence: Confidence) -> str:
    how = "released it" if term.released else "lost it" if term.loss else "stopped renewing it"
    how_long = f" for {describe_duration(seconds)}" if seconds is not None else ""
    doubt = " The Lease would show whether a replica whose log is missing took over." if confidence == "likely" else ""
    leader = f"its leader{_named(term)} {how}"
    if ended:
        return f"No scheduler held the lease {lock}{how_long} after {leader}.{doubt}"
    return f"No scheduler has held the lease {lock}{how_long} since {leader}, so no pod is placed.{doubt}"


def flapping(lock: str, changes: int, seconds: float) -> str:
    return (
        f"The lease {lock} changed hands or was lost {changes} times in {describe_duration(seconds)}. "
        "Scheduling pauses at each change."
    )


def fixes(finding: Finding, lock: str) -> list[Fix]:
    if finding.severity == "info" and finding.ended is not None:
        return [Fix("Nothing needs doing: the lease changed hands within the time that a failover is allowed.")]
    namespace, _, name = lock.partition("/")
    selector = "component=kube-scheduler" if lock == "kube-system/kube-scheduler" else None
    lease = kubectl("get", "lease", name, output="yaml", namespace=namespace)
    show_lease = Fix("See who holds the lease, and when it was last renewed.", lease)
    if finding.cause == NO_LEADER.name:
        restart = "Find out why no replica runs, and start one. On a managed cluster, tell the provider."
        return [Fix(restart, kubectl("get", "pods", selector=selector, output="wide", namespace=namespace)), show_lease]
    if finding.cause == SLOW_ACQUIRE.name:
        return [Fix("Clear the errors on the lock that the evidence shows; the replica retries by itself."), show_lease]
    slow = "Renewals fail when the API server or etcd is slow or away, or the scheduler is starved of CPU. Check those."
    found = [Fix(slow, kubectl("get", raw="/readyz?verbose")), show_lease]
    if finding.cause == FLAPPING.name:
        found.append(Fix("If the control plane is just slow, raise leaderElection's leaseDuration and renewDeadline."))
    return found


def _named(term: Term) -> str:
    """A holder is a host name, an underscore and a random id."""
    name = term.holder.partition("_")[0] if term.holder else None
    return f" on {name}" if name else ""

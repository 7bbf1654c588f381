"""The last word of a report. An all-clear has to be earned, and says what it rests on."""

from collections import Counter
from types import MappingProxyType
from typing import NamedTuple

from pipeline.model.text import counted, listing
from schedwatch.coverage import FEW_PODS, Coverage, Sort
from schedwatch.views import wording
from schedwatch.views.incidents import Incident

_MOST_UNKNOWN = 5
_FETCH_THE_REST = "kubectl get events,pods,nodes,leases --all-namespaces --output=json | schedwatch diagnose -"
_NAMES: dict[Sort, str] = {"log": "the log", "events": "events", "pods": "pods", "lease": "the scheduler's Lease"}


class Unknown(NamedTuple):
    heading: str
    # Each text, and how often it came.
    commonest: list[tuple[str, int]]


class Conclusion(NamedTuple):
    headline: str
    # What was checked and what could not be. Empty where a problem was found.
    basis: str = ""
    # It fetches what could not be checked.
    command: str | None = None
    unknown: tuple[Unknown, ...] = ()
    ends: wording.Ends = MappingProxyType({})


def conclude(incidents: list[Incident], coverage: Coverage, unknown_errors: Counter[str]) -> Conclusion:
    unknown = tuple(
        Unknown(
            f"No detector knew {counted(counts.total(), noun)}. The most frequent:", counts.most_common(_MOST_UNKNOWN)
        )
        for noun, counts in (("error line", unknown_errors), ("Warning event", coverage.unknown_warnings))
        if counts
    )
    if not all(map(wording.is_harmless, incidents)):
        return Conclusion(wording.outcome(incidents), unknown=unknown)
    sorts = coverage.sorts
    unchecked = _unchecked(sorts, coverage.pending_claims)
    if unknown or not sorts:
        no_problem = wording.NO_KNOWN_PROBLEM
    elif _shows_that_it_runs(sorts) and sorts & {"events", "pods"}:
        no_problem = "Nothing is wrong with scheduling."
    else:
        no_problem = "Nothing is wrong in this log." if sorts == {"log"} else wording.NO_KNOWN_PROBLEM
    checked = listing(name for sort, name in _NAMES.items() if sort in sorts)
    checked = checked or ("one pod" if coverage.pods else "")
    basis = f"Checked: {checked}." if checked else "The input has no scheduler log, scheduling event, pod or Lease."
    if 0 < len(coverage.pods) <= FEW_PODS and all(coverage.pods.values()):
        has = "has a node, so its" if len(coverage.pods) == 1 else "have nodes, so their"
        where = "If a pod does not run, its containers' states and its kubelet's events say why."
        basis = f"{listing(coverage.pods)} {has} scheduling is done. {where} {basis}"
    if unchecked:
        basis += f" It cannot show {' or '.join(unchecked)}. To check that too:"
    return Conclusion(wording.outcome(incidents, no_problem), basis, _FETCH_THE_REST if unchecked else None, unknown)


def _shows_that_it_runs(sorts: set[Sort]) -> bool:
    """A managed cluster may hide the Lease. There, a scheduler that had stopped would have left pods waiting."""
    return "lease" in sorts or {"events", "pods"} <= sorts


def _unchecked(sorts: set[Sort], pending_claims: int) -> list[str]:
    unchecked = []
    if pending_claims and "events" not in sorts:
        verb = "are" if pending_claims > 1 else "is"
        unchecked.append(f"why {counted(pending_claims, 'volume claim')} {verb} Pending")
    if not _shows_that_it_runs(sorts):
        unchecked.append("whether the scheduler still runs")
    if "pods" not in sorts:
        unchecked.append("whether pods are waiting")
    if "events" not in sorts:
        unchecked.append("whether pods are refused creation")
    return unchecked

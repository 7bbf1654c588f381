"""Our findings beside the scheduler's own message."""

from collections import Counter

from msgspec import Struct

from pipeline.model.text import printable, shorten
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.attempt import Judged
from pipeline.placement.objects.nodes import CORDON
from pipeline.placement.objects.pods import Waiting

_LONGEST_MESSAGE = 2000


class SchedulerSaid(Struct, frozen=True):
    message: str
    nodes_total: int | None
    cause: str
    reasons: dict[str, int]
    agrees: bool


def compare(waiting: Waiting, judged: list[Judged]) -> SchedulerSaid | None:
    if not waiting.refusal:
        return None
    verdict = parse_verdict(waiting.refusal)
    theirs: Counter[str] = Counter()
    for reason in verdict.reasons:
        # The parser gives a named taint the cause that it stands for, but the scheduler counts every taint alike.
        theirs["taint" if " taint " in reason.text else reason.cause] += reason.nodes
    first = Counter(reason.cause for each in judged for reason in each.reasons)
    # Some releases of 1.25 run every filter on every node.
    every = (cause for each in judged for cause in _of_every_filter(each))
    total = 0 if verdict.cause == "no_nodes" else verdict.nodes_total
    agrees = total == len(judged) and (theirs == first or theirs == Counter(every))
    return SchedulerSaid(
        printable(shorten(waiting.refusal, _LONGEST_MESSAGE)), total, verdict.cause, dict(theirs), agrees
    )


def _of_every_filter(judged: Judged) -> list[str]:
    once = {"taint" if each.rule == "taint" else each.cause for each in judged.blockers if each.rule != "resource"}
    once |= {"taint"} if "cordoned" in once and CORDON in judged.node.taints else set()
    once -= {"pod_anti_affinity"} if "pod_affinity" in once else set()
    return [*once, *(each.cause for each in judged.blockers if each.rule == "resource")]

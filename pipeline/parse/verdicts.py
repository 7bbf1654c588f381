"""A FailedScheduling message as its reasons, and the one that is its cause.

The shape is `0/N nodes are available: COUNT REASON, COUNT REASON. POSTFILTER TEXT` (kube-scheduler,
framework/types.go). The wordings of the reasons are in pipeline/model/refusals/causes.py.
"""

import re
from collections import Counter
from functools import lru_cache

from msgspec import structs

from pipeline.model.observations import Reason, Verdict
from pipeline.model.patterns import lazy_pattern
from pipeline.model.refusals.causes import NO_NODES, OTHER, REFUSAL_CAUSES
from pipeline.model.refusals.reasons import is_control_plane_taint, nodes_by_cause
from pipeline.model.refusals.spec import Filter
from pipeline.model.secrets import mask
from pipeline.model.site_rules import SiteRule
from pipeline.model.text import shorten

_WORDINGS = [
    (lazy_pattern(pattern, re.IGNORECASE), cause.name, filter_)
    for cause in REFUSAL_CAUSES.values()
    for pattern, filter_ in [*cause.other_filters.items(), *((wording, cause.filter) for wording in cause.wordings)]
]

_HISTOGRAM = lazy_pattern(r"(?<!preemption: )(?<!\d)(?:0/(\d{1,7})|all) nodes are (?:un)?available:?\s*")
# Before 1.8: `No nodes are available that match all of the predicates: Insufficient cpu (3), HostName (1).`
_PREDICATES = lazy_pattern(r"that match all of the (?:following )?predicates:+ |fit failure summary on nodes ?: ")
_PREDICATE = lazy_pattern(r"\s*([^,()]{1,200}) \((\d{1,7})\)")
# Before 1.5, the message had a line for each node.
_NODE_FAILURE = lazy_pattern(r"fit failure on node \(\S{1,300}\): ")
# KAI gives no total, and ends each entry with a full stop.
_KAI_OPENING = lazy_pattern(r"[nN]o nodes with enough resources were found:")
_KAI_ENTRY = lazy_pattern(r" (\d{1,7}) (.{1,500}?)(?:\.+(?= |$)|$)")
# The look-behinds skip a device request that is named `preemption`.
_PREEMPTION = lazy_pattern(r"preemption:(?<![\w-]preemption:)(?<!request preemption:)")
_NEXT_ENTRY = lazy_pattern(r", ?(?=\d{1,7} [A-Za-z])")
_ENTRY = lazy_pattern(r"(\d{1,7}) (.+)")
_SENTENCE_END = lazy_pattern(r"\.+(?=[\s\"'`]|$)")
_CUT_MARK = lazy_pattern(r"(?: ?\.\.\.|…)$")
# Nodes that a PreFilter left out, as for a DaemonSet's pod; and 1.21's duplicate of a more exact entry.
_NOT_A_REASON = lazy_pattern(r"didn't satisfy plugin|filtered out by the prefilter")
_GENERAL_AFFINITY = "pod affinity/anti-affinity"
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_LONGEST_MESSAGE = 32_000
_LONGEST_REASON = 1_024
_NAME = r"[a-z0-9][a-z0-9._/-]*+"
# The programs' own words that look like names.
_KEPT = (
    r"node\.(?:alpha\.)?kubernetes\.io/[\w-]++"
    r"|(?:affinity/)?anti-affinity(?= rules)|affinity/selector|non-existent|pods/binding|v1\.Persistent"
    r"|storageclass\.[\w.]++|resourceclaims?(?:\.resource\.k8s\.io)?(?= \")"
    # A plugin's name is in upper camel case, and no object's is.
    r"|\"[A-Z]\w*+\""
)
_URL = r"(?P<url>https?://[^\s\"]*+)"
_NAMES = (
    r"\"(?!https?://|pods/binding)[^\"\s]{1,600}+\"|'[^'\s]{1,600}+'"
    # After the word for its kind, where no quotes set it apart.
    rf"|(?:(?<=device class )|(?<=resource class )|(?<=resource claim )|(?<=request )){_NAME}"
    rf"|(?:(?<=[oO]n node )|(?<=to node )|(?<=to host )|(?<=amespace )|(?<=for pod )){_NAME}"
    # In a taint, a label, a list, or a Go struct.
    rf"|(?<=[{{\[(=<]){_NAME}|(?<=: ){_NAME}(?=\}})|{_NAME}(?= CSI driver)"
    # No word of English has a digit or punctuation inside.
    r"|[a-z]++[0-9./_-]++[a-z0-9][a-z0-9._/-]*+|[a-z]++[0-9]++|[0-9][a-z0-9._/-]*+"
)
_KEPT_OR_NAME = lazy_pattern(rf"(?<![\w./-])(?:(?P<kept>{_KEPT})|{_URL}|{_NAMES})")
_API_PATH = lazy_pattern(r"/apis?/v1/(?:.*(/pods/)[^/]+(/binding))?")


@lru_cache(maxsize=4096)
def parse_verdict(message: str) -> Verdict:
    message = " ".join(mask(message[:_LONGEST_MESSAGE]).split())
    if predicates := _PREDICATES.search(message):
        entries = _PREDICATE.findall(message, predicates.end())
        return _weigh([_reason(int(count), text) for text, count in entries], None, message, partial=False)
    if nodes := _NODE_FAILURE.split(message)[1:]:
        texts = Counter(text.strip() for node in nodes for text in node.split(","))
        return _weigh([_reason(count, text) for text, count in texts.items()], len(nodes), message, partial=False)
    if (kai := _KAI_OPENING.search(message)) and (entries := _KAI_ENTRY.findall(message, kai.end())):
        return _weigh([_reason(int(count), text) for count, text in entries], None, message, partial=False)
    histogram = _HISTOGRAM.search(message)
    if not histogram:
        return Verdict(cause_of(message), shorten(message, _LONGEST_REASON))
    total = int(histogram[1]) if histogram[1] else None
    if total == 0:
        return Verdict(NO_NODES.name, message[:_LONGEST_REASON], 0)
    filters, complete = _filter_part(message[histogram.end() :])
    if not _ENTRY.match(filters):
        # A PreFilter's message is about the pod, so it applies to every node.
        whole = _reason(total or 0, filters or message)
        return Verdict(whole.cause, whole.text, total, (whole,) if total and filters else (), not complete)
    entries = [entry for text in _NEXT_ENTRY.split(_CUT_MARK.sub("", filters)) if (entry := _ENTRY.match(text))]
    reasons = [_reason(int(entry[1]), entry[2].rstrip(",")) for entry in entries]
    if not complete and reasons and (_CUT_MARK.search(filters) or _is_cut_short(reasons[-1])):
        reasons.pop()
    return _weigh(reasons, total, message, partial=not complete)


def cause_of(reason: str) -> str:
    return _recognise(reason[:_LONGEST_REASON])[0]


@lru_cache(maxsize=4096)
def with_site_rules(verdict: Verdict, rules: tuple[SiteRule, ...]) -> Verdict:
    """A rule overrides the built-in wordings, for the reasons that it matches."""

    def cause(text: str, otherwise: str) -> str:
        return next((rule.cause for rule in rules if rule.reason and rule.matches(text)), otherwise)

    reasons = [structs.replace(reason, cause=cause(reason.text, reason.cause)) for reason in verdict.reasons]
    if not reasons:
        return structs.replace(verdict, cause=cause(verdict.detail, verdict.cause))
    closest = closest_to_fitting(reasons)
    return structs.replace(verdict, cause=closest.cause, detail=closest.text, reasons=tuple(reasons))


def closest_to_fitting(reasons: list[Reason]) -> Reason:
    """The latest filter wins; within one filter, the cause with the most nodes."""
    candidates = [reason for reason in reasons if not is_control_plane_taint(reason.text)] or reasons
    totals = nodes_by_cause(candidates)
    return max(candidates, key=lambda reason: (_position(reason), totals[reason.cause], reason.nodes))


def _position(reason: Reason) -> Filter:
    return _recognise(reason.text)[1]


@lru_cache(maxsize=4096)
def _recognise(reason: str) -> tuple[str, Filter]:
    words = without_names(reason)
    found = ((cause, filter_) for wording, cause, filter_ in _WORDINGS if wording.search(words))
    return next(found, (OTHER.name, OTHER.filter))


def _reason(nodes: int, text: str) -> Reason:
    return Reason(cause_of(text), nodes, shorten(text, _LONGEST_REASON))


def _filter_part(text: str) -> tuple[str, bool]:
    """The text before the PostFilter's, and whether its end was seen. A reason may contain full stops of its own."""
    before, *preemption = _PREEMPTION.split(text, maxsplit=1)
    ends = list(_SENTENCE_END.finditer(_CUT_MARK.sub("", before)))
    if ends:
        return before[: ends[-1 if preemption else 0].start()], True
    return before.strip(), bool(preemption)


def _is_cut_short(reason: Reason) -> bool:
    resource = reason.text.removeprefix("Insufficient ")
    is_part_of_a_name = any(name.startswith(resource) and name != resource for name in _STANDARD_RESOURCES)
    return reason.cause == OTHER.name or is_part_of_a_name


def _weigh(reasons: list[Reason], total: int | None, message: str, *, partial: bool) -> Verdict:
    counted = [reason for reason in reasons if not _NOT_A_REASON.search(reason.text)]
    if sum(reason.cause in ("pod_affinity", "pod_anti_affinity") for reason in counted) > 1:
        counted = [reason for reason in counted if _GENERAL_AFFINITY not in reason.text]
    if not counted:
        cause = reasons[0].cause if reasons else OTHER.name
        return Verdict(cause, shorten(message, _LONGEST_REASON), total, (), partial)
    closest, is_pinned = closest_to_fitting(counted), not partial and _is_pinned(reasons, total)
    return Verdict(closest.cause, closest.text, total, tuple(counted), partial, is_pinned)


def _is_pinned(reasons: list[Reason], total: int | None) -> bool:
    """From 1.24 to 1.31 the nodes that a PreFilter left out may not be counted at all."""
    left_out = sum(reason.nodes for reason in reasons if _NOT_A_REASON.search(reason.text))
    if total is None or total == 1:
        return False
    if left_out:
        return left_out == total - 1
    are_of_one_node = all(reason.nodes == 1 for reason in reasons) and len(set(map(_position, reasons))) == 1
    return are_of_one_node and len(reasons) < total


def without_names(reason: str) -> str:
    return _KEPT_OR_NAME.sub(_replacement, reason)


def _replacement(found: re.Match[str]) -> str:
    if not found["url"]:
        return found["kept"] or "_"
    path = _API_PATH.search(found["url"])
    if path is None:
        return "https://_"
    return "https://_/api/v1/pods/_/binding" if path[1] else "https://_/api/v1/_"

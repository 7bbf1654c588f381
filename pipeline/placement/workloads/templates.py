"""Carrying a change of a template over to other pods, and from one revision to the next."""

from msgspec import structs

from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.selectors import PodTerm, Selector

_HASH_LABELS = ("pod-template-hash", "controller-revision-hash")
# No real label's value can have this suffix.
_NEXT = " (next)"


def edited_like(waiting: Waiting, model: Waiting) -> Waiting:
    """The pod with the model's wishes, but its own name and claims. A DaemonSet's pod stays tied to its own node."""
    edited = structs.replace(waiting, wishes=model.wishes)
    if waiting.pod.belongs_to_node:
        edited = edited.with_wishes(node_affinity=waiting.wishes.node_affinity)
    return edited.with_pod(requests=model.pod.requests, ports=model.pod.ports, anti_affinity=model.pod.anti_affinity)


def is_edited(before: Waiting, after: Waiting) -> bool:
    return before.wishes != after.wishes or before.pod.anti_affinity != after.pod.anti_affinity


def in_revision(waiting: Waiting, *, is_next: bool) -> Waiting:
    """A changed template gets a new hash. Through `matchLabelKeys`, that decides which pods its rules count."""
    labels = waiting.pod.labels
    suffix = _NEXT if is_next else ""
    hashes = {key: labels[key].removesuffix(_NEXT) + suffix for key in _HASH_LABELS if key in labels}

    def selector(old: Selector) -> Selector:
        return old and tuple(
            structs.replace(each, values=(hashes[each.key],))
            if each.key in hashes and each.values == (labels[each.key],)
            else each
            for each in old
        )

    def terms(old: tuple[PodTerm, ...]) -> tuple[PodTerm, ...]:
        return tuple(structs.replace(term, selector=selector(term.selector)) for term in old)

    spread = tuple(structs.replace(each, selector=selector(each.selector)) for each in waiting.wishes.spread)
    relabelled = waiting.with_pod(labels=labels | hashes, anti_affinity=terms(waiting.pod.anti_affinity))
    return relabelled.with_wishes(spread=spread, affinity=terms(waiting.wishes.affinity))

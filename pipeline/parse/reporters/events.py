"""Hands an event to the module for the program that reported it."""

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event
from pipeline.parse.reporters import autoscalers, controllers, kubelet, provisioners, queues, scheduler_pods
from pipeline.parse.reporters.reports import stamped

READERS = autoscalers.EVENTS | controllers.EVENTS | provisioners.EVENTS | queues.EVENTS | scheduler_pods.EVENTS
_SCHEDULING_REASON = lazy_pattern(r"[sS]chedul|ScaleUp|Provisioning|Admission|Binding|Placement|Queue|FailedCreate$")
_SCHEDULING_REPORTER = lazy_pattern(r"schedul|autoscaler|karpenter|kueue|volcano|yunikorn")
_REMOVING_NODES = lazy_pattern(r"ScaleDown|Drain|Disrupt|Terminat|Consolidat|Interrupt|Rebalance|Delet")


def may_matter(reason: str, *, is_warning: bool) -> bool:
    """A first look, which spares most events from being read."""
    return is_warning or reason in READERS or kubelet.is_rejection(reason, "")


def read_event(event: Event) -> list[Meaning] | None:
    """None if the event is not known here; an empty list if it is known to mean nothing."""
    found: list[Meaning] | None = None
    if read := READERS.get(event.reason):
        found = read(event)
    elif event.kind in ("Pod", None) and kubelet.is_rejection(event.reason, event.message):
        found = [kubelet.read_rejection(event.ref, event.reason, event.message, event.node)]
    return found and stamped(found, since=event.first_time or None)


def warns_about_scheduling(event: Event) -> bool:
    """Whether the event rules out an all-clear if no detector knows it. A CronJob's schedule is another matter."""
    if not event.is_warning or event.kind == "CronJob" or _REMOVING_NODES.search(event.reason):
        return False
    return bool(_SCHEDULING_REASON.search(event.reason) or _SCHEDULING_REPORTER.search(event.reporter or ""))

"""The sections of kubectl's output: their events, and what they show of objects. Text has ages, so it is undated."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Binding, Condition, KubernetesObject, Role, Rule
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.fields import Json
from pipeline.parse.objects import read_object
from pipeline.parse.reporters import kubelet, scheduler_pods
from pipeline.parse.saved.described_events import events_of
from pipeline.parse.saved.event_rows import ASSIGNED, find_rows
from pipeline.parse.saved.kubectl import storage, workloads
from pipeline.parse.saved.kubectl.fields import Fields
from pipeline.parse.saved.kubectl.nodes import pods_on, read_node
from pipeline.parse.saved.kubectl.pods import read_pod
from pipeline.parse.saved.kubectl.printed import Printed
from pipeline.parse.saved.reading import Prose
from pipeline.parse.saved.sections import Section, sections_of

_RULE_ROW = lazy_pattern(r"(?<!\S)([a-z*][a-z0-9.*/-]{0,300}) +\[\] +\[([^\]\n]{0,2000})\] +\[([a-z* ]{1,300})\]")
_SUBJECT_ROW = lazy_pattern(r"\b(User|Group|ServiceAccount) +(\S+)(?: +([a-z0-9-]+))?")
_CONTAINER_STATE = lazy_pattern(
    r"State:\s+(?:Waiting|Terminated)\s+Reason:\s+(\w+)(?:\s+Message:\s+(.{0,2000}?)(?=\s{1,40}Exit Code:|$))?"
    r"(?:\s+Exit Code:\s+(\d+))?",
    re.MULTILINE,
)
# The scheduler's health ports, container or image, in the events of a pod that the paste does not name.
_OF_THE_SCHEDULER = lazy_pattern(r":1025[19]/(?:healthz|livez|readyz)|ontainer kube-scheduler(?!\S)|/kube-scheduler:v")
_EVENT_FIELD = lazy_pattern(r"(?<!\S)(Kind|Name|Namespace|Component|Last Observed Time): +(\S+)")
_READERS: dict[str, Callable[[Printed, Fields], None]] = {
    "Pod": read_pod,
    "Node": read_node,
    "PersistentVolumeClaim": storage.read_claim,
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "ResourceQuota": workloads.read_quota,
}
_MOST_RULES = 500


def read_sections(prose: Prose) -> list[Section]:
    sections = sections_of(prose.text)
    offsets = [section.offset for section in sections]
    for row in find_rows(prose.text):
        sections[bisect_right(offsets, row.offset) - 1].rows.append(row)
    for section in sections:
        # An annotation or an argument can quote anything.
        if "Events" in section.fields and "Status" in section.fields:
            quoted = " ".join((section.fields["Annotations"] + section.fields["Containers"]).split())
            section.rows = [row for row in section.rows if not (row.is_quotation and row.message[:40] in quoted)]
        if not section.is_pod or not section.name:
            _name_from_rows(section)
        section.kind = _kind_of(section)
    return sections


def _kind_of(section: Section) -> str | None:
    fields = section.fields
    if section.is_pod:
        return "Pod"
    if "API Version" in fields or not section.name:
        return "Event" if "Involved Object" in fields else None
    if "Taints" in fields:
        return "Node"
    if "Reclaim Policy" in fields and "Claim" in fields:
        return "PersistentVolume"
    if "StorageClass" in fields and "Access Modes" in fields and "Pod Template" not in fields:
        return "PersistentVolumeClaim"
    if "IsDefaultClass" in fields:
        return "StorageClass"
    return "ResourceQuota" if re.search(r"Resource +Used +Hard", section.text) else workloads.controller_kind(fields)


def printed_in(section: Section, prose: Prose) -> Iterator[Printed]:
    if section.kind and section.kind != "Event":
        found = Printed(section.kind, prose.source, prose.line_at(section.offset), section.namespace, section.name)
        _READERS.get(found.kind, workloads.read_controller)(found, section.fields)
        yield found
        yield from pods_on(found, section.fields)


def records_in(section: Section, prose: Prose) -> Iterator[KubernetesObject]:
    """All its events, and what it says of a scheduler's pod, a rejected pod or a role."""
    where = prose.where(section.offset, section.namespace, section.name)
    if section.kind == "Event":
        yield from read_object(_event(section), prose.source, where["line"])
        return
    yield from _pod_conditions(section, where) if section.is_pod else _rights(section.text, where)
    yield from events_of(section, prose)


def _event(section: Section) -> Json:
    """kubectl has no describer for events, and prints their fields with spaces in the names."""
    fields = section.fields
    about, origin, series = (dict(_EVENT_FIELD.findall(fields[key])) for key in ("Involved Object", "Source", "Series"))
    return {
        "kind": "Event",
        "involvedObject": {key.lower(): value for key, value in about.items()},
        "message": " ".join(fields["Message"].split()),
        "source": {"component": origin.get("Component")},
        "series": {"lastObservedTime": series.get("Last Observed Time")},
        "eventTime": fields.word("Event Time"),
        "firstTimestamp": fields.word("First Timestamp"),
        "lastTimestamp": fields.word("Last Timestamp"),
    } | {key.lower(): fields.word(key) for key in ("Reason", "Type")}


def _name_from_rows(section: Section) -> None:
    for row in section.rows:
        is_unnamed = row.name is None and section.name is None
        if is_unnamed and row.reporter == "kubelet" and _OF_THE_SCHEDULER.search(row.message):
            pod = scheduler_pods.pod_in_back_off(row.message)
            section.is_pod, section.name = True, pod.name if pod else "kube-scheduler"
        if row.name is None and (assigned := ASSIGNED.match(row.message)):
            section.is_pod, section.name, section.namespace = True, assigned[2], assigned[1] or section.namespace


def _rights(text: str, where: Json) -> Iterator[Role | Binding]:
    if "PolicyRule:" in text:
        yield Role(**where, rules=[_rule(*row) for row in _RULE_ROW.findall(text)[:_MOST_RULES]])
    elif role := re.search(r"Role:\s+Kind:\s+\w+\s+Name:\s+(\S+)\s+Subjects:", text):
        subjects = _SUBJECT_ROW.findall(text[role.end() : role.end() + 20_000])
        users = [f"system:serviceaccount:{ns}:{who}" if kind == "ServiceAccount" else who for kind, who, ns in subjects]
        yield Binding(**where, role=role[1], users=users)


def _pod_conditions(section: Section, where: Json) -> Iterator[Condition]:
    """Why the kubelet rejected the pod, or why a scheduler's own pod does not run."""
    found = Condition(**where, kind="Pod", time=UNDATED_NOW, state="failing")
    reason = section.value("Reason") or ""
    if section.name and section.value("Status") == "Failed" and kubelet.is_rejection(reason, section.text):
        message = re.search(r"Message:[ \t]+(.*)", section.text)
        found.reason, found.message = reason, message[1] if message else ""
        found.node = (section.value("Node") or "").partition("/")[0] or None
        yield found
    elif scheduler := scheduler_pods.scheduler_run_by(found.ref):
        found.scheduler = scheduler
        # A container's current state comes first, and then its last exit, which says why.
        states = _CONTAINER_STATE.findall(section.text)[:2]
        states = [state for state in states if state[0] in scheduler_pods.FAILING_STATES]
        restarts = section.value("Restart Count") or ""
        # A container that is killed for memory again and again is ready most of the time.
        is_killed_often = bool(states) and states[-1][0] == "OOMKilled" and restarts not in ("0", "1", "2")
        if re.search(r"ContainersReady\s+True|Ready:\s+True", section.text) and not is_killed_often:
            found.state = "cleared"
            yield found
        elif states:
            found.reason, found.message = states[-1][0], scheduler_pods.last_words(*states[-1])
            yield found


def _rule(resource: str, names: str, verbs: str) -> Rule:
    """kubectl prints `pods/binding`, `leases.coordination.k8s.io` and `deployments.apps/scale`."""
    qualified, slash, subresource = resource.partition("/")
    plain, _, group = qualified.partition(".")
    return Rule(tuple(verbs.split()), (group,), (plain + slash + subresource,), tuple(names.split()))

"""`kubectl describe` and `kubectl get` output as records. It has ages and no dates, so it is all undated."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pipeline.model.records import Binding, Event, KubernetesObject, Node, Pod, Role, Rule
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.events import RELEVANT_REASONS, RUNNING_REASONS
from pipeline.parse.objects import NO_MESSAGE, SYSTEM_CRITICAL
from pipeline.parse.saved.event_rows import ASSIGNED, Row, find_rows

_NAME = r"[a-z0-9][a-z0-9.:-]{0,252}"
_SECTION_START = re.compile(
    rf"(?<![\w-])(?<!Class )Name:\s+(?P<name>{_NAME})\s+(?=(?:Namespace|Roles|Labels):)"
    rf"(?:Namespace:\s+(?P<namespace>{_NAME}))?"
    r"|\b(?:kubectl|oc)(?P<command>(?: +[^\s|]{1,253}){1,8})|\bEvents:"
)
_DESCRIBED = re.compile(rf"\bdescribe (?P<kind>[a-z]+)[ /](?P<name>{_NAME})(?!\S)")
_NAMESPACE_FLAG = re.compile(rf" (?:-n|--namespace)[ =]({_NAME})")
_NODE_ROW = re.compile(rf"(?<!\S)({_NAME}) +(?:Not)?Ready(,SchedulingDisabled)? +\S+ +\S+ +v1\.\d")
_RULE_ROW = re.compile(r"(?<!\S)([a-z*][a-z0-9.*/-]{0,300}) +\[\] +\[([^\]\n]{0,2000})\] +\[([a-z* ]{1,300})\]")
_SUBJECT_ROW = re.compile(r"\b(User|Group|ServiceAccount) +(\S+)(?: +([a-z0-9-]+))?")
_PAIR = re.compile(r"\s*([\w./-]{1,317})=([\w.-]{0,63})(?!\S)")
_TAINT = re.compile(r"\s*([\w./-]{1,317})(?:=([\w.-]{0,63}))?:(\w*No\w+)")
# Rows of one age keep the order in which they were printed.
_ROW_STEP = 1e-5
_MOST_RULES = 500


@dataclass
class _Section:
    """The output about one object, or of one command."""

    offset: int
    name: str | None = None
    namespace: str | None = None
    is_pod: bool = False
    has_events: bool = False
    text: str = ""
    rows: list[Row] = field(default_factory=list)

    def value(self, key: str) -> str | None:
        found = re.search(rf"(?<![\w-])(?<!Nominated ){key}:\s+(\S+)", self.text)
        return found[1] if found else None

    def listed(self, key: str, item: re.Pattern[str]) -> Iterator[re.Match[str]]:
        start = self.text.find(f"{key}:")
        position = start + len(key) + 1
        while start >= 0 and (found := item.match(self.text, position)):
            yield found
            position = found.end()


def read_described(text: str, source: str, line_at: Callable[[int], int]) -> Iterator[KubernetesObject | None]:
    """None stands for an event that was understood and says nothing about scheduling."""
    sections = _sections(text)
    offsets = [section.offset for section in sections]
    for row in find_rows(text):
        sections[bisect_right(offsets, row.offset) - 1].rows.append(row)
    for section in sections:
        line = line_at(section.offset)
        if not section.is_pod or not section.name:
            _name_from_rows(section)
        yield from _objects(section, source, line)
        for row in section.rows:
            is_relevant = row.reason in RELEVANT_REASONS or row.reason in RUNNING_REASONS
            yield _event(row, section, source, line, line_at(row.offset)) if is_relevant else None


def _sections(text: str) -> list[_Section]:
    sections = [_Section(0)]
    position = 0
    while start := _SECTION_START.search(text, position):
        position = start.start("command") if start["command"] else start.end()
        if start["name"]:
            sections.append(_Section(start.start(), start["name"], start["namespace"]))
        elif start["command"]:
            namespace = _NAMESPACE_FLAG.search(start["command"])
            described = _DESCRIBED.search(_NAMESPACE_FLAG.sub("", start["command"]))
            # An annotation or a message inside a description can mention kubectl too.
            if described or " get " in start["command"] or " events" in start["command"]:
                is_pod = described is not None and described["kind"] in ("po", "pod", "pods")
                name = described["name"] if described else None
                sections.append(_Section(start.start(), name, namespace[1] if namespace else None, is_pod))
        elif sections[-1].has_events:
            sections.append(_Section(start.start(), has_events=True))
        else:
            sections[-1].has_events = True
    for section, end in zip(sections, [*(later.offset for later in sections[1:]), len(text)], strict=True):
        section.text = text[section.offset : end]
        section.is_pod |= "Node-Selectors:" in section.text and "Pod Template:" not in section.text
        section.is_pod |= section.value("Node") is not None and section.value("Status") is not None
    return sections


def _name_from_rows(section: _Section) -> None:
    for row in section.rows:
        if row.name is None and (assigned := ASSIGNED.match(row.message)):
            section.is_pod, section.name, section.namespace = True, assigned[2], assigned[1] or section.namespace


def _event(row: Row, section: _Section, source: str, section_line: int, line: int) -> Event:
    ages = [known.first_age or known.age or 0.0 for known in section.rows[:100]]
    is_placement = row.reason == "Scheduled" or row.reason in RUNNING_REASONS
    # A row with no age is from before the pod was placed, if it was.
    age = row.age if row.age is not None else max(ages)
    time = UNDATED_NOW - age + (0.5 if is_placement else min(line * _ROW_STEP, 0.4))
    name, namespace = row.name, row.namespace or section.namespace
    if name is None and section.is_pod and not row.is_quotation:
        name = section.name
    if is_placement and (assigned := ASSIGNED.match(row.message)):
        namespace = namespace or assigned[1]
    return Event(
        source=source,
        line=line,
        kind=row.kind,
        namespace=namespace,
        name=name,
        stand_in="" if name else f"{source}:{line if row.is_quotation or not _is_table(section) else section_line}",
        reason=row.reason,
        message=row.message,
        reporter=row.reporter,
        first_time=min(time, UNDATED_NOW - (row.first_age or 0.0)) if row.first_age else time,
        time=time,
    )


def _is_table(section: _Section) -> bool:
    """Whether its rows are about one pod: under one heading, or next to each other."""
    rows = [row for row in section.rows[:100] if not row.is_quotation]
    between = section.text[rows[0].offset - section.offset : rows[-1].offset - section.offset] if rows else ""
    return section.has_events or section.is_pod or not re.search(r"\n\s*\n\s*\n|\n\s*\n[A-Za-z]+ [a-z]", between)


def _objects(section: _Section, source: str, line: int) -> Iterator[KubernetesObject]:
    text, name, namespace = section.text, section.name, section.namespace
    if section.is_pod:
        yield _pod(section, source, line)
    elif "PolicyRule:" in text:
        rules = [_rule(*row) for row in _RULE_ROW.findall(text)[:_MOST_RULES]]
        yield Role(source=source, line=line, name=name, namespace=namespace, rules=rules)
    elif role := re.search(r"Role:\s+Kind:\s+\w+\s+Name:\s+(\S+)\s+Subjects:", text):
        subjects = _SUBJECT_ROW.findall(text[role.end() : role.end() + 20_000])
        users = [f"system:serviceaccount:{ns}:{who}" if kind == "ServiceAccount" else who for kind, who, ns in subjects]
        yield Binding(source=source, line=line, name=name, namespace=namespace, role=role[1], users=users)
    elif name and "Roles:" in text and "Taints:" in text:
        taints = [f"{t[1]}={t[2] or ''}:{t[3]}" for t in section.listed("Taints", _TAINT) if t[3] != "PreferNoSchedule"]
        labels = {pair[1]: pair[2] for pair in section.listed("Labels", _PAIR)}
        cordoned = section.value("Unschedulable") == "true"
        yield Node(source=source, line=line, name=name, labels=labels, taints=taints, cordoned=cordoned)
    if "Ready" in text:
        yield from (Node(source=source, name=row[1], cordoned=bool(row[2])) for row in _NODE_ROW.finditer(text))


def _pod(section: _Section, source: str, line: int) -> Pod:
    created = UNDATED_NOW - max((row.first_age or row.age or 0.0 for row in section.rows), default=0.0)
    owner_kind, _, owner_name = (section.value("Controlled By") or "").partition("/")
    pod = Pod(
        source=source,
        line=line,
        namespace=section.namespace,
        name=section.name,
        stand_in="" if section.name else f"{source}:{line}",
        created=created,
        time=created - _ROW_STEP,
        state="refused",
        owner_kind=owner_kind or None,
        owner_name=owner_name or None,
        system_critical=section.value("Priority Class Name") in SYSTEM_CRITICAL,
        node_selector={pair[1]: pair[2] for pair in section.listed("Node-Selectors", _PAIR)},
    )
    has_verdict = any(row.reason == "FailedScheduling" for row in section.rows)
    if "SchedulingGated" in section.text:
        pod.state = "gated"
    elif re.search(r"PodScheduled\s+True", section.text):
        pod.state, pod.time = "bound", UNDATED_NOW + 1
    elif re.search(r"PodScheduled\s+False", section.text):
        pod.message = "" if has_verdict else NO_MESSAGE
    elif section.value("Node") == section.value("Events") == "<none>" and section.value("Status") == "Pending":
        pod.state = "waiting"
    return pod


def _rule(resource: str, names: str, verbs: str) -> Rule:
    """kubectl prints `pods/binding`, `leases.coordination.k8s.io` and `deployments.apps/scale`."""
    qualified, slash, subresource = resource.partition("/")
    plain, _, group = qualified.partition(".")
    return Rule(tuple(verbs.split()), (group,), (plain + slash + subresource,), tuple(names.split()))

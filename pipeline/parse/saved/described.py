"""`kubectl describe` and `kubectl get` output as records. It has ages and no dates, so it is all undated."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Binding, Claim, Condition, Event, KubernetesObject, Node, Pod, Role, Rule
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.events import RUNNING_REASONS, is_relevant
from pipeline.parse.fields import Json
from pipeline.parse.objects import NO_MESSAGE, SYSTEM_CRITICAL
from pipeline.parse.reporters import kubelet, scheduler_pods
from pipeline.parse.saved.described_events import ROW_STEP, events_of
from pipeline.parse.saved.event_rows import ASSIGNED, find_rows
from pipeline.parse.saved.reading import Prose
from pipeline.parse.saved.sections import Section, sections_of

_NAME = r"[a-z0-9][a-z0-9.:-]{0,252}"
_NODE_ROW = lazy_pattern(rf"(?<!\S)({_NAME}) +(?:Not)?Ready(,SchedulingDisabled)? +\S+ +\S+ +v1\.\d")
_RULE_ROW = lazy_pattern(r"(?<!\S)([a-z*][a-z0-9.*/-]{0,300}) +\[\] +\[([^\]\n]{0,2000})\] +\[([a-z* ]{1,300})\]")
_SUBJECT_ROW = lazy_pattern(r"\b(User|Group|ServiceAccount) +(\S+)(?: +([a-z0-9-]+))?")
_PAIR = lazy_pattern(r"\s*([\w./-]{1,317})=([\w.-]{0,63})(?!\S)")
_TAINT = lazy_pattern(r"\s*([\w./-]{1,317})(?:=([\w.-]{0,63}))?:(\w*No\w+)")
_CLAIM_NAME = lazy_pattern(rf"ClaimName:\s+({_NAME})")
_GATE = lazy_pattern(r"\s+([a-z][\w./-]{1,317})(?!\S)")
_CONTAINER_STATE = lazy_pattern(
    r"State:\s+(?:Waiting|Terminated)\s+Reason:\s+(\w+)(?:\s+Message:\s+(.{0,2000}?)(?=\s{1,40}Exit Code:|$))?"
    r"(?:\s+Exit Code:\s+(\d+))?",
    re.MULTILINE,
)
# The scheduler's health ports, container or image, in the events of a pod that the paste does not name.
_OF_THE_SCHEDULER = lazy_pattern(r":1025[19]/(?:healthz|livez|readyz)|ontainer kube-scheduler(?!\S)|/kube-scheduler:v")
_REPLICA_FAILURE = lazy_pattern(r"ReplicaFailure\s{1,40}True\s{1,40}FailedCreate")
_NO_REASON = "pods are refused, and the events of the ReplicaSet say why: kubectl describe replicasets"
_MOST_RULES = 500


def read_described(prose: Prose) -> Iterator[KubernetesObject | None]:
    """None stands for an event that was understood and says nothing about scheduling."""
    text = prose.text
    sections = sections_of(text)
    offsets = [section.offset for section in sections]
    for row in find_rows(text):
        sections[bisect_right(offsets, row.offset) - 1].rows.append(row)
    for section in sections:
        if not section.is_pod or not section.name:
            _name_from_rows(section)
        yield from _objects(section, prose.where(section.offset, section.namespace, section.name))
        for event in events_of(section, prose):
            yield event if is_relevant(event) or event.reason in RUNNING_REASONS else None
    # A Deployment's description says that its pods are refused, and not why.
    if (found := _REPLICA_FAILURE.search(text)) and text.count("FailedCreate") == 1:
        yield Event(
            **prose.where(found.start()),
            kind="Deployment",
            reason="FailedCreate",
            message=_NO_REASON,
            reporter=None,
            is_warning=True,
            first_time=UNDATED_NOW,
            time=UNDATED_NOW,
        )


def _name_from_rows(section: Section) -> None:
    for row in section.rows:
        is_unnamed = row.name is None and section.name is None
        if is_unnamed and row.reporter == "kubelet" and _OF_THE_SCHEDULER.search(row.message):
            pod = scheduler_pods.pod_in_back_off(row.message)
            section.is_pod, section.name = True, pod.name if pod else "kube-scheduler"
        if row.name is None and (assigned := ASSIGNED.match(row.message)):
            section.is_pod, section.name, section.namespace = True, assigned[2], assigned[1] or section.namespace


def _objects(section: Section, where: Json) -> Iterator[KubernetesObject]:
    text, name = section.text, section.name
    is_claim = name and "StorageClass:" in text and "Access Modes:" in text
    if section.is_pod:
        yield _pod(section, where)
        yield from _pod_conditions(section, where)
    elif is_claim and section.value("Status") in ("Pending", "Bound"):
        yield _claim(section, where)
    elif "PolicyRule:" in text:
        yield Role(**where, rules=[_rule(*row) for row in _RULE_ROW.findall(text)[:_MOST_RULES]])
    elif role := re.search(r"Role:\s+Kind:\s+\w+\s+Name:\s+(\S+)\s+Subjects:", text):
        subjects = _SUBJECT_ROW.findall(text[role.end() : role.end() + 20_000])
        users = [f"system:serviceaccount:{ns}:{who}" if kind == "ServiceAccount" else who for kind, who, ns in subjects]
        yield Binding(**where, role=role[1], users=users)
    elif name and "Roles:" in text and "Taints:" in text:
        taints = [f"{t[1]}={t[2] or ''}:{t[3]}" for t in section.listed("Taints", _TAINT) if t[3] != "PreferNoSchedule"]
        labels = {pair[1]: pair[2] for pair in section.listed("Labels", _PAIR)}
        yield Node(**where, labels=labels, taints=taints, cordoned=section.value("Unschedulable") == "true")
    if "Ready" in text:
        yield from (
            Node(source=where["source"], name=row[1], cordoned=bool(row[2])) for row in _NODE_ROW.finditer(text)
        )


def _pod(section: Section, where: Json) -> Pod:
    created = UNDATED_NOW - section.oldest_age
    owner_kind, _, owner_name = (section.value("Controlled By") or "").partition("/")
    pod = Pod(
        **where,
        stand_in="" if section.name else f"{where['source']}:{where['line']}",
        created=created,
        time=created - ROW_STEP,
        state="refused",
        owner_kind=owner_kind or None,
        owner_name=owner_name or None,
        system_critical=section.value("Priority Class Name") in SYSTEM_CRITICAL,
        node_selector={pair[1]: pair[2] for pair in section.listed("Node-Selectors", _PAIR)},
        claims=_CLAIM_NAME.findall(section.text)[:_MOST_RULES],
    )
    has_verdict = any(row.reason == "FailedScheduling" for row in section.rows)
    if "SchedulingGated" in section.text:
        pod.state, pod.gates = "gated", [gate[1] for gate in section.listed("SchedulingGates", _GATE)]
    elif re.search(r"PodScheduled\s+True", section.text):
        pod.state, pod.time = "bound", UNDATED_NOW + 1
    elif re.search(r"PodScheduled\s+False", section.text):
        pod.message = "" if has_verdict else NO_MESSAGE
    elif section.value("Node") == section.value("Events") == "<none>" and section.value("Status") == "Pending":
        pod.state = "waiting"
    return pod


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


def _claim(section: Section, where: Json) -> Claim:
    storage_class = section.value("StorageClass")
    provisioner = re.search(r"storage-provisioner[:=] ?(\S+)", section.text)
    is_pending = section.value("Status") == "Pending"
    return Claim(
        **where,
        time=UNDATED_NOW - section.oldest_age if is_pending else UNDATED_NOW + 1,
        state="pending" if is_pending else "ready",
        # An empty field is followed at once by the next key.
        storage_class=None if not storage_class or storage_class.endswith(":") else storage_class,
        provisioner=provisioner and provisioner[1],
    )


def _rule(resource: str, names: str, verbs: str) -> Rule:
    """kubectl prints `pods/binding`, `leases.coordination.k8s.io` and `deployments.apps/scale`."""
    qualified, slash, subresource = resource.partition("/")
    plain, _, group = qualified.partition(".")
    return Rule(tuple(verbs.split()), (group,), (plain + slash + subresource,), tuple(names.split()))

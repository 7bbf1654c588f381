"""A change as words, with how far it gets and what it risks, and as the commands that carry it out."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from pipeline.model.commands import kubectl
from pipeline.model.text import counted, listing, printable
from pipeline.placement.fixes.change import WorkloadChange
from pipeline.placement.fixes.new_node import describe_new_nodes, labels_to_state, new_domains
from pipeline.placement.fixes.plan import Cost, Plan, Step
from pipeline.placement.fixes.template import Template
from pipeline.placement.fixes.whole_workload import Played
from pipeline.placement.fixes.workload_edit import WorkloadEdit
from pipeline.placement.objects.fields import Labels
from pipeline.placement.objects.quantities import write_quantity
from pipeline.placement.workloads.templates import is_edited

# No command can do these actions.
BY_HAND = frozenset(["add_node", "repair_node", "raise_pod_limit", "provide_volume", "provide_devices"])

_OF_WORKLOAD = ("edit_pod", "edit_strategy")
_OF_NODES = ("uncordon", "untaint_node", "label_node", "repair_node", "raise_pod_limit")


class NewNode(Struct, frozen=True):
    labels: Labels
    # Labels for which it needs a value that no node has yet.
    new_domains: list[str]
    free: dict[str, str]
    count: int = 1


class CheckedFix(Struct, frozen=True, kw_only=True):
    summary: str
    command: str | None = None
    manifest: str | None = None
    # Where the first pod then fits: a node that exists, or one to add.
    node: str | None = None
    new_node: NewNode | None = None
    new_nodes: list[NewNode] = []
    steps: list[Step] = []
    # The fix is enough if it alone gives every replica a node, and lets the rollout finish.
    enough: bool = False
    # How many replicas then have a node and the wanted template, and how many should.
    placed: int | None = None
    wanted: int | None = None
    risk: str | None = None


def write_fix(template: Template, played: Played, doubt: str | None) -> CheckedFix:
    """`doubt` is why no fix can be said to be enough."""
    change, outcome, replicas = played.change, played.outcome, played.change.replicas
    edit = WorkloadEdit(template, change)
    additions = _additions(change)
    steps = [Step("add_node", "", text) for text, _ in additions]
    steps += [Step(step.action, step.target, step.text) for step in change.steps]
    if (pods := edit.recreated) and not any(step.action == "edit_pod" for step in steps):
        text = f"delete the pending {listing(pods)}, so that the {edit.kind} uses its present template"
        steps.append(Step("recreate_pod", f"{replicas.namespace}/{pods[0]}", text))
    first = change.plans[0].node if change.plans and not change.plans[0].node.is_new else None
    what, result = _summarise(steps, edit), describe_outcome(played)
    if first and first.name not in what and not result:
        what += f": it then fits on {first.name}"
    doubts = [*caveats(played), *filter(None, [doubt])]
    if edit.waits_for_next_run:
        doubts.append(f"The Job {replicas.name} stays as it is until it is deleted.")
    risk = "; ".join(risks(played)) or None
    of_cluster = list(_cluster_commands(change))
    # The workload comes last, so that its new pods meet the cluster as it is meant to be. But one that keeps its
    # pending pods comes first: once one of them is placed, it would make the next from the old template.
    commands = [*edit.commands(), *of_cluster] if edit.recreated else [*of_cluster, *edit.commands()]
    is_partial = commands and any(step.action in BY_HAND for step in steps)
    by_hand = "The command does only a part of that." if is_partial else None
    sentences = [f"{what[0].upper()}{what[1:]}.", by_hand, result, *doubts, risk and f"Risk: {risk}."]
    return CheckedFix(
        summary=printable(" ".join(filter(None, sentences))),
        command=printable(" && ".join(commands)) or None,
        manifest=edit.manifest(),
        node=first.name if first else None,
        new_node=additions[0][1] if additions else None,
        new_nodes=[node for _, node in additions],
        steps=steps,
        enough=outcome.is_finished and not doubts,
        placed=outcome.placed,
        wanted=outcome.wanted,
        risk=risk and printable(risk),
    )


def _additions(change: WorkloadChange) -> list[tuple[str, NewNode]]:
    """The nodes to add, with those of one shape counted together."""
    shapes: dict[object, list[Plan]] = defaultdict(list)
    for plan in change.plans:
        if plan.node.is_new:
            labels = tuple((key, value) for key, value in plan.node.labels.items() if value != plan.node.name)
            shapes[labels, tuple(plan.node.allocatable.items())].append(plan)
    described: dict[str, list[Plan]] = defaultdict(list)
    for plans in shapes.values():
        described[describe_new_nodes(plans[0], 1)] += plans
    additions = []
    for plans in described.values():
        first = plans[0]
        free = {name: write_quantity(name, amount) for name, amount in first.waiting.pod.requests.items()}
        node = NewNode(labels_to_state(first), new_domains(first), free, len(plans))
        additions.append((describe_new_nodes(first, node.count), node))
    return additions


def _summarise(steps: list[Step], edit: WorkloadEdit) -> str:
    # The same step on several nodes is said once.
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for step in steps:
        if step.action in _OF_NODES:
            before, _, after = f"{step.text} ".replace(",", " ,").partition(f" {step.target} ")
            alike[before, after].append(step.target)
        elif step.action not in _OF_WORKLOAD:
            alike[step.text, ""] = []
    phrases = [
        f"{before} {listing(nodes, 6)} {after}".replace(" ,", ",").strip() for (before, after), nodes in alike.items()
    ]
    if edits := [step.text for step in steps if step.action in _OF_WORKLOAD]:
        phrases.append(f"{edit.place}, {' and '.join(edits)}")
    return "; ".join(phrases)


def _cluster_commands(change: WorkloadChange) -> Iterator[str]:
    relabelled, untainted, uncordoned = defaultdict(list), defaultdict(list), []
    for name in dict.fromkeys(plan.node.name for plan in change.plans if not plan.node.is_new):
        old, new = change.replicas.cluster.nodes[name], change.cluster.nodes[name]
        changed = [key for key, value in new.labels.items() if old.labels.get(key) != value]
        words = [f"{key}={new.labels[key]}" for key in changed]
        words += [f"{key}-" for key in old.labels if key not in new.labels]
        if words:
            relabelled[tuple(words), any(key in old.labels for key in changed)].append(name)
        for taint in old.taints:
            if any(step.topic == f"{name} {taint}" for step in change.steps):
                untainted[taint].append(name)
        if old.cordoned and not new.cordoned:
            uncordoned.append(name)
    for (labels, overwrite), names in relabelled.items():
        yield kubectl("label", "nodes", *names, *labels, overwrite=overwrite)
    for taint, names in untainted.items():
        yield kubectl("taint", "nodes", *names, f"{taint}-")
    if uncordoned:
        yield kubectl("uncordon", *uncordoned)
    for key in change.targets("delete_pod"):
        namespace, _, name = key.partition("/")
        yield kubectl("delete", "pod", name, namespace=namespace)


def describe_outcome(played: Played) -> str | None:
    """None where there is only the one pod, and it is placed."""
    outcome, replicas = played.outcome, played.change.replicas
    noun = "node" if replicas.kind == "DaemonSet" else "pod" if replicas.kind == "Job" else "replica"
    everything = counted(outcome.wanted, noun)
    newly, waiting = outcome.placed - outcome.placed_before, outcome.wanted - outcome.placed_before
    is_rolling = outcome.replaced or outcome.old_left
    if played.rivals:
        return None
    if outcome.is_finished and is_rolling:
        return f"The rollout then finishes, and replaces {counted(outcome.replaced, 'running pod')}."
    if outcome.is_finished:
        return f"That places all {waiting:,} waiting pods." if waiting > 1 else None
    if outcome.is_cut_short:
        checked = f"places {newly:,}" if newly > 0 else "makes room for one"
        return f"That {checked} of the {waiting:,} pods that need a node; the rest were not checked."
    if is_rolling:
        stops = "can stop at or before" if outcome.depends_on_order else "stops at"
        return f"That is not enough: the rollout {stops} {outcome.placed:,} of {everything}."
    places = "may place only" if outcome.depends_on_order else "places"
    return f"That is not enough: it {places} {newly:,} of the {waiting:,} waiting pods."


def caveats(played: Played) -> Iterator[str]:
    """The reasons why a fix that is enough in the simulation may not be enough in the cluster."""
    change, replicas = played.change, played.change.replicas
    moved = set(change.targets("delete_pod"))
    if moved and any(pod.owner_kind and pod.key in moved for pod in change.cluster.placement.placed):
        yield "A deleted pod's replacement may take its place first."
    if count := played.rivals:
        others = "One other pod waits" if count == 1 else f"At least {count:,} other pods wait"
        yield f"{others} for the same room, and may take it first."
    if Cost.PROVIDE_DEVICES in change.kinds:
        yield "Whether a node has those devices shows only then."
    is_rolling = replicas.old_running or (replicas.running and is_edited(replicas.current, change.template))
    waits_for_unready = replicas.strategy.is_ordered or (is_rolling and replicas.kind in ("StatefulSet", "DaemonSet"))
    if waits_for_unready and (unready := [pod.name for pod in replicas.running if not pod.is_ready]):
        yield f"The {replicas.kind} may also wait for {listing(unready, 3)} to be ready."
    can_roll = replicas.kind in ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
    if is_rolling and can_roll and not replicas.controller:
        yield f"Whether the rollout then finishes was not checked: the {replicas.kind} is not at hand."


def risks(played: Played) -> Iterator[str]:
    change, replicas = played.change, played.change.replicas
    if pods := change.targets("delete_pod"):
        yield f"it stops the running pod{'s' * (len(pods) > 1)} {listing(pods)}, whatever a disruption budget says"
    if nodes := change.targets("uncordon"):
        yield f"it undoes a drain, so ask first why {listing(nodes)} {'is' if len(nodes) == 1 else 'are'} cordoned"
    if change.targets("untaint_node"):
        yield "if the taint was meant, pods return to a node that somebody is clearing"
    if Cost.TOLERATE in change.kinds:
        yield "the taint keeps those nodes for other pods, or for maintenance"
    if Cost.LOWER_REQUEST in change.kinds:
        yield "a pod that uses more than it requests is slowed down or evicted first"
    if Cost.LABEL_POOL_NODE in change.kinds:
        yield "that pool may be meant for other pods, and its next node will lack the label"
    if Cost.CHANGE_LABEL in change.kinds:
        yield "pods that select the label's present value lose that node"
    if Cost.TOLERATE_CONTROL_PLANE in change.kinds:
        yield "the pod then competes with the control plane for its node"
    if Cost.ABANDON_VOLUME in change.kinds:
        yield "the pod starts without its data"
    if change.strategy.max_surge != replicas.strategy.max_surge:
        yield "one node at a time is without the pod during a rollout"
    elif (count := change.strategy.max_unavailable) != replicas.strategy.max_unavailable:
        if count >= replicas.desired:
            yield "no replica serves for a while in each rollout"
        else:
            yield f"only {replicas.desired - count:,} of {replicas.desired:,} replicas serve during a rollout"

"""The controller of a workload that is applied or scaled, as an actor in a play."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

from pipeline.placement.admission import Admission, quota_needs
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.filters.node_choice import is_open_to, unmet_requirements
from pipeline.placement.objects.controllers import Controller
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.quantities import ONE, Amounts
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.play import Play
from pipeline.placement.whatif.pods import Owner, Replacements, TrialPod, with_empty_quotas
from pipeline.placement.whatif.trial import Resize
from pipeline.placement.workloads.controller_rules import DeploymentRules, PlayedPod, StatefulSetRules
from pipeline.placement.workloads.replicas import Replicas, ordinal_of

_REVISION_LABELS = {"Deployment": "pod-template-hash", "StatefulSet": "controller-revision-hash"}
# No real label's value can be this.
_NEXT = "(next)"


class Blueprint:
    """What all plays share: the workload's pods as they are, and the pods that it would make."""

    def __init__(self, cluster: Snapshot, resize: Resize, replacements: Replacements) -> None:
        self.controller = controller = resize.controller
        self.owner = Owner(controller.namespace, controller.kind, controller.name)
        before = cluster.controller(controller.kind, controller.namespace, controller.name)
        self.is_new_template = resize.is_new_template and not controller.strategy.is_paused
        tables = cluster.controllers | {controller.kind: {controller.key: controller}}
        self._cluster, self.comes_first = replace(with_empty_quotas(cluster), controllers=tables), resize.comes_first
        self.replicas = Replicas(self._cluster, self._admitted(controller, None).waiting)
        self._running = next(filter(self.replicas.is_current, self.replicas.running), None)
        self._pending = next((each for each in self.replicas.pending if self.replicas.is_current(each.pod)), None)
        example = self._running or (self._pending and self._pending.pod)
        revision = example.labels.get(_REVISION_LABELS.get(controller.kind, "")) if example else None
        former = self._admitted(before, revision) if before else None
        self._added = _added_to(former.waiting.pod, example) if former and example else {}
        self.former = former
        self.current = self._admitted(controller, _NEXT) if self.is_new_template or not former else former
        self.gaps = [gap for gap in self.current.gaps if "scopes" not in gap.text]
        if controller.queue or self.current.waiting.wishes.gates:
            self.gaps.append(Gap(f"when the queue or the gates of {controller.key} would let its pods in"))
        self._replacements = replacements

    @property
    def desired(self) -> int:
        return 0 if self.controller.is_suspended and not self.controller.queue else self.controller.replicas

    def is_old(self, pod: PodFootprint) -> bool:
        controller = self.controller
        is_kept = controller.kind == "StatefulSet" and self.is_kept_back(ordinal_of(pod))
        is_replacing = controller.strategy.type != "OnDelete" and not controller.strategy.is_paused and not is_kept
        return is_replacing and (self.is_new_template or not self.replicas.is_current(pod))

    def is_kept_back(self, ordinal: int) -> bool:
        return ordinal - self.controller.first_ordinal < self.controller.strategy.partition

    def existing(self, pod: PodFootprint | Waiting) -> TrialPod:
        played = TrialPod(pod.with_pod(node=""), self.owner) if isinstance(pod, Waiting) else self._replacements.of(pod)
        played.placed, played.is_created = pod if isinstance(pod, PodFootprint) else None, True
        limits = (
            {name: amount for name, amount in self.former.needs.items() if "limits." in name} if self.former else {}
        )
        played.stated_needs = quota_needs(played.waiting.pod.requests, {}) | limits
        return played

    def new(self, name: str, *, is_former: bool = False) -> TrialPod:
        admission = self.former if is_former and self.former else self.current
        model, needs = admission.waiting, admission.needs
        if self._added:
            requests = model.pod.requests
            model = model.with_pod(
                requests=requests | {key: requests.get(key, 0) + n for key, n in self._added.items()}
            )
            needs = needs | quota_needs(model.pod.requests, {})
        waiting = self.replicas.another(model, name)
        if claims := [
            each
            for each in self._cluster.claims_of(waiting)
            if f"{each.namespace}/{each.name}" not in self._cluster.storage.claims
        ]:
            needs = needs | {
                "persistentvolumeclaims": len(claims) * ONE,
                "requests.storage": sum(c.size for c in claims),
            }
        refusal = "; ".join(admission.refusals[:3]) or None
        return TrialPod(waiting, self.owner, needs, model.wishes.node_name or None, False, refusal, refusal is not None)

    def _admitted(self, controller: Controller, revision: str | None) -> Admission:
        item = controller.pod(controller.name)
        if revision and (label := _REVISION_LABELS.get(controller.kind)):
            item["metadata"]["labels"] = item["metadata"].get("labels", {}) | {label: revision}
        return Admission(self._cluster, item)


def _added_to(admitted: PodFootprint, real: PodFootprint) -> Amounts:
    """What the pods ask for beyond their template, as with a sidecar from a webhook. New pods will get it too."""
    more = {name: amount - admitted.requests.get(name, 0) for name, amount in real.requests.items()}
    return {name: amount for name, amount in more.items() if amount > 0}


@dataclass(eq=False)
class _Replica:
    pod: TrialPod
    number: int
    is_old: bool
    revision: int = 0

    def as_played(self) -> PlayedPod:
        placed = self.pod.placed
        waiting = None if placed else self.pod.waiting
        return PlayedPod(self.number, waiting, placed, self.is_old, self.revision, placed is None or placed.is_ready)


class ReplicaKeeper:
    """Any workload but a DaemonSet."""

    def __init__(
        self, blueprint: Blueprint, play: Play, desired: int, is_away: Callable[[str], bool], *, is_greedy: bool
    ) -> None:
        """The pods of one that `is_greedy` push only placeholders aside."""
        self._is_greedy = is_greedy
        self._blueprint, self.desired, self._is_away = blueprint, desired, is_away
        controller, replicas = blueprint.controller, blueprint.replicas
        self._is_stateful, self._names = controller.kind == "StatefulSet", count()
        self._rules: DeploymentRules | StatefulSetRules = DeploymentRules(desired, controller.strategy)
        if self._is_stateful:
            stranded = {ordinal_of(pod) for pod in replicas.terminating if is_away(pod.node)}
            self._rules = StatefulSetRules(desired, controller.strategy, controller.first_ordinal, stranded)
        self._replicas = []
        present: list[PodFootprint | Waiting] = [*replicas.running, *replicas.pending]
        for index, found in enumerate(present):
            pod = found.pod if isinstance(found, Waiting) else found
            number, revision = (
                ordinal_of(pod) if self._is_stateful else index,
                replicas.revisions.get(pod.owner_name, 0),
            )
            self._replicas.append(_Replica(blueprint.existing(found), number, blueprint.is_old(pod), revision))
        play.adopt(self, blueprint.owner, (each.pod for each in self._replicas if each.pod.placed))
        for each in self._replicas:
            if not each.pod.placed:
                play.submit(each.pod)
        self._scale(play)

    @property
    def placed(self) -> int:
        """Of the template that is wanted."""
        pods = (each.pod.placed for each in self._replicas if not (each.is_old or each.pod.is_deleted))
        return sum(pod is not None and not self._is_away(pod.node) for pod in pods)

    def act(self, play: Play) -> bool:
        self._replicas = [each for each in self._replicas if not each.pod.is_deleted]
        played, has_acted = {each.number: each.as_played() for each in self._replicas}, False
        by_number = {each.number: each.pod for each in self._replicas}
        is_rolling = not self._is_stateful and self._blueprint.controller.strategy.type == "RollingUpdate"
        while candidates := self._rules.may_delete(list(played.values())):
            number = played.pop(candidates[play.order.choose(len(candidates))].number).number
            play.delete(by_number[number], at_once=not is_rolling)
            has_acted = True
        self._replicas = [each for each in self._replicas if not each.pod.is_deleted]
        for number in self._rules.to_create(list(played.values())):
            self._create(play, number, is_former=self._is_stateful and self._blueprint.is_kept_back(number))
            has_acted = True
        return has_acted

    def finish(self, play: Play) -> None:
        """Its pods have done their work, and give their room back."""
        if self.placed == self.desired:
            for each in self._replicas:
                play.delete(each.pod, at_once=True)
            self._replicas, self.desired = [], 0
        play.actors.remove(self)

    def _create(self, play: Play, number: int, *, is_former: bool, is_old: bool = False) -> None:
        name = self._blueprint.owner.name
        name = f"{name}-{number}" if self._is_stateful else f"{name} (new {next(self._names)})"
        pod = self._blueprint.new(name, is_former=is_former)
        pod.waiting = (
            pod.waiting.with_pod(priority=min(pod.waiting.pod.priority, 0)) if self._is_greedy else pod.waiting
        )
        play.submit(pod)
        self._replicas.append(
            _Replica(pod, number, is_old, max(self._blueprint.replicas.revisions.values(), default=0))
        )

    def _scale(self, play: Play) -> None:
        """A Deployment takes its new size with the pods that it has, before it replaces any."""
        blueprint, replicas = self._blueprint, self._replicas
        if self._is_stateful:
            first = blueprint.controller.first_ordinal
            surplus = [each for each in replicas if not first <= each.number < first + self.desired]
        else:
            is_under_way = len({blueprint.replicas.is_current(each.pod.waiting.pod) for each in replicas}) > 1
            most = self.desired + blueprint.controller.strategy.max_surge * is_under_way
            surplus = sorted(play.order.shuffled(replicas), key=lambda each: each.pod.placed is None)[most:]
            is_replacing = replicas and all(each.is_old for each in replicas) and blueprint.is_new_template
            for number in range(len(replicas), self.desired if is_replacing else 0):
                self._create(play, number, is_former=True, is_old=True)
        for each in surplus:
            play.delete(each.pod)


class DaemonKeeper:
    def __init__(self, blueprint: Blueprint, play: Play, is_away: Callable[[str], bool]) -> None:
        self._blueprint, replicas, wishes = blueprint, blueprint.replicas, blueprint.current.waiting.wishes
        nodes = play.cluster.nodes.items()
        self._nodes = [name for name, node in nodes if is_open_to(wishes, node) and not is_away(name)]
        self.desired, wanted = len(self._nodes), set(self._nodes)
        self._new: dict[str, TrialPod] = {}
        self._old: dict[str, TrialPod] = {}
        running = [blueprint.existing(pod) for pod in replicas.running if not is_away(pod.node)]
        play.adopt(self, blueprint.owner, running)
        play.new_daemons[blueprint.owner] = blueprint.current.waiting
        for pod in running:
            if pod.placed and pod.placed.node in wanted:
                (self._old if blueprint.is_old(pod.placed) else self._new)[pod.placed.node] = pod
            elif pod.placed and (node := play.cluster.nodes.get(pod.placed.node)) and unmet_requirements(wishes, node):
                play.delete(pod)
        for waiting in replicas.pending:
            play.delete(blueprint.existing(waiting))

    @property
    def placed(self) -> int:
        return sum(pod.placed is not None and not pod.is_deleted for pod in self._new.values())

    def act(self, play: Play) -> bool:
        """With a surge, the new pod must fit beside the old one."""
        has_acted, has_surge = False, self._blueprint.controller.strategy.max_surge > 0
        for node in self._nodes:
            new = self._new.get(node)
            if node in self._old and (not has_surge or (new and new.placed)):
                if not (old := self._old.pop(node)).is_deleted:
                    play.delete(old, at_once=True)
                has_acted = True
            if new is None or new.is_deleted:
                new = self._new[node] = self._blueprint.new(f"{self._blueprint.owner.name} (on {node})")
                new.only_on, has_acted = node, True
                play.submit(new)
        return has_acted

"""The trials that a person's words ask for."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from pipeline.model.text import listing
from pipeline.model.trust import WELL_KNOWN_NAMESPACES
from pipeline.placement.choice import Choice, NoSuchPod
from pipeline.placement.inventory import Inventory
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.manifests import Manifests
from pipeline.placement.whatif.trial import BadTrial, Resize, Trial

_SCALE = re.compile(r"((?:[^/=]+/){1,2}[^/=]+)=([0-9]{1,9})")
_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_MOST_TRIALS = 1_000


@dataclass(frozen=True, kw_only=True)
class Question:
    # The names of the files that `manifests` came from.
    applied: Sequence[str] = ()
    scales: Sequence[str] = ()
    drains: Sequence[str] = ()
    losses: Sequence[str] = ()
    lose_each: str | None = None

    def __post_init__(self) -> None:
        """Raises BadTrial, before any cluster is read."""
        if not (self.applied or self.scales or self.drains or self.losses or self.lose_each):
            raise BadTrial("say what to try: --apply, --scale, --drain, --lose or --lose-each")
        if wrong := next((words for words in self.scales if not _SCALE.fullmatch(words)), None):
            raise BadTrial(f"--scale takes NAMESPACE/KIND/NAME=REPLICAS, as in shop/deploy/web=20, got {wrong!r}")

    def trials(
        self,
        inventory: Inventory,
        manifests: Manifests,
        namespace: str | None,
        trusted: Collection[str] = WELL_KNOWN_NAMESPACES,
    ) -> tuple[Snapshot, list[Trial]]:
        """With the cluster that they start from, which has what the manifests hold besides workloads."""
        resizes = {(each.controller.kind, each.controller.key): each for each in manifests.apply(inventory)}
        cluster = inventory.snapshot()
        for words in self.scales:
            scaled = _scaled(words, cluster, list(resizes.values()), namespace)
            resizes[scaled.controller.kind, scaled.controller.key] = scaled
        doubts = tuple(manifests.doubts)
        trial = Trial("", tuple(resizes.values()), tuple(self.drains), tuple(self.losses), doubts, trusted)
        losses = [(*self.losses, each) for each in self._each(cluster)] if self.lose_each else [trial.losses]
        return cluster, [replace(trial, losses=each, title=", ".join(self._title(each))) for each in losses]

    def _each(self, cluster: Snapshot) -> list[str]:
        values = sorted(
            {value for node in cluster.nodes.values() if (value := node.labels.get(self.lose_each or "")) is not None}
        )
        if not values:
            raise BadTrial(f"no node has the label {self.lose_each}")
        if len(values) > _MOST_TRIALS:
            raise BadTrial(f"{self.lose_each} has {len(values):,} values, and the limit is {_MOST_TRIALS:,}")
        return [f"{self.lose_each}={value}" for value in values]

    def _title(self, losses: Sequence[str]) -> Iterator[str]:
        for verb, objects in {
            "apply": self.applied,
            "scale": self.scales,
            "drain": self.drains,
            "lose": losses,
        }.items():
            yield from (f"{verb} {each}" for each in objects)


def _scaled(words: str, cluster: Snapshot, applied: list[Resize], namespace: str | None) -> Resize:
    target, _, replicas = words.rpartition("=")
    try:
        choice = Choice(target, namespace)
    except NoSuchPod as error:
        raise BadTrial(str(error)) from error
    if (kind := choice.controller_kind) not in _SCALABLE or kind is None:
        raise BadTrial(
            f"{target} cannot be scaled: name a Deployment, StatefulSet or ReplicaSet, as in shop/deploy/web"
        )
    known = {key: Resize(each) for key, each in cluster.controllers[kind].items() if each.template}
    known |= {each.controller.key: each for each in applied if each.controller.kind == kind}
    named = [each for each in known.values() if choice.may_mean(each.controller.name)]
    found = [each for each in named if choice.namespace in (None, each.controller.namespace)]
    if len(found) == 1:
        return structs.replace(
            found[0], controller=structs.replace(found[0].controller, replicas=int(replicas)), is_scaled=True
        )
    if named:
        raise BadTrial(
            f"{target} is in {listing(sorted(each.controller.namespace for each in named))}: choose one with -n"
        )
    raise BadTrial(f"there is no {kind} {target.rpartition('/')[2]}" + " in the input" * (not cluster.is_whole))

"""What a detector is: it records signs in episodes, and judges each episode from all that is recorded.

A late record needs no special path: it changes the facts, and the next finding differs.
"""

from collections.abc import Iterable, Set
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, get_type_hints

from msgspec import Struct, structs, to_builtins

from pipeline.episodes.episode import Episode, Step
from pipeline.episodes.evidence import EvidenceSample
from pipeline.episodes.store import EpisodeStore, EpisodeT
from pipeline.model.commands import fixes_in_context
from pipeline.model.ids import episode_key
from pipeline.model.kinds import Advice, Description, Finding, KindSpec
from pipeline.model.observations import Excerpt, PodPlaced
from pipeline.model.policy import Policy
from pipeline.model.text import without_links
from pipeline.model.times import later_of
from pipeline.state.cluster import ClusterState


class DetectorState(Struct, Generic[EpisodeT], omit_defaults=True):
    """All that is stored of a detector. One that remembers more than its episodes has a subclass."""

    episodes: dict[str, EpisodeT] = {}


class Detector(Generic[EpisodeT]):
    kind: ClassVar[KindSpec[Any]]
    # Its state is stored under its kind's name, and this suffix if the kind has several detectors.
    suffix: ClassVar[str] = ""
    # It is handed every observation of these types, before the cluster's state is. The first of them creates it.
    reads: ClassVar[tuple[type, ...]] = ()
    # These types only bear on what it has recorded, so a cluster on which it has read nothing is spared them.
    follows: ClassVar[tuple[type, ...]] = ()
    # How many open episodes it keeps of each urgency, and how many ended ones.
    bound: ClassVar[int] = 500
    # Its findings rest on the cluster's whole state, so all are reviewed while one is open, and after any log.
    rests_on_cluster: ClassVar[bool] = True
    # Each subclass annotates this with the type that it stores.
    state: DetectorState[EpisodeT]

    def __init__(self, state: Any, cluster: ClusterState, policy: Policy) -> None:
        self.state, self.cluster, self.policy = state, cluster, policy
        self.store: EpisodeStore[EpisodeT] = EpisodeStore(self.state.episodes, self.bound, self._note_full)
        self.prepare()

    def prepare(self) -> None:
        """Work out what it needs besides its stored state."""

    @classmethod
    def stored_name(cls) -> str:
        return cls.kind.name + cls.suffix

    @classmethod
    @cache
    def state_type(cls) -> Any:
        return get_type_hints(cls)["state"]

    def observe(self, observation: Any, excerpt: Excerpt) -> None:
        """Record what was seen, and touch the episodes that it concerns."""

    def finish(self) -> None:
        """Saved input has ended."""

    def advance(self) -> None:
        """Record what the passing of time has changed. It is called before each review."""

    def judge(self, episode: EpisodeT) -> Finding | None:
        """It may end the episode. None if there is nothing to report: what was published then ends as it stands."""
        raise NotImplementedError

    def advise(self, episode: EpisodeT, finding: Finding) -> Advice:
        raise NotImplementedError

    def labels(self, episode: EpisodeT) -> dict[str, str]:
        """Those that are passed through from a namespace or a workload."""
        return {}

    def awaited_pods(self) -> Set[str] | None:
        """The keys of the pods whose placement in a log matters to it, or None for all pods.

        A busy log is nearly all placements, so a detector that reads them should say which it needs.
        """
        return None if PodPlaced in self.reads + self.follows else frozenset()

    def waiting_pods(self) -> dict[str, float]:
        """When it first saw each pod that it takes to be waiting. One that a saved list of pods lacks is gone."""
        return {}

    def forget(self, episode: EpisodeT) -> None:
        """Drop an episode that ended too long ago to change."""
        self.store.forget(episode)

    def forget_before(self, time: float) -> None:
        """Drop older facts that belong to no episode."""

    def is_idle(self) -> bool:
        """Whether it can be dropped until it next reads something, which it cannot while it has a hold to watch."""
        return bool(self.state == self.state_type()())

    def sources_in_use(self) -> Iterable[str]:
        """The logs whose replicas its episodes still need."""
        return ()

    def end(self, episode: EpisodeT, step: Step, time: float | None = None, successor: str | None = None) -> None:
        episode.take(step, time, successor)
        self.store.note_ended(episode)

    def conclude(self, episode: EpisodeT) -> tuple[Finding | None, Description | None]:
        """Its finding, and its last description if no new one can be made."""
        finding, last, description = self.judge(episode), episode.publication, None
        if finding is None:
            if last is None:
                return None, None
            if episode.is_open:
                self.end(episode, "expire", later_of(episode.updated, self.cluster.clock))
            finding, description = structs.replace(last.finding), last.description
        finding.kind, finding.started = finding.kind or self.kind.name, episode.started
        finding.ended, finding.resolution = episode.ended, episode.resolution
        successor = self.store.episodes.get(episode.superseded_by or "")
        finding.superseded_by = successor.minted_as if successor else episode.superseded_by
        return finding, description

    def describe(self, episode: EpisodeT, finding: Finding) -> Description:
        self.kind.cause(finding.cause)
        summary, fixes, facts = self.advise(episode, finding)
        # The operator wrote the words of a site rule, and any link in them.
        if not self.policy.rule(finding.cause):
            summary = without_links(summary)
            fixes = [structs.replace(fix, summary=without_links(fix.summary)) for fix in fixes]
            fixes = fixes_in_context(fixes, self.cluster.context)
        all_facts = to_builtins(facts) | {"problem": self.kind.problem(finding, facts)}
        labels = self.cluster.labels | self.labels(episode)
        return Description(
            summary, episode.updated, episode.evidence.excerpts, fixes, all_facts, labels, dict(episode.waits)
        )

    def _note_full(self, what: str) -> None:
        self.cluster.bounds_reached[f"{what} of {self.kind.name}"] = None


class Inference(NamedTuple):
    key: str
    finding: Finding
    advice: Advice
    evidence: list[Excerpt]
    updated: float


class InferringDetector(Detector[Episode]):
    """For episodes that follow from other facts, such as a lock's history. One that no longer follows has ended."""

    rests_on_cluster: ClassVar[bool] = False

    def prepare(self) -> None:
        self._inferences: dict[str, Inference] = {}

    def inferences(self) -> Iterable[Inference]:
        """Each finding has its own times."""
        raise NotImplementedError

    def key_for(self, name: str, time: float) -> str:
        """That of the open episode of this name, or a new one."""
        keys = (each.key for each in self.store.open_episodes() if each.key.rpartition("@")[0] == name)
        return next(keys, None) or episode_key(name, time)

    def advance(self) -> None:
        before, self._inferences = self._inferences, {each.key: each for each in self.inferences()}
        if not self._inferences and not self.store.is_any_open:
            return
        for key, found in self._inferences.items():
            finding = found.finding
            if found != before.get(key) and (episode := self.store.add(Episode(key=key, started=0.0, updated=0.0))):
                episode.started, episode.updated = finding.started, found.updated
                episode.evidence = EvidenceSample(found.evidence)
                step: Step = "supersede" if finding.superseded_by else "open" if finding.ended is None else "recover"
                episode.take(step, finding.ended, finding.superseded_by)
        for episode in self.store.open_episodes():
            if episode.key not in self._inferences:
                self.end(episode, "recover", later_of(episode.updated, self.cluster.clock))

    def judge(self, episode: Episode) -> Finding | None:
        found = self._inferences.get(episode.key)
        return found and structs.replace(found.finding)

    def advise(self, episode: Episode, finding: Finding) -> Advice:
        return self._inferences[episode.key].advice

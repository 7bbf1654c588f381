"""The diagnoses of one cluster: it has episodes reviewed, has paging decide, and publishes what has changed."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Any

from msgspec import structs

from pipeline.episodes.detector import Detector
from pipeline.episodes.episode import Episode
from pipeline.model.diagnosis import Diagnosis, most_severe
from pipeline.model.ids import diagnosis_id, episode_name
from pipeline.model.kinds import Description, Finding
from pipeline.model.publication import Publication
from pipeline.paging.decide import Case, Circumstances, decide
from pipeline.state.cluster import ClusterState

# Counts and evidence change with every line of a burst. They wait for a tenth of the episode's age, within these.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10.0, 60.0


class Entry(Case):
    __slots__ = ("description", "detector")

    def __init__(self, detector: Detector[Any], episode: Episode, finding: Finding) -> None:
        super().__init__(episode, finding)
        self.detector = detector
        # It is made when it is first needed after a review.
        self.description: Description | None = None

    def describe(self) -> Description:
        self.description = self.description or self.detector.describe(self.episode, self.finding)
        return self.description


class Ledger:
    """Nothing here is stored: each episode has its own last publication."""

    def __init__(self, name: str, cluster: ClusterState, revision_floor: int, horizon: float) -> None:
        self._name, self._cluster, self._revision_floor, self._horizon = name, cluster, revision_floor, horizon
        self.entries: dict[str, Entry] = {}
        # The entries that differ from their last publication, by their ids.
        self._unpublished: dict[str, Entry] = {}
        # Whether a finding has changed since the last decision, and when time alone can change that decision.
        self.has_changed, self.decided_until = True, inf

    def restore(self, detector: Detector[Any]) -> None:
        for episode in detector.store.episodes.values():
            if last := episode.publication:
                entry = self.entries[self._id_of(last.finding, episode)] = Entry(detector, episode, last.finding)
                entry.description = last.description

    def review(self, detector: Detector[Any]) -> None:
        store, cluster = detector.store, self._cluster
        detector.advance()
        if detector.rests_on_cluster and store.is_any_open:
            store.touch_each(store.episodes.values())
        due = store.take_due(cluster.clock)
        for episode in due:
            # A superseded episode needs the name of its successor.
            self._name_afresh(episode, detector.kind.name)
        for episode in due:
            cluster.next_deadline, cluster.own_time = inf, episode.updated
            self._enter(detector, episode)
            store.note_reviewed(episode, cluster.next_deadline)
        cluster.own_time = 0.0

    def decide(self, given: Circumstances) -> None:
        decide(self.entries, given)
        self.has_changed = False
        self.decided_until = given.maintenance.until if given.maintenance.until > given.now else inf
        for id_, entry in self.entries.items():
            if entry.is_firing:
                # A cause that lingers is decided on again at each review.
                until = given.now if entry.finding.ended is not None else entry.decision.displaced_until or inf
                self.decided_until = min(self.decided_until, until)
            if (last := entry.episode.publication) is None or entry.decision != last.decision:
                self._unpublished[id_] = entry

    def publish(self, is_ready: Callable[[Entry], bool]) -> list[Diagnosis]:
        """A new revision of each ready entry that has changed, causes before their consequences."""
        if not self._unpublished:
            return []
        ready: set[Case] = {entry for entry in self._unpublished.values() if is_ready(entry)}
        # A consequence must not be held back by a cause that nobody has heard of.
        ready |= {cause for entry in ready if entry.is_firing for cause in entry.causes}
        revised = []
        for id_, entry in list(self._unpublished.items()):
            if entry in ready and (diagnosis := self._publish(id_, entry)):
                revised.append((diagnosis.caused_by is not None, entry.finding.started, entry.episode.key, diagnosis))
        return [each[-1] for each in sorted(revised, key=lambda each: (*each[:-1], each[-1].kind))]

    def settled(self, detectors: Iterable[Detector[Any]], before: float) -> list[tuple[Detector[Any], Episode]]:
        """The episodes that ended before then, unless they explain one that did not."""
        kept = (entry for entry in self.entries.values() if (entry.finding.ended or before) >= before)
        in_use = {id(cause.episode) for entry in kept for cause in entry.causes}
        stored = [(detector, episode) for detector in detectors for episode in detector.store.episodes.values()]
        return [(owner, each) for owner, each in stored if (each.ended or before) < before and id(each) not in in_use]

    def forget_evicted(self, detectors: Iterable[Detector[Any]], given: Circumstances) -> list[Diagnosis]:
        """The last revisions of the ended episodes that the stores have dropped, where those are not out yet."""
        leaving: set[str] = set()
        for detector in detectors:
            evicted, detector.store.evicted = detector.store.evicted, []
            for episode in evicted:
                last = episode.publication
                is_out = last is not None and last.finding.ended == episode.ended
                leaving.add(self._id_of(last.finding, episode) if last and is_out else self._enter(detector, episode))
        unpublished = {self._unpublished[id_] for id_ in leaving if id_ in self._unpublished}
        if unpublished:
            self.decide(given)
        for entry in unpublished:
            entry.is_firing = entry.decision.alerting = False
        revised = self.publish(unpublished.__contains__)
        for id_ in leaving:
            self._remove(id_)
        return revised

    def _id_of(self, finding: Finding, episode: Episode) -> str:
        return diagnosis_id(self._name, finding.kind, episode.minted_as)

    def _name_afresh(self, episode: Episode, kind: str) -> None:
        """Until it is published, its name follows its start. An engine that lost its state then finds the same id."""
        if episode.publication or self._cluster.present is None or "@" not in episode.key:
            return
        if (name := episode_name(episode.key, episode.earliest_known)) != episode.name:
            self._remove(diagnosis_id(self._name, kind, episode.minted_as), episode)
        holder = self.entries.get(diagnosis_id(self._name, kind, name))
        episode.name = name if holder is None or holder.episode is episode else None

    def _first_revision(self, episode: Episode) -> int:
        """The id of what began before the engine's memory does may have had revisions, so it counts by the clock."""
        cluster = self._cluster
        known_since = max(cluster.followed_since, cluster.late_before(self._horizon))
        is_older = episode.name is not None and episode.earliest_known < known_since
        return max(self._revision_floor, int(cluster.clock) * is_older) + 1

    def _enter(self, detector: Detector[Any], episode: Episode) -> str:
        """Takes the episode's present finding, and returns its id."""
        (finding, description), last = detector.conclude(episode), episode.publication
        self._name_afresh(episode, finding.kind if finding else detector.kind.name)
        # Nobody needs to hear of an episode that was absorbed before they knew of it.
        if finding is None or (finding.superseded_by and last is None):
            self._remove(id_ := diagnosis_id(self._name, detector.kind.name, episode.minted_as))
            return id_
        id_ = self._id_of(finding, episode)
        entry = self.entries.get(id_)
        if entry is None or entry.episode is not episode:
            entry, self.has_changed = Entry(detector, episode, finding), True
            self.entries[id_] = entry
        self.has_changed |= finding != entry.finding
        entry.finding, entry.description = finding, description
        if last and last.finding.ended is None:
            last.ending_since = None if finding.ended is None else last.ending_since or self._cluster.clock
        if last is None or _headline(finding) != _headline(last.finding) or self._has_new_details(entry, last):
            self._unpublished[id_] = entry
        return id_

    def _has_new_details(self, entry: Entry, last: Publication) -> bool:
        pause = min(max((last.time - last.finding.started) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if entry.finding.ended is None and not self._cluster.is_short_hold_over(last.time, pause):
            return False
        return entry.finding != last.finding or entry.describe() != last.description

    def _remove(self, id_: str, only: Episode | None = None) -> None:
        if (entry := self.entries.get(id_)) and (only is None or entry.episode is only):
            del self.entries[id_]
            self._unpublished.pop(id_, None)
            self.has_changed = True

    def _publish(self, id_: str, entry: Entry) -> Diagnosis | None:
        last, decision, cluster = entry.episode.publication, entry.decision, self._cluster
        if last and entry.is_firing and entry.finding.ended is not None:
            # A cause that lingers stays as it was, but for its decision.
            new = structs.replace(last, decision=decision)
        else:
            del self._unpublished[id_]
            new = Publication(0, entry.finding, entry.describe(), decision, "info", 0.0)
            new.changed_at, new.alerted_at = (last.changed_at, last.alerted_at) if last else (None, None)
        if last and (new.finding, new.description, decision) == (last.finding, last.description, last.decision):
            return None
        new.revision = max(last.revision, self._revision_floor) + 1 if last else self._first_revision(entry.episode)
        new.time = cluster.clock
        new.peak_severity = most_severe(decision.severity, last.peak_severity if last else "info")
        if new.finding.ended is None and (last is None or _marks(new) != _marks(last)):
            new.changed_at = cluster.present or None
        if decision.alerting and new.alerted_at is None:
            # An episode that an earlier release stored may have alerted long ago.
            new.alerted_at = last.changed_at if last and last.decision.alerting else cluster.present or None
        entry.episode.publication = new
        return new.as_diagnosis(self._name, entry.episode.minted_as)


def _headline(finding: Finding) -> tuple[object, ...]:
    """What is published as soon as it changes, besides the decision."""
    return finding.cause, finding.severity, finding.confidence, finding.resolution, finding.outline


def _marks(each: Publication) -> tuple[object, ...]:
    """What `changed_at` follows: more than a new count, or a new place in an incident."""
    finding = each.finding
    return finding.cause, finding.confidence, finding.resolution, each.decision.severity, each.decision.alerting

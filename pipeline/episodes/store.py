"""The episodes of one detector: their bounds, their indexes, and which of them have changed or are due.

Only `episodes` is stored. All else here is worked out from it again, and a new store has every open episode reviewed.
"""

from collections.abc import Callable, Iterable, KeysView
from itertools import islice
from math import inf
from typing import Generic, TypeVar

from pipeline.episodes.episode import Episode, Member, Urgency, label_of
from pipeline.model.ids import episode_key
from pipeline.model.workloads import Workload

MOST_MEMBERS = 20_000
_MOST_WORKLOADS = 5_500
# System-critical work is rare, so it gets this share of a bound.
_SHARE: dict[Urgency, float] = {"harmless": 1.0, "fault": 1.0, "critical": 0.1}

# Once a bound is reached, half as many again are kept for the namespaces that have fewer episodes than this.
_FEW = 20

EpisodeT = TypeVar("EpisodeT", bound=Episode)


class EpisodeStore(Generic[EpisodeT]):
    __slots__ = (
        *("_bound", "_by_group", "_by_namespace", "_by_workload", "_changed", "_due", "_member_counts", "_next_due"),
        *("_on_full", "_open", "by_member", "episodes", "evicted"),
    )

    def __init__(self, episodes: dict[str, EpisodeT], bound: int, on_full: Callable[[str], None]) -> None:
        """`on_full` is told whether "episodes" or "members" were left out."""
        self.episodes, self._bound, self._on_full = episodes, bound, on_full
        self.by_member: dict[str, EpisodeT] = {}
        # Ended episodes that made room for new ones. Their last revision may still have to be published.
        self.evicted: list[EpisodeT] = []
        self._by_group: dict[str, list[EpisodeT]] = {}
        self._by_namespace: dict[str, list[EpisodeT]] = {}
        self._by_workload: dict[str, list[EpisodeT]] = {}
        # The keys of those that were open when they were last reviewed.
        self._open: dict[Urgency, set[str]] = {}
        self._member_counts: dict[Urgency, int] = {}
        self._changed: dict[str, EpisodeT] = {}
        self._due: dict[str, float] = {}
        self._next_due = inf
        for episode in episodes.values():
            self._index(episode)
            last = episode.publication
            if episode.is_open or last is None or last.finding.ended is None:
                self.touch(episode)

    def open_episodes(self) -> list[EpisodeT]:
        return [episode for episode in self.episodes.values() if episode.ended is None]

    def latest(self, group: str) -> EpisodeT | None:
        return self._by_group[group][-1] if group in self._by_group else None

    def with_workload(self, workload_key: str) -> list[EpisodeT]:
        return self._by_workload.get(workload_key, [])

    def in_namespace(self, namespace: str) -> list[EpisodeT]:
        return self._by_namespace.get(namespace, [])

    def workload_keys(self) -> KeysView[str]:
        return self._by_workload.keys()

    def add(self, episode: EpisodeT, time: float | None = None) -> EpisodeT | None:
        """Unless it has a key, it is named for its group and this time. None if there is no room."""
        episode.key = episode.key or episode_key(episode.group, time or episode.started)
        if known := self.episodes.get(episode.key):
            self.touch(known)
            return known
        if not self._has_room(episode.urgency, episode.namespace):
            self._on_full("episodes")
            return None
        self.episodes[episode.key] = episode
        self._index(episode)
        self.touch(episode)
        return episode

    def regroup(self, episode: EpisodeT, group: str, urgency: Urgency) -> None:
        """The episode becomes the latest of another group, under its old key."""
        self.forget(episode)
        episode.group, episode.urgency = group, urgency
        self.episodes[episode.key] = episode
        self._index(episode)
        self.touch(episode)

    def forget(self, episode: EpisodeT) -> None:
        del self.episodes[episode.key]
        _unlist(self._by_group, episode.group, episode)
        _unlist(self._by_namespace, episode.namespace, episode)
        for workload in episode.workloads.values():
            _unlist(self._by_workload, workload.key, episode)
        for key in episode.members:
            del self.by_member[key]
        self._member_counts[episode.urgency] -= len(episode.members)
        self._open[episode.urgency].discard(episode.key)
        self._changed.pop(episode.key, None)
        self._due.pop(episode.key, None)

    def join(self, episode: EpisodeT, key: str, member: Member) -> bool:
        """Whether there was room. An episode always has room for its first member."""
        if key not in episode.members:
            if episode.members and self._member_counts[episode.urgency] >= MOST_MEMBERS * _SHARE[episode.urgency]:
                self._on_full("members")
                return False
            self._member_counts[episode.urgency] += 1
        episode.members[key], self.by_member[key] = member, episode
        if episode.phase != "open":
            episode.take("open")
            self._open[episode.urgency].add(episode.key)
        return True

    def leave(self, key: str) -> tuple[EpisodeT, Member]:
        episode = self.by_member.pop(key)
        self._member_counts[episode.urgency] -= 1
        self.touch(episode)
        return episode, episode.members.pop(key)

    def add_workload(self, episode: EpisodeT, workload: Workload) -> None:
        if (label := label_of(workload)) in episode.workloads:
            return
        if len(episode.workloads) >= _MOST_WORKLOADS:
            self.drop_workload(episode, next(iter(episode.workloads.values())))
        episode.workloads[label] = workload
        self._by_workload.setdefault(workload.key, []).append(episode)
        self.touch(episode)

    def drop_workload(self, episode: EpisodeT, workload: Workload) -> None:
        if episode.workloads.pop(label_of(workload), None):
            _unlist(self._by_workload, workload.key, episode)
            self.touch(episode)

    def touch(self, episode: EpisodeT) -> None:
        """Something has changed on which its finding or its description rests."""
        self._changed[episode.key] = episode

    def touch_each(self, episodes: Iterable[EpisodeT]) -> None:
        self._changed.update((episode.key, episode) for episode in episodes)

    def touch_open(self, workload_key: str | None = None) -> None:
        """The open episodes of one workload, or all. What has ended stays as it ended."""
        episodes = self.episodes.values() if workload_key is None else self.with_workload(workload_key)
        self.touch_each(episode for episode in episodes if episode.ended is None)

    def take_due(self, now: float) -> list[EpisodeT]:
        """Those that have changed, or whose deadline has come. Each must then be passed to `note_reviewed`."""
        if now >= self._next_due:
            self.touch_each(self.episodes[key] for key, deadline in self._due.items() if deadline <= now)
            self._next_due = min((deadline for deadline in self._due.values() if deadline > now), default=inf)
        if not self._changed:
            return []
        due, self._changed = self._changed, {}
        return [due[key] for key in sorted(due) if self.episodes.get(key) is due[key]]

    def note_reviewed(self, episode: EpisodeT, deadline: float) -> None:
        if episode.key not in self.episodes:
            return
        self._changed.pop(episode.key, None)
        if episode.ended is None:
            self._open[episode.urgency].add(episode.key)
        else:
            self._open[episode.urgency].discard(episode.key)
        # Time alone changes nothing about an episode that has ended.
        if deadline == inf or episode.ended is not None:
            self._due.pop(episode.key, None)
        else:
            self._due[episode.key], self._next_due = deadline, min(self._next_due, deadline)

    @property
    def is_any_open(self) -> bool:
        return any(self._open.values())

    def _index(self, episode: EpisodeT) -> None:
        self._by_group.setdefault(episode.group, []).append(episode)
        self._by_namespace.setdefault(episode.namespace, []).append(episode)
        for workload in episode.workloads.values():
            self._by_workload.setdefault(workload.key, []).append(episode)
        self.by_member.update(dict.fromkeys(episode.members, episode))
        self._member_counts[episode.urgency] = self._member_counts.get(episode.urgency, 0) + len(episode.members)
        open_keys = self._open.setdefault(episode.urgency, set())
        if episode.ended is None:
            open_keys.add(episode.key)

    def _has_room(self, urgency: Urgency, namespace: str) -> bool:
        """What is open is never dropped. Ended episodes have a bound of their own, and the oldest of them go first."""
        if len(self.episodes) - sum(map(len, self._open.values())) >= self._bound:
            ended = sorted((each.updated, key) for key, each in self.episodes.items() if each.ended is not None)
            for _, key in ended[: self._bound // 10]:
                self.evicted.append(self.episodes[key])
                self.forget(self.episodes[key])
        taken = len(self._open.get(urgency, ())) / (self._bound * _SHARE[urgency])
        own = (each for each in reversed(self._by_namespace.get(namespace, ())) if each.ended is None)
        return taken < 1 or (bool(namespace) and taken < 1.5 and len(list(islice(own, _FEW))) < _FEW)

    def note_ended(self, episode: EpisodeT) -> None:
        """Its place is free before its next review."""
        self._open[episode.urgency].discard(episode.key)
        self.touch(episode)


def _unlist(index: dict[str, list[EpisodeT]], key: str, episode: EpisodeT) -> None:
    listed = index[key]
    del listed[next(place for place, each in enumerate(listed) if each is episode)]
    if not listed:
        del index[key]

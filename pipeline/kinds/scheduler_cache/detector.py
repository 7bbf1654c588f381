"""The scheduler's cache of pods and nodes disagrees with what the API server tells it."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import FailingCallsDetector, FailureEpisode
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, Link, same_cause
from pipeline.model.observations import CacheFault, Excerpt
from pipeline.model.text import shorten
from pipeline.model.times import MINUTE

# A stray error follows many a relist or failed bind; a cache that is really wrong goes on complaining.
_LASTING = 5 * MINUTE


INCONSISTENT = CauseSpec("inconsistent", "The scheduler's cache disagrees with the API server")
_LINKS = (Link("scheduler_cache", ("apiserver_unreachable",), after=120),)
KIND = KindSpec("scheduler_cache", (INCONSISTENT,), Facts, fleet_key=same_cause, links=_LINKS)


class CacheFaults(FailureEpisode, kw_only=True):
    detail: str


class CacheDetector(FailingCallsDetector[CacheFaults]):
    kind: ClassVar = KIND
    reads: ClassVar = (CacheFault,)
    state: DetectorState[CacheFaults]

    def observe(self, observation: CacheFault, excerpt: Excerpt) -> None:
        new = CacheFaults(started=excerpt.time, updated=excerpt.time, detail=observation.detail)
        self.record(new, lambda episode: excerpt.source in episode.sources).add("other", excerpt)

    def continues(self, episode: CacheFaults, time: float) -> bool:
        return time - episode.updated <= _LASTING

    def judge(self, episode: CacheFaults) -> Finding:
        self.settle(episode)
        has_lasted = self.cluster.outlasts(episode.span, _LASTING, goes_on=episode.is_open)
        return episode.finding(INCONSISTENT.name, "warning" if has_lasted else "info", self.cluster)

    def advise(self, episode: CacheFaults, finding: Finding) -> Advice:
        summary = "The scheduler's cache disagreed with the API server, so it may misjudge the room on a node: "
        fix = Fix("If the errors go on, restart the scheduler: it rebuilds its cache at start.")
        return Advice(summary + shorten(episode.detail, 200), [fix])

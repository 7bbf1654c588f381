"""The scheduler asks for an API version that the server does not serve. One such type stops all scheduling."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import FailingCallsDetector, FailureEpisode
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec
from pipeline.model.observations import ApiMissing, Excerpt
from pipeline.model.text import listing

_MOST_TYPES = 32
_FIXES = [
    Fix("Run a scheduler built for the API server's minor version.", kubectl("version")),
    Fix("If the versions match, enable the API group, or install the CRD, that it needs.", kubectl("api-versions")),
]


class ApiMissingFacts(Facts, kw_only=True):
    types: list[str]
    scheduler_version: str | None


VERSION_SKEW = CauseSpec("version_skew", "The scheduler needs an API that is not served")
KIND = KindSpec("api_missing", (VERSION_SKEW,), ApiMissingFacts, fleet_key=lambda _, facts: ",".join(facts.types))


class MissingTypes(FailureEpisode, kw_only=True):
    types: list[str] = []


class ApiMissingDetector(FailingCallsDetector[MissingTypes]):
    kind: ClassVar = KIND
    reads: ClassVar = (ApiMissing,)
    state: DetectorState[MissingTypes]

    def observe(self, observation: ApiMissing, excerpt: Excerpt) -> None:
        time, actor = excerpt.time, self.cluster.replica(excerpt.source).actor
        episode = self.record(MissingTypes(group=actor, started=time, updated=time))
        episode.add(observation.caller, excerpt)
        episode.types = sorted({*episode.types, observation.type})[:_MOST_TYPES]

    def judge(self, episode: MissingTypes) -> Finding:
        self.settle(episode)
        verdicts = self.cluster.activity(episode.replica(self.cluster).actor).verdicts
        severity = self.stoppage_severity(episode, verdicts) if self.has_lasted(episode) else "info"
        return episode.finding(VERSION_SKEW.name, severity, self.cluster, can_explain=True)

    def advise(self, episode: MissingTypes, finding: Finding) -> Advice:
        version = episode.replica(self.cluster).version
        return Advice(
            f"The scheduler{f' ({version})' if version else ''} asks for {listing(episode.types)}, which this API "
            "server does not serve. A scheduler does not start work until it has listed every type that it reads.",
            _FIXES,
            ApiMissingFacts(types=episode.types, scheduler_version=version),
        )

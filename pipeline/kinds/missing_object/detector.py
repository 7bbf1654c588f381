"""An object that the scheduler's or descheduler's configuration names does not exist."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import FailingCallsDetector, FailureEpisode
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec
from pipeline.model.observations import Excerpt, NotFound

_KINDS = ("PriorityClass", "ConfigMap", "Secret", "ServiceAccount", "Queue")


NOT_FOUND = CauseSpec("not_found", "The configuration names an object that does not exist")
KIND = KindSpec("missing_object", (NOT_FOUND,), Facts)


class NotFoundErrors(FailureEpisode, kw_only=True):
    kind: str
    name: str


class MissingObjectDetector(FailingCallsDetector[NotFoundErrors]):
    kind: ClassVar = KIND
    reads: ClassVar = (NotFound,)
    state: DetectorState[NotFoundErrors]

    def observe(self, observation: NotFound, excerpt: Excerpt) -> None:
        time, name = excerpt.time, observation.name
        kind = next(kind for kind in _KINDS if observation.resource.startswith(kind.lower()))
        new = NotFoundErrors(group=f"{kind}/{name}", started=time, updated=time, kind=kind, name=name)
        self.record(new, lambda episode: episode.group == new.group).add("other", excerpt)

    def judge(self, episode: NotFoundErrors) -> Finding:
        self.settle(episode)
        hold = self.policy.error_hold
        lasted = episode.span >= hold or (episode.is_open and self.cluster.is_short_hold_over(episode.started, hold))
        finding = episode.finding(NOT_FOUND.name, "warning" if lasted else "info", self.cluster)
        finding.subject, finding.can_explain = Subject(episode.kind, None, episode.name), episode.kind == "ConfigMap"
        return finding

    def advise(self, episode: NotFoundErrors, finding: Finding) -> Advice:
        who = "descheduler" if episode.replica(self.cluster).is_descheduler else "scheduler"
        repair = f"Create the {episode.kind}, or correct its name in the configuration."
        if " --" in episode.name:
            repair = "The name has swallowed the next flag: give each flag as an argument of its own."
        summary = f'The {who} needs the {episode.kind} "{episode.name}", which does not exist.'
        return Advice(summary, [Fix(repair, kubectl("get", episode.kind.lower(), all_namespaces=True))])

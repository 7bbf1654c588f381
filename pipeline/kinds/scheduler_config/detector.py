"""A scheduler that rejects its configuration, does not run with the intended one, or whose replicas differ."""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

from msgspec import field

from pipeline.episodes.detector import DetectorState, Inference, InferringDetector
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import trimmed
from pipeline.kinds.exits import ExitDetector, ExitLoop
from pipeline.kinds.scheduler_config import DRIFT, INVALID, KIND, NOT_APPLIED, ConfigFacts
from pipeline.kinds.scheduler_config.compare import Mismatch, compare
from pipeline.kinds.scheduler_config.drift import Drift, Start, find_drift
from pipeline.model.diagnosis import Fix, Severity, Subject
from pipeline.model.dictionaries import grouped
from pipeline.model.ids import fingerprint
from pipeline.model.kinds import Advice, CauseSpec, Finding
from pipeline.model.observations import ConfigInUse, ConfigInvalid, Excerpt, Observation, PolicySelected
from pipeline.model.records import DEFAULT_SCHEDULER, IntendedConfig
from pipeline.model.text import listing
from pipeline.model.times import MINUTE
from pipeline.parse.fields import mappings
from pipeline.state.replicas import LatestValue

# The lines in which one start states its configuration come within this time.
_ONE_START = 5.0
_MOST_STARTS = 8
# Live, a changed configuration takes a while to reach every replica.
_ROLLOUT = 10 * MINUTE
_APPLY_POLICY = (
    "Point the scheduler at the Policy, and restart it: --policy-config-file or --policy-configmap; on OpenShift, "
    "spec.policy.name of the Scheduler named cluster, with the key policy.cfg in openshift-config."
)
_APPLY_CONFIG = (
    "Pass the file with --config, mount it into the pod, and restart the scheduler, which reads it at start."
)
_REPAIRS = {
    r"registered for version \"([^\"]+)": "This scheduler does not read {}. "
    "Use the apiVersion of its release: kubescheduler.config.k8s.io/v1 from 1.25 on.",
    r"unknown field:? \"?([^\"]+)": "Correct or remove the field {} in the scheduler's configuration.",
    r"Plugin \"([^\"]+)\" does not exist": "Correct the plugin name {}, or run a scheduler that has it built in.",
    r"([\w.\[\]]+): (?:Invalid|Unsupported|Required|Duplicate) value": "Give {} a value that is allowed.",
    r"unknown flag: (\S+)": "Remove {} from the scheduler's command line: this version does not have it.",
    r"(?:open|stat|read) (\S+): ": "Make {} readable where the scheduler runs. A static pod needs a volume for it.",
}


class ConfigState(DetectorState[Episode], omit_defaults=True):
    intended: IntendedConfig | None = None
    selected_policy: str | None = None
    starts: list[Start] = []
    # A fingerprint of the default scheduler's configuration.
    in_use: LatestValue = field(default_factory=LatestValue)


class ConfigDetector(InferringDetector):
    kind: ClassVar = KIND
    reads: ClassVar = (ConfigInUse, IntendedConfig, PolicySelected)
    state: ConfigState

    def prepare(self) -> None:
        super().prepare()
        # The last comparison, which is too slow to repeat for every record.
        self._compared: tuple[Start, Mismatch | None] | None = None

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        self._compared = None
        match observation:
            case PolicySelected(name=name):
                self.state.selected_policy = name
            case IntendedConfig():
                self.state.intended = observation
            case ConfigInUse(form=form, value=value):
                start = self._start_of(excerpt)
                start.in_use[form] = value
                if not any(known.time == excerpt.time and known.line == excerpt.line for known in start.evidence):
                    start.evidence = [*start.evidence[-3:], trimmed(excerpt)]
                if form == "document" and self.cluster.replica(excerpt.source).actor == DEFAULT_SCHEDULER:
                    self.state.in_use.see(fingerprint(value, 8), excerpt.time)

    def _start_of(self, excerpt: Excerpt) -> Start:
        for start in self.state.starts:
            if start.source == excerpt.source and abs(start.time - excerpt.time) <= _ONE_START:
                return start
        start = Start(excerpt.source, excerpt.time)
        kept = [known for known in self.state.starts if known.source != start.source or known.time > start.time]
        if all(known.source != start.source for known in kept):
            self.state.starts = sorted([*kept, start], key=lambda known: known.time)[-_MOST_STARTS:]
        return start

    def inferences(self) -> Iterator[Inference]:
        if self.state.intended and (start := self._latest_start()):
            if self._compared is None or self._compared[0] is not start:
                self._compared = start, compare(self.state.intended.document, start.in_use)
            if mismatch := self._compared[1]:
                yield self._not_applied(self.state.intended, start, mismatch)
        if all(start.in_use == self.state.starts[0].in_use for start in self.state.starts):
            return
        by_actor = grouped((self.cluster.replica(start.source).actor, start) for start in self.state.starts)
        for actor, starts in by_actor.items():
            if len(starts) > 1 and (drift := find_drift(starts, self.cluster)):
                yield self._drift(actor, drift)

    def _finding(self, cause: CauseSpec, source: str, since: float) -> Finding:
        replica = self.cluster.replica(source)
        severity: Severity = "warning" if self.cluster.is_short_hold_over(since, _ROLLOUT) else "info"
        subject = Subject("Scheduler", None, replica.scheduler)
        return Finding(cause.name, severity, subject, replica.scheduler, replica.actor, started=since)

    def _drift(self, actor: str, drift: Drift) -> Inference:
        finding = self._finding(DRIFT, drift.odd.source, drift.since)
        finding.confidence = "confirmed" if drift.is_proven else "likely"
        effective, intended = (listing(side, 3) for side in zip(*drift.differences, strict=True))
        doubt = "" if drift.is_proven else " If one of these logs is of an earlier run, this is only a change."
        advice = Advice(
            f"The replica {drift.odd.source} runs with {effective}, but {drift.peer.source} with {intended}, "
            f"so a failover would change how pods are placed.{doubt}",
            [Fix("Give every replica the same configuration and version, and restart those that changed.")],
            ConfigFacts(effective=effective, intended=intended, replica=drift.odd.source),
        )
        evidence = [*drift.peer.evidence[-1:], *drift.odd.evidence[-1:]]
        return Inference(self.key_for(f"drift {actor}", drift.since), finding, advice, evidence, drift.since)

    def _not_applied(self, intended: IntendedConfig, start: Start, mismatch: Mismatch) -> Inference:
        advice = Advice(
            f"The scheduler runs with {mismatch.effective}, but {intended.source} asks for {mismatch.intended}. "
            "That configuration was not applied.",
            self._policy_fixes() if intended.document.get("kind") == "Policy" else [Fix(_APPLY_CONFIG)],
            ConfigFacts(effective=mismatch.effective, intended=mismatch.intended),
        )
        finding = self._finding(NOT_APPLIED, start.source, start.time)
        return Inference(self.key_for("not applied", start.time), finding, advice, list(start.evidence), start.time)

    def _policy_fixes(self) -> list[Fix]:
        if self.state.selected_policy is None:
            return [Fix(_APPLY_POLICY)]
        name = self.state.selected_policy
        return [
            Fix(
                f"The Scheduler object already names the ConfigMap {name}, so OpenShift's operator has not "
                "passed it on. "
                "Read the operator's log; if it has no error, this release has the fault, and needs an upgrade.",
                "oc logs deployment/openshift-kube-scheduler-operator --namespace=openshift-kube-scheduler-operator",
            ),
            Fix(
                "Check that the operator has rolled out a new revision, and that this log is of a pod that started "
                "after it.",
                "oc get kubescheduler cluster --output=jsonpath={.status.nodeStatuses}",
            ),
        ]

    def _latest_start(self) -> Start | None:
        """A configuration for a second scheduler says nothing about the default one's log."""
        profiles = self.state.intended.document.get("profiles") if self.state.intended else None
        named = (profile.get("schedulerName", "") for profile in mappings(profiles))
        names = {name or DEFAULT_SCHEDULER for name in named if isinstance(name, str)}
        starts = [start for start in self.state.starts if not self.cluster.replica(start.source).is_descheduler]
        own = [start for start in starts if self.cluster.replica(start.source).actor in (names or {DEFAULT_SCHEDULER})]
        return next(reversed(own or starts), None)

    def forget_before(self, time: float) -> None:
        old = [start for start in self.state.starts[:-1] if start.time < time]
        over = [start for start in old if self.cluster.replica(start.source).role == "exited"]
        self.state.starts = [start for start in self.state.starts if start not in over]

    def sources_in_use(self) -> Iterable[str]:
        return (start.source for start in self.state.starts)


class InvalidConfigDetector(ExitDetector):
    kind: ClassVar = KIND
    suffix: ClassVar = ".invalid"
    reads: ClassVar = (ConfigInvalid,)

    def observe(self, observation: ConfigInvalid, excerpt: Excerpt) -> None:
        self.add_exit(INVALID.name, observation.detail, excerpt)

    def advise(self, episode: ExitLoop, finding: Finding) -> Advice:
        error = episode.detail
        repairs = (fix.format(named[1]) for wording, fix in _REPAIRS.items() if (named := re.search(wording, error)))
        usual = "Correct what the error names in the scheduler's configuration; it is restarted by itself."
        summary = f"The scheduler exits at start because it rejects its configuration: {error}"
        return Advice(summary, [Fix(next(repairs, usual))], ConfigFacts(error=error, effective=None, intended=None))

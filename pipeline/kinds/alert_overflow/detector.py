"""The alerts that paging left out for the limit, as one alert that counts them."""

from collections import Counter
from typing import ClassVar

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import EvidenceSample
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Subject, most_severe
from pipeline.model.impact import worst_impact
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, never_the_same
from pipeline.model.text import counted, listing
from pipeline.model.times import later_of
from pipeline.paging.decide import Case

_MOST_NAMES = 10


class OverflowFacts(Facts, kw_only=True):
    count: int
    count_is_lower_bound: bool
    limit: int
    causes: dict[str, int]
    workloads: list[str]


TOO_MANY_WORKLOADS = CauseSpec("too_many_workloads", "More workloads are waiting than may alert")
KIND = KindSpec(
    "alert_overflow", (TOO_MANY_WORKLOADS,), OverflowFacts, fleet_key=never_the_same, lists_diagnosed_workloads=True
)


class Overflow(Episode, kw_only=True, omit_defaults=True):
    # Its facts when it counted the most.
    worst: OverflowFacts | None = None


class OverflowDetector(Detector[Overflow]):
    kind: ClassVar = KIND
    rests_on_cluster: ClassVar = False
    state: DetectorState[Overflow]

    def prepare(self) -> None:
        self._left_out: list[Case] = []

    def count(self, left_out: list[Case]) -> None:
        """It is called after each decision."""
        self._left_out = sorted(left_out, key=lambda case: (-case.rank[0], -case.rank[1], case.episode.key))
        episode = next((each for each in self.store.open_episodes() if each.worst), None)
        if not left_out:
            if episode:
                self.end(episode, "recover", later_of(episode.updated, self.cluster.clock))
            return
        since = self.cluster.clock or left_out[0].finding.started
        if episode := episode or self.store.add(Overflow(started=since, updated=since)):
            episode.take("open")
            episode.updated = max(episode.started, *(case.finding.started for case in left_out))
            episode.evidence = EvidenceSample([case.episode.evidence.first[0] for case in self._left_out[:3]])
            if episode.worst is None or len(left_out) > episode.worst.count:
                episode.worst = self._facts()
            self.store.touch(episode)

    def judge(self, episode: Overflow) -> Finding | None:
        if episode.worst is None or not (episode.is_open or episode.publication):
            return None
        decisions = [case.decision for case in self._left_out] if episode.is_open else []
        severity = most_severe("warning", *(each.severity for each in decisions))
        impact = worst_impact(each.peak_impact for each in decisions)
        return Finding(TOO_MANY_WORKLOADS.name, severity, Subject("Cluster"), impact=impact)

    def advise(self, episode: Overflow, finding: Finding) -> Advice:
        facts = episode.worst if episode.worst and not episode.is_open else self._facts()
        causes = listing(f"{count} for {cause}" for cause, count in Counter(facts.causes).most_common())
        summary = (
            f"Pods of {'at least ' * facts.count_is_lower_bound}{counted(facts.count, 'more workload')} "
            f"{'cannot' if episode.is_open else 'could not'} be placed, "
            f"beyond the {facts.limit} that have alerts of their own: {causes}."
        )
        advice = "So many at once often share a cause, such as lost nodes. Start with the alerts that were sent."
        pending = kubectl("get", "pods", all_namespaces=True, field_selector="spec.nodeName=")
        return Advice(summary, [Fix(advice, pending)], facts)

    def _facts(self) -> OverflowFacts:
        findings, reached = [case.finding for case in self._left_out], self.cluster.bounds_reached
        return OverflowFacts(
            count=len(findings),
            count_is_lower_bound=any(f"episodes of {kind}" in reached for kind in {each.kind for each in findings}),
            limit=self.policy.alert_limit,
            causes=dict(Counter(finding.cause for finding in findings)),
            workloads=[f"{each.subject.namespace or ''}/{each.subject.name or ''}" for each in findings[:_MOST_NAMES]],
        )

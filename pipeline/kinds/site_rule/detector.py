"""Lines of a scheduler's log that a site rule matches. The rule has the words; an episode ends when they stop."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import FailingCallsDetector, FailureEpisode
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, Facts, Finding, KindSpec, same_cause
from pipeline.model.observations import Excerpt, RuleMatched


class SiteRuleFacts(Facts, kw_only=True):
    line_count: int
    runbook_url: str | None


KIND = KindSpec("site_rule", (), SiteRuleFacts, fleet_key=same_cause, has_site_causes=True)


class MatchingLines(FailureEpisode, kw_only=True):
    """Its group is the rule's cause."""

    count: int = 0


class LogRuleDetector(FailingCallsDetector[MatchingLines]):
    kind: ClassVar = KIND
    reads: ClassVar = (RuleMatched,)
    state: DetectorState[MatchingLines]

    def observe(self, observation: RuleMatched, excerpt: Excerpt) -> None:
        new = MatchingLines(group=observation.cause, started=excerpt.time, updated=excerpt.time)
        episode = self.record(new, lambda episode: episode.group == new.group)
        episode.add("other", excerpt)
        episode.count += 1

    def judge(self, episode: MatchingLines) -> Finding | None:
        # A rule may have been removed from the settings since.
        if (rule := self.policy.rule(episode.group)) is None:
            self.end(episode, "expire")
            return None
        self.settle(episode)
        return episode.finding(rule.cause, rule.severity, self.cluster)

    def advise(self, episode: MatchingLines, finding: Finding) -> Advice:
        rule = self.policy.rule(episode.group)
        assert rule is not None
        facts = SiteRuleFacts(line_count=episode.count, runbook_url=rule.runbook_url)
        return Advice(rule.summary, [Fix(rule.fix, rule.command)], facts)

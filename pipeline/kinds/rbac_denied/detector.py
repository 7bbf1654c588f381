"""403s: a start-up race, a missing permission, or a wrong identity.

An API server refuses everyone for a moment after it starts, until its authorizer has loaded the roles. The lines are
the same as for a missing permission, at the same level. What differs is how long they last and how much they cover.
"""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import RETRY_SILENCE, FailingCallsDetector, Recovery
from pipeline.kinds.rbac_denied import KIND, MISSING_PERMISSION, STARTUP_RACE, UNDETERMINED, WRONG_IDENTITY, denials
from pipeline.kinds.rbac_denied.advice import DenialReport, advise
from pipeline.kinds.rbac_denied.denials import BROAD, OPENING, REPEATED, Denials, DeniedRight, breadth
from pipeline.kinds.rbac_denied.rights import KUBE_SCHEDULER, grants, has_by_default, is_authentication_lookup
from pipeline.model import observations as seen
from pipeline.model.diagnosis import Confidence, Severity, Subject
from pipeline.model.kinds import Advice, CauseSpec, Finding
from pipeline.model.observations import Excerpt, Observation, Right
from pipeline.model.records import AccessReview, Binding, Role
from pipeline.model.times import MINUTE
from pipeline.state.replicas import SERVICE_ACCOUNT

_ANONYMOUS = "system:anonymous"
_OTHER_COMPONENTS = ("system:node:", "system:kube-proxy", "system:kube-controller-manager", "system:k3s")
_MOST_RIGHTS = 64
_MOST_ROLES = 200
_HAND_PICKED_ROLES = 3


class RbacState(DetectorState[Denials], omit_defaults=True):
    roles: dict[str, Role] = {}
    bindings: dict[str, Binding] = {}
    server_away_at: float = 0.0


class RbacDetector(FailingCallsDetector[Denials]):
    kind: ClassVar = KIND
    reads: ClassVar = (seen.Denied, seen.Unreachable, Role, Binding)
    follows: ClassVar = (seen.NotFound, AccessReview)
    state: RbacState

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if not isinstance(observation, seen.Denied):
            self.store.touch_each(self.store.episodes.values())
        match observation:
            case seen.Denied():
                self._add_denial(observation, excerpt)
            case seen.Unreachable():
                self.state.server_away_at = max(self.state.server_away_at, excerpt.time)
            case seen.NotFound(resource=resource):
                for episode in self.store.episodes.values():
                    same = all(denied.right.resource.startswith(resource) for denied in episode.rights)
                    if same and excerpt.source in episode.sources and excerpt.time > episode.updated:
                        episode.granted_at = episode.granted_at or excerpt.time
            case AccessReview():
                self._take_review(observation)
            case Role() if len(self.state.roles) < _MOST_ROLES:
                self.state.roles[observation.ref.key] = observation
            case Binding() if len(self.state.bindings) < _MOST_ROLES:
                self.state.bindings[observation.ref.key] = observation

    def _add_denial(self, denial: seen.Denied, excerpt: Excerpt) -> None:
        time = excerpt.time
        user = denial.user or self.cluster.replica(excerpt.source).user

        def is_same_user(episode: Denials) -> bool:
            return episode.user == user or (None in (episode.user, user) and excerpt.source in episode.sources)

        new = Denials(group=user or "", user=user, started=time, updated=time)
        new.server_was_starting = 0 <= time - self.state.server_away_at < MINUTE
        episode = self.record(new, is_same_user)
        episode.add(denial.caller, excerpt)
        episode.user = episode.user or user
        episode.server_was_starting |= denial.roles_not_loaded
        episode.granted_at = None
        right = denials.without_pod_name(denial.right)
        if known := next((denied for denied in episode.rights if denied.right == right), None):
            known.first, known.last = min(known.first, time), max(known.last, time)
        elif len(episode.rights) < _MOST_RIGHTS:
            episode.rights.append(DeniedRight(right, time, time))

    def _take_review(self, review: AccessReview) -> None:
        episode = self.nearest(review.time, lambda episode: episode.user == review.user)
        if episode is None or review.time - episode.updated > RETRY_SILENCE:
            return
        right = Right(review.verb, review.group, review.resource, review.namespace or "", review.name or "")
        asked = denials.without_pod_name(right)
        for denied in episode.rights:
            if denied.right == asked and review.allowed:
                denied.allowed_at = max(denied.allowed_at, review.time)
            elif denied.right == asked:
                denied.was_refused |= review.time - episode.started >= REPEATED

    def continues(self, episode: Denials, time: float) -> bool:
        # Denials that were to last would have been retried by now, so this is another restart.
        if episode.is_one_burst and time - episode.updated > 2 * OPENING and self._is_entitled(episode):
            return False
        was_away_since = episode.updated < self.state.server_away_at <= time
        if was_away_since and episode.span < OPENING < time - episode.updated:
            return False
        return super().continues(episode, time)

    def judge(self, episode: Denials) -> Finding | None:
        cluster, policy, replica = self.cluster, self.policy, episode.replica(self.cluster)
        ended = Recovery(episode.granted_at, False) if episode.granted_at else self.settle(episode)
        cause, confidence = self._cause(episode, ended)
        episode.end_at(ended and (episode.updated if cause is STARTUP_RACE else ended.time))
        # A scheduler that ran as one of those would never have got as far as its lock.
        is_builtin = (episode.user or "").startswith(_OTHER_COMPONENTS) and replica.lock is not None
        if is_builtin or (denials.is_foreign(episode.user) and replica.shares_log):
            return None
        lasted = self.has_lasted(episode)
        if cause is MISSING_PERMISSION and not episode.is_retried:
            hold, since = policy.error_hold, episode.started
            lasted = ended.time - since >= hold if ended else cluster.is_short_hold_over(since, hold)
        severity: Severity = "info"
        is_needed = denials.stop_scheduling(self._rights_at_fault(episode, cause))
        if cause is not STARTUP_RACE and lasted:
            # Replicas share their roles but not their credentials, so a renewed lease excuses only the latter.
            signs = None if cause is WRONG_IDENTITY else cluster.activity(replica.actor).verdicts
            stops = cause is not UNDETERMINED and is_needed and denials.may_be_a_scheduler(episode, replica)
            severity = self.stoppage_severity(episode, signs) if stops else "warning"
        finding = episode.finding(cause.name, severity, cluster, can_explain=cause is not STARTUP_RACE and is_needed)
        finding.subject, finding.confidence = _subject(episode.user), confidence
        return finding

    def advise(self, episode: Denials, finding: Finding) -> Advice:
        cause = KIND.cause(finding.cause)
        rights = self._rights_at_fault(episode, cause)
        report = DenialReport(
            user=episode.user,
            rights=rights,
            span=episode.span,
            has_gap=episode.has_gap,
            has_ended=not episode.is_open,
            was_asked=episode.was_refused_when_asked or (episode.is_allowed_when_asked and cause is STARTUP_RACE),
            is_confirmed=finding.confidence == "confirmed",
            stops_scheduling=finding.severity == "critical",
            role=self._role_granting(episode.user, rights),
        )
        return advise(cause, report)

    def _cause(self, episode: Denials, ended: Recovery | None) -> tuple[CauseSpec, Confidence]:
        cluster, policy = self.cluster, self.policy
        is_long = episode.span >= policy.error_hold
        cleared_itself = ended is not None and ended.proven and not is_long
        entitled = self._is_entitled(episode)
        if episode.user == _ANONYMOUS:
            return WRONG_IDENTITY, "confirmed"
        if denials.is_not_a_scheduler(episode) and not entitled and not cleared_itself:
            return WRONG_IDENTITY, "confirmed" if is_long and episode.user == "kube-scheduler" else "likely"
        if episode.was_refused_when_asked:
            return MISSING_PERMISSION, "confirmed"
        if is_long:
            # A refused watch does not always say whose it was, and then not even that it was a 403.
            return (MISSING_PERMISSION, "confirmed") if episode.user else (UNDETERMINED, "likely")
        if episode.is_allowed_when_asked and episode.span < OPENING:
            return STARTUP_RACE, "confirmed"
        like_a_race = episode.is_broad or episode.server_was_starting or breadth(episode.rights) == 0
        if not like_a_race and episode.span >= REPEATED:
            return MISSING_PERMISSION, "likely"
        if cleared_itself:
            return STARTUP_RACE, "confirmed"
        if (like_a_race or ended) and entitled:
            return STARTUP_RACE, "likely"
        if entitled or like_a_race or not cluster.is_short_hold_over(episode.started, policy.error_hold):
            return UNDETERMINED, "likely"
        return MISSING_PERMISSION, "likely"

    def _rights_at_fault(self, episode: Denials, cause: CauseSpec) -> list[Right]:
        """A lasting denial can begin inside a race, whose other denials then need no fix."""
        if cause is not MISSING_PERMISSION:
            return [denied.right for denied in episode.rights]
        opening_ends = episode.started + OPENING
        if episode.was_refused_when_asked and episode.span < OPENING:
            return [denied.right for denied in episode.rights if denied.was_refused]
        began_as_race = breadth([denied for denied in episode.rights if denied.first <= opening_ends]) >= BROAD
        lasting = [denied.right for denied in episode.rights if denied.last > opening_ends]
        return lasting if began_as_race and lasting else [denied.right for denied in episode.rights]

    def _is_entitled(self, episode: Denials) -> bool:
        return all(
            has_by_default(episode.user, denied.right) or self._role_granting(episode.user, [denied.right])
            for denied in episode.rights
            if not is_authentication_lookup(denied.right) or len(episode.rights) == 1
        )

    def _role_granting(self, user: str | None, rights: list[Right]) -> Role | None:
        """A role in the input that grants all these, and is not known to belong to someone else."""
        granting = (role for role in self.state.roles.values() if all(grants(role, right) for right in rights))
        return next((role for role in granting if self._may_have(user, role)), None)

    def _may_have(self, user: str | None, role: Role) -> bool:
        bindings = self.state.bindings.values()
        if holders := [name for binding in bindings if binding.role == role.name for name in binding.users]:
            return user in holders
        if role.name == KUBE_SCHEDULER and not denials.is_scheduler_account(user):
            return False
        # A dump holds roles that would grant anything; someone who pastes only a few means those.
        is_named_for_it = (role.name or "").rpartition(":")[2] == (user or KUBE_SCHEDULER).rpartition(":")[2]
        return is_named_for_it or len(self.state.roles) <= _HAND_PICKED_ROLES


def _subject(user: str | None) -> Subject:
    if user and user.startswith(SERVICE_ACCOUNT):
        namespace, _, name = user.removeprefix(SERVICE_ACCOUNT).partition(":")
        return Subject("ServiceAccount", namespace, name)
    return Subject("User", None, user)

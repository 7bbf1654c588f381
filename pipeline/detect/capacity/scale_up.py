"""An autoscaler that cannot add the nodes that pods wait for. One full node group is one episode."""

from typing import ClassVar

from msgspec import Struct, structs

from pipeline.detect.blockages import (
    MOST_BLOCKED,
    Blockage,
    BlockageDetector,
    Blocked,
    ending,
    is_pod_key,
    named_workloads,
    subject_of,
    workload_names,
)
from pipeline.detect.capacity import scale_up_advice as advice
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.finding import Finding
from pipeline.model.kinds import CauseSpec, Facts, FindingFields, KindSpec, Link, same_subject
from pipeline.model.observations import Excerpt, Observation, PodGone, PodPlaced
from pipeline.model.policy import Policy
from pipeline.model.records import Heartbeat, Pod
from pipeline.model.times import is_later, on_one_timeline
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters.autoscaler_logs import GroupFull, GroupUnsuited, NoGroupLeft
from pipeline.parse.reporters.autoscalers import CLUSTER_AUTOSCALER, NodeAdded, ScaleUpRefused, ScaleUpStarted
from pipeline.state.cluster import ClusterState

_MOST_LISTED = 50
_MOST_POOLS = 20
# An autoscaler tries a node group again within this time, if pods still need it.
_GROUP_SILENCE = 1800.0


class ScaleUpFacts(Facts, kw_only=True):
    autoscaler: str
    pools: list[str]
    zones: list[str]
    pod_count: int
    workloads: list[str]
    message: str


def _fleet_key(finding: Finding, facts: ScaleUpFacts) -> str | None:
    """A cloud's shortage is the same for every cluster in the zone, whatever their pools are called."""
    if finding.cause == "no_matching_pool":
        return same_subject(finding, facts)
    return " ".join([facts.autoscaler, *(facts.pools if finding.cause == "max_size" else facts.zones)])


# The refusals that a new node can end. `other` stands in where only the autoscaler's words are known.
_CURABLE = (
    *("insufficient_resources", "too_many_pods", "no_nodes", "node_selector", "taint", "cordoned", "node_not_ready"),
    *(
        "node_pressure",
        "host_ports",
        "pod_anti_affinity",
        "topology_spread",
        "volume_conflict",
        "volume_limit",
        "other",
    ),
)
KIND = KindSpec(
    "scale_up_blocked",
    (
        CauseSpec("max_size", "A node group is at its limit"),
        CauseSpec("no_matching_pool", "No node group suits the pods"),
        CauseSpec("cloud_capacity", "The cloud has no machines"),
        CauseSpec("cloud_quota", "A cloud quota is used up"),
        CauseSpec("launch_failed", "New nodes fail to start"),
    ),
    ScaleUpFacts,
    fleet_key=_fleet_key,
    links=tuple(
        Link(f"failed_scheduling/{cause}", ("scale_up_blocked",), same="workloads", after=5, before=900, sustains=True)
        for cause in _CURABLE
    ),
    is_per_workload=True,
    resolution_when_dropped="expired",
)
_LAUNCH_FAILURES = ("cloud_quota", "cloud_capacity", "launch_failed")


class _Attempt(Struct):
    """An autoscaler is adding a node for a pod."""

    started: ScaleUpStarted
    time: float


class _LoggedRound(Struct, omit_defaults=True):
    """What cluster-autoscaler has logged since it last came to a result."""

    excerpt: Excerpt
    full: list[str] = []
    unsuited: dict[str, GroupUnsuited] = {}


class ScaleUpDetector(BlockageDetector[ScaleUpRefused]):
    kind: ClassVar = KIND
    reads: ClassVar = (
        *(ScaleUpRefused, ScaleUpStarted, NodeAdded, GroupFull, GroupUnsuited, NoGroupLeft),
        *BlockageDetector.shared_reads,
    )

    # By pod.
    attempts: dict[str, _Attempt] = {}
    # The episodes in which the autoscaler tried something else within the short hold.
    retried: set[str] = set()
    logged: _LoggedRound | None = None

    def observe(self, observation: Observation, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        if not (self.episode_of or self.attempts) and isinstance(observation, (Pod, PodPlaced, Heartbeat)):
            return
        if isinstance(observation, ScaleUpRefused):
            self._refuse(observation, excerpt, cluster, policy)
        elif isinstance(observation, ScaleUpStarted):
            self._start(observation, excerpt, policy)
        elif isinstance(observation, NodeAdded):
            self._add_node(observation, excerpt, cluster)
        elif isinstance(observation, GroupFull | GroupUnsuited):
            self._note_logged(observation, excerpt)
        elif isinstance(observation, NoGroupLeft):
            self._end_logged_round(cluster, policy)
        else:
            if self.attempts and isinstance(observation, PodPlaced | PodGone):
                self.attempts.pop(observation.pod.key, None)
            super().observe(observation, excerpt, cluster, policy)

    def _start(self, started: ScaleUpStarted, excerpt: Excerpt, policy: Policy) -> None:
        key = started.pod.key
        if key in self.attempts and is_later(self.attempts[key].time, excerpt.time):
            return
        if key in self.attempts or len(self.attempts) < MOST_BLOCKED:
            self.attempts[key] = _Attempt(started, excerpt.time)
        episode = self.episode_with(key)
        if episode and self._is_trying_again(key, episode) and episode.reported_severity == "info":
            self.retried.add(self.episode_of[key])

    def _add_node(self, added: NodeAdded, excerpt: Excerpt, cluster: ClusterState) -> None:
        """A pool that grows is not blocked. In an autoscaler's log, nothing else will say what became of its pods."""
        self.logged = None
        for pool in ("", *added.pools):
            self.free(_pool_key(added.autoscaler, pool), excerpt)
        for episode in self.episodes.values():
            report = episode.report
            if report.autoscaler != added.autoscaler or set(report.pools).isdisjoint(added.pools):
                continue
            for key, member in list(episode.members.items()) if report.cause != "no_matching_pool" else ():
                if key not in cluster.pods.pending and is_later(excerpt.time, member.heard):
                    self.free(key, excerpt)

    def _refuse(self, refused: ScaleUpRefused, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        if refused.pod:
            self._refuse_pod(refused.pod, refused, excerpt, cluster, policy)
            return
        # The failure of a node group is that of the pods for which it was to grow.
        pods = [
            attempt.started.pod
            for attempt in self.attempts.values()
            if attempt.started.autoscaler == refused.autoscaler
            and not set(attempt.started.pools).isdisjoint(refused.pools)
            and not is_later(attempt.time - 1, excerpt.time)
        ]
        for pod in pods:
            self._refuse_pod(pod, refused, excerpt, cluster, policy)
        if not pods:
            member = Blocked(excerpt.time, excerpt.time)
            self._block(
                _pool_key(refused.autoscaler, next(iter(refused.pools), "")), member, refused, excerpt, cluster, policy
            )

    def _refuse_pod(
        self, pod: PodRef, refused: ScaleUpRefused, excerpt: Excerpt, cluster: ClusterState, policy: Policy
    ) -> None:
        attempt = self.attempts.get(pod.key)
        # Where two autoscalers run, each declines the other's pods.
        if attempt and attempt.started.autoscaler != refused.autoscaler:
            return
        before = self.episode_with(pod.key)
        if before and refused.cause == "no_matching_pool" and before.report.autoscaler != refused.autoscaler:
            return
        if attempt and refused.cause in _LAUNCH_FAILURES and not refused.pools:
            refused = structs.replace(refused, pools=attempt.started.pools)
        member = Blocked(refused.since or excerpt.time, excerpt.time, pod.name, cluster.pods.workload(pod))
        self._block(pod.key, member, structs.replace(refused, pod=pod), excerpt, cluster, policy)

    def _block(
        self,
        key: str,
        member: Blocked,
        refused: ScaleUpRefused,
        excerpt: Excerpt,
        cluster: ClusterState,
        policy: Policy,
    ) -> None:
        if refused.is_backoff and (earlier := self._failure_behind_backoff(key, refused.autoscaler)):
            refused = structs.replace(earlier, pod=refused.pod)
        elif (before := self.episode_with(key)) and before.report.is_backoff:
            # The failure that began the backoff says more, though it is older.
            before.members[key].heard = min(before.members[key].heard, member.heard)
        group = f"{refused.cause} {refused.autoscaler}"
        if refused.cause == "max_size" and refused.autoscaler != CLUSTER_AUTOSCALER:
            group += f" {','.join(refused.pools)}"
        elif refused.cause == "no_matching_pool":
            group += f" {refused.unmet or (member.workload.name if member.workload else '')}"
        if (latest := self.episodes.get(self.latest.get(group, ""))) and latest.members:
            pools = sorted({*latest.report.pools, *refused.pools})[:_MOST_POOLS]
            zones = sorted({*latest.report.zones, *refused.zones})[:_MOST_POOLS]
            refused = structs.replace(refused, pools=tuple(pools), zones=tuple(zones))
        self.block(key, member, group, refused, excerpt, cluster, policy)

    def _failure_behind_backoff(self, key: str, autoscaler: str) -> ScaleUpRefused | None:
        latest = (self.episodes.get(self.latest.get(f"{cause} {autoscaler}", "")) for cause in _LAUNCH_FAILURES)
        for episode in (self.episode_with(key), *latest):
            if (
                episode
                and episode.members
                and episode.report.cause in _LAUNCH_FAILURES
                and not episode.report.is_backoff
            ):
                return episode.report
        return None

    def _note_logged(self, line: GroupFull | GroupUnsuited, excerpt: Excerpt) -> None:
        logged = self.logged = self.logged or _LoggedRound(excerpt)
        if isinstance(line, GroupFull):
            logged.excerpt, logged.full = excerpt, sorted({*logged.full, line.pool})[:_MOST_POOLS]
        elif len(logged.unsuited) < _MOST_LISTED:
            logged.unsuited[line.pod.key] = line
            logged.excerpt = logged.excerpt if logged.full else excerpt

    def _end_logged_round(self, cluster: ClusterState, policy: Policy) -> None:
        logged, self.logged = self.logged, None
        if logged is None:
            return
        full = ScaleUpRefused(CLUSTER_AUTOSCALER, "max_size", "max size reached", pools=tuple(logged.full))
        for line in logged.unsuited.values():
            unsuited = ScaleUpRefused(CLUSTER_AUTOSCALER, "no_matching_pool", line.message, pools=(line.pool,))
            self._refuse_pod(line.pod, full if logged.full else unsuited, logged.excerpt, cluster, policy)
        if not logged.unsuited:
            self._refuse(full, logged.excerpt, cluster, policy)

    def _is_trying_again(self, key: str, episode: Blockage[ScaleUpRefused]) -> bool:
        attempt = self.attempts.get(key)
        return attempt is not None and is_later(attempt.time, episode.members[key].heard)

    def advance(self, cluster: ClusterState, policy: Policy) -> None:
        if cluster.short_holds_are_over:
            # An excerpt of a log may stop before the line with the result.
            self._end_logged_round(cluster, policy)
        for key, attempt in list(self.attempts.items()):
            episode = self.episode_with(key)
            is_old = cluster.age(attempt.time) > policy.autoscaler_hold
            if episode and self._is_trying_again(key, episode):
                # Live, an alert stands until the pods have nodes, since the new attempt may fail too.
                stands = episode.report.cause in _LAUNCH_FAILURES or (cluster.more_will_come and episode.reported_as)
                is_for_other = attempt.started.autoscaler != episode.report.autoscaler
                if is_for_other or not stands or (is_old and cluster.more_will_come):
                    self.release(key, attempt.time, "recovered")
            elif cluster.age(attempt.time) > _GROUP_SILENCE:
                del self.attempts[key]
        self.retried &= self.episodes.keys()
        super().advance(cluster, policy)

    def has_expired(self, key: str, member: Blocked, cluster: ClusterState) -> bool:
        if is_pod_key(key):
            return super().has_expired(key, member, cluster)
        return on_one_timeline(member.heard, cluster.clock) and cluster.age(member.heard) > _GROUP_SILENCE

    def severity(self, episode: Blockage[ScaleUpRefused], cluster: ClusterState, policy: Policy) -> Severity:
        is_launch_failure = episode.report.cause in _LAUNCH_FAILURES
        if cluster.more_will_come and not (is_launch_failure and any(map(is_pod_key, episode.members))):
            # It is raised to the severity of the workloads that it keeps waiting, whose own holds apply.
            return "info"
        if not is_launch_failure and episode.workloads and all(each.is_batch for each in episode.workloads.values()):
            return "warning" if episode.has_waited(policy.batch_hold, cluster) else "info"
        if cluster.more_will_come:
            is_retried = self.latest.get(episode.group) in self.retried
        else:
            is_retried = all(self._is_trying_again(key, episode) for key in episode.members)
        if is_retried and is_launch_failure:
            return "warning" if episode.has_waited(policy.autoscaler_hold, cluster) else "info"
        return "warning" if episode.is_past_short_hold(policy.pending_hold, cluster) else "info"

    def finding(
        self, key: str, episode: Blockage[ScaleUpRefused], fields: FindingFields, cluster: ClusterState
    ) -> Finding:
        report, workloads = episode.report, episode.waiting_workloads()
        pool = (
            Subject("NodeGroup", None, report.pools[0])
            if len(report.pools) == 1
            else Subject("Autoscaler", None, report.autoscaler)
        )
        fields["subject"] = (
            subject_of(list(episode.workloads.values()), pool) if report.cause == "no_matching_pool" else pool
        )
        who = named_workloads(workloads, "the pod" if workloads else "")
        fields["summary"] = advice.summary(report, who, is_open=bool(episode.members)) + ending(
            episode, "That is over."
        )
        fields["fixes"] = advice.fixes(report)
        fields["can_explain"] = True
        fields["excuses_consequences"] = report.cause in _LAUNCH_FAILURES
        facts = ScaleUpFacts(
            autoscaler=report.autoscaler,
            pools=list(report.pools),
            zones=list(report.zones),
            pod_count=sum(map(is_pod_key, episode.members)),
            workloads=workload_names(workloads)[:_MOST_LISTED],
            message=report.message,
        )
        return KIND.finding(key, KIND.cause(report.cause), facts, **fields)


def _pool_key(autoscaler: str, pool: str) -> str:
    return f"NodeGroup {autoscaler}/{pool}"

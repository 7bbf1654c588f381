"""What every detector may need to know about a cluster: its clock, its replicas, and when its schedulers worked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import field

from pipeline.model import observations as seen
from pipeline.model import records
from pipeline.model.dictionaries import remember
from pipeline.model.impact import Availability, Impact, worst_impact
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import DEFAULT_SCHEDULER, Heartbeat, LogText
from pipeline.model.times import MINUTE, later_of
from pipeline.model.trust import is_trusted
from pipeline.model.workloads import Workload
from pipeline.parse.components import scheduler_of
from pipeline.parse.events import collector_source
from pipeline.parse.placements import PlacementLines
from pipeline.parse.reporters.autoscalers import MachineAwaited, NodesRequested
from pipeline.state.autoscalers import Autoscalers
from pipeline.state.clock import ClusterClock
from pipeline.state.controller_leases import ControllerLeases, LapsedLease
from pipeline.state.controllers import Controllers
from pipeline.state.nodes import Outages
from pipeline.state.nominations import Nominations
from pipeline.state.pods import TrackedPods
from pipeline.state.pools import PoolChecks
from pipeline.state.replicas import DESCHEDULER, LatestValue, Replica, SchedulerActivity

_MOST_NAMESPACES = 5_000
_MOST_WORKLOADS = 2_000
_MOST_REPLICAS = 256
_MOST_SILENT_REPLICAS = 16
MOST_SCHEDULERS = 64
_RESENT_WITHIN = 45 * MINUTE


class RefusedWorkload(NamedTuple):
    """An open episode of a workload's refused pods, as the detectors of its possible causes see it."""

    workload: Workload
    since: float
    # The key of one of its pods.
    pod: str | None
    # It is past its hold.
    is_due: bool
    # It is meant to wait for room, as a batch job or a placeholder is.
    may_queue: bool
    # A new node could end its wait, and the autoscaler that is adding one, if any.
    needs_node: bool
    autoscaler: str | None
    # A node is on its way for it.
    awaits_node: bool


class ClusterState(ClusterClock, omit_defaults=True):
    # The collectors' own labels.
    labels: dict[str, str] = {}
    replicas: dict[str, Replica] = {}
    schedulers: dict[str, SchedulerActivity] = {}
    pods: TrackedPods = field(default_factory=TrackedPods)
    controllers: Controllers = field(default_factory=Controllers)
    nominations: Nominations = field(default_factory=Nominations)
    outages: Outages = field(default_factory=Outages)
    pools: PoolChecks = field(default_factory=PoolChecks)
    autoscalers: Autoscalers = field(default_factory=Autoscalers)
    controller_leases: ControllerLeases = field(default_factory=ControllerLeases)
    logs_vouched_until: dict[str, float] = {}
    # By collector: the logs of all the scheduler's pods, as its last heartbeat listed them.
    scheduler_logs: dict[str, list[str]] = {}
    # The labels that are passed through to diagnoses.
    namespace_labels: dict[str, dict[str, str]] = {}
    workload_labels: dict[str, dict[str, str]] = {}
    scheduler_version: LatestValue = field(default_factory=LatestValue)
    server_version: LatestValue = field(default_factory=LatestValue)
    # When all objects of each kind were last listed.
    listed: dict[str, float] = {}
    # For each bound that was reached: when something was last left out. None is now, which a heartbeat has yet to say.
    bounds_reached: dict[str, float | None] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        # The open episodes of one workload's refused pods, or of all. The detector of those supplies this.
        self.refused: Callable[[Workload | None], list[RefusedWorkload]] = lambda _: []
        # The kubeconfig context that printed commands name.
        self.context: str | None = None
        # Shell patterns, from the settings and from the collector of the record in hand.
        self.trusted_namespaces: Sequence[str] = ()

    def trusts(self, namespace: str | None) -> bool:
        return is_trusted(namespace, self.trusted_namespaces)

    def labels_of(self, workloads: Iterable[Workload]) -> dict[str, str]:
        """An alert goes to a team only if all that it keeps waiting is that team's."""
        shared: dict[str, str] | None = None
        for workload in workloads:
            own = self.namespace_labels.get(workload.namespace or "", {}) | self.workload_labels.get(workload.key, {})
            shared = own if shared is None else dict(shared.items() & own.items())
            if not shared:
                break
        return dict(sorted(shared.items())) if shared else {}

    def refused_since(self, workload: Workload) -> list[float]:
        return [each.since for each in self.refused(workload)]

    def lapsed_leases(self, failover_leases: float) -> list[LapsedLease]:
        if not self.controller_leases.known:
            return []
        renewed = max((each.leased_until - each.lease_duration for each in self.schedulers.values()), default=0.0)
        return self.controller_leases.lapsed(self, renewed, failover_leases)

    def recent_bounds(self) -> list[str]:
        """What was left out is sent again within this time, so it is known by then whether there is room."""
        times = {what: self.clock if time is None else time for what, time in self.bounds_reached.items()}
        self.bounds_reached = {what: time for what, time in times.items() if self.clock - time < _RESENT_WITHIN}
        return sorted(self.bounds_reached)

    def worst_off(self, waits: Mapping[Workload, float], hold: float) -> tuple[Impact | None, Availability | None]:
        """The worst impact on workloads that wait since these times, and the figures of the worst-off that has any.

        A workload that has only just begun to wait does not count beside others that are past the hold.
        """
        if len(waits) > 1:
            waits = {each: since for each, since in waits.items() if self.is_short_hold_over(since, hold)} or waits
        found = [self.controllers.availability(workload, since) for workload, since in waits.items()]
        worst = max(filter(None, found), key=Availability.gravity, default=None)
        return worst_impact(each.impact if each else None for each in found), worst

    def down(self, waits: Mapping[Workload, float]) -> set[Workload]:
        found = ((each, self.controllers.availability(each, since)) for each, since in waits.items())
        return {workload for workload, known in found if known and known.impact == "down"}

    def replica(self, source: str) -> Replica:
        return self.replicas.get(source) or Replica()

    def activity(self, actor: str) -> SchedulerActivity:
        return self.schedulers.get(actor) or SchedulerActivity()

    def heard_until(self, replica: Replica) -> float:
        """How far we know that the replica logged nothing more."""
        return max(replica.heard, self.logs_vouched_until.get(replica.collector or "", 0.0))

    def open_log(self, log: LogText, collector: str | None) -> Replica:
        replica = self._track(log.source)
        replica.collector = collector
        replica.is_descheduler |= log.component == "descheduler"
        return replica

    def observe_log(self, observation: Observation, time: float, replica: Replica) -> None:
        if time > replica.heard:
            replica.heard = time
        self.see_time(time)
        match observation:
            case seen.PodRefused():
                self._give_verdict(replica.actor, time)
            case PlacementLines(times=times):
                for placed in times:
                    replica.reached.add(placed)
                    self._give_verdict(replica.actor, placed)
            case seen.PodPlaced():
                replica.reached.add(time)
                self._give_verdict(replica.actor, time)
            case seen.Started(version=version):
                replica.starts.add(time)
                replica.version, replica.role = version or replica.version, "starting"
                if version and replica.actor == DEFAULT_SCHEDULER:
                    self.scheduler_version.see(version, time)
            case seen.SeekingLease() | seen.LeaseAcquired() | seen.LeaseHeldByPeer():
                self._follow_election(observation, time, replica)
            case seen.LeaseLost() | seen.StoppedCleanly() | seen.Crashed() | seen.ConfigInvalid():
                replica.exits.add(time)
                replica.role = "exited"
            case seen.LockError(lock=lock):
                replica.lock = lock or replica.lock
            case seen.Denied(user=user):
                replica.reached.add(time, reach=0.1)
                replica.user = user or replica.user
                replica.is_descheduler |= DESCHEDULER in (user or "").rpartition(":")[2]
            case seen.CachePopulated(is_last=True):
                replica.reached.add(time)
                replica.synced.add(time, reach=0.1)
            case seen.CachePopulated() | seen.AuthFailed() | seen.ApiMissing() | seen.NotFound():
                replica.reached.add(time, reach=0.1)
            case seen.OtherComponent():
                replica.shares_log = True

    def observe_object(self, observation: Observation, excerpt: Excerpt) -> None:
        self.see_time(excerpt.time)
        self.nominations.observe(observation, later_of(excerpt.time, self.clock))
        match observation:
            # The commonest first.
            case records.Pod():
                if observation.labels and observation.state != "bound":
                    remember(self.workload_labels, observation.workload.key, observation.labels, _MOST_WORKLOADS)
            case seen.PodPlaced(scheduler=str(name)) | seen.PodRefused(scheduler=str(name), second_hand=False):
                self._give_verdict(name, excerpt.time)
            case seen.Unreachable():
                self._track(excerpt.source)
            case seen.LeaseAcquired(lock=str(lock)):
                self._active(scheduler_of(lock)).work.add(excerpt.time)
            case records.Lease() if observation.holder:
                activity = self._active(scheduler_of(observation.ref.key))
                activity.work.add(observation.renewed)
                activity.lease_duration = observation.duration
                activity.leased_until = max(activity.leased_until, observation.renewed + observation.duration)
            case records.WorkloadStatus():
                self.controllers.observe(observation, self.clock)
                if observation.labels:
                    remember(self.workload_labels, observation.workload.key, observation.labels, _MOST_WORKLOADS)
            case records.Listing(kind="Pod"):
                self.pods.first_list, self.pods.vouched_before_list = observation, self.covered("pods").latest or 0.0
            case records.Listing(namespaces=None):
                self.listed[observation.kind] = observation.time
            case records.NodeOutages():
                self.outages.observe_report(observation)
            case records.OutageCheck():
                self.outages.observe_check(observation)
            case records.PoolBlocks():
                self.pools.observe_report(observation)
            case records.PoolCheck():
                self.pools.observe_check(observation)
            case records.AutoscalerStatus():
                self.autoscalers.note_status(observation)
            case NodesRequested():
                self.autoscalers.note_request(observation.autoscaler, observation.pools, observation.time)
            case MachineAwaited():
                self.autoscalers.note_machine(observation, excerpt)
            case records.ControllerLease():
                self.controller_leases.observe(observation, self.present or 0.0)
            # What still waits in a namespace that was deleted is its team's.
            case records.Namespace(name=str(name), gone=False):
                self.namespace_labels.pop(name, None)
                if observation.labels:
                    remember(self.namespace_labels, name, observation.labels, _MOST_NAMESPACES)

    def note_heartbeat(self, heartbeat: Heartbeat, collector: str) -> None:
        self.see_heartbeat(heartbeat, collector)
        if heartbeat.server_version:
            self.server_version.see(heartbeat.server_version, heartbeat.time)
        if heartbeat.scheduler_logs is not None and "logs" in heartbeat.covers:
            self.scheduler_logs[collector] = heartbeat.scheduler_logs
        else:
            self.scheduler_logs.pop(collector, None)
        if "logs" in heartbeat.covers:
            self.logs_vouched_until[collector] = heartbeat.time
        if (own := self.replicas.get(collector_source(collector))) and set(heartbeat.covers) - {"logs"}:
            own.reached.add(heartbeat.time, reach=0.0)

    def forget_before(self, time: float, sources_in_use: set[str]) -> None:
        self.replicas = {
            source: replica
            for source, replica in self.replicas.items()
            if source in sources_in_use or replica.heard >= time or self._may_still_run(replica)
        }
        self.logs_vouched_until = {name: until for name, until in self.logs_vouched_until.items() if until >= time}
        histories = list(self.coverage.values())
        for replica in self.replicas.values():
            histories += [replica.starts, replica.exits, replica.reached, replica.synced, replica.elected]
        for activity in self.schedulers.values():
            histories += [activity.verdicts, activity.work]
        for intervals in histories:
            intervals.forget_before(time)
        self.pods.forget_before(time)
        for part in (self.controllers, self.pools, self.autoscalers, self.controller_leases):
            part.forget_before(time)
        self.nominations.forget_before(time, self.pods.pending)

    def _track(self, source: str) -> Replica:
        if source not in self.replicas:
            if len(self.replicas) >= _MOST_REPLICAS:
                del self.replicas[min(self.replicas, key=lambda name: self.replicas[name].heard)]
            self.replicas[source] = Replica()
        return self.replicas[source]

    def _may_still_run(self, replica: Replica) -> bool:
        """A healthy replica is silent for months, and its lock must still be known when it next speaks."""
        newer = sum(other.heard > replica.heard for other in self.replicas.values())
        return replica.role in ("leader", "standby") and newer < _MOST_SILENT_REPLICAS

    def _follow_election(
        self, step: seen.SeekingLease | seen.LeaseAcquired | seen.LeaseHeldByPeer, time: float, replica: Replica
    ) -> None:
        replica.reached.add(time)
        replica.synced.add(time, reach=0.1)
        replica.role = "leader" if isinstance(step, seen.LeaseAcquired) else "standby"
        if not isinstance(step, seen.LeaseHeldByPeer):
            replica.lock = step.lock or replica.lock
        if not isinstance(step, seen.SeekingLease):
            replica.elected.add(time)
        if replica.role == "leader":
            self._active(replica.actor).work.add(time)

    def _give_verdict(self, actor: str, time: float) -> None:
        activity = self._active(actor)
        activity.verdicts.add(time)
        activity.work.add(time)

    def _active(self, actor: str) -> SchedulerActivity:
        if actor not in self.schedulers:
            if len(self.schedulers) >= MOST_SCHEDULERS:
                del self.schedulers[min(self.schedulers, key=lambda name: self.schedulers[name].work.latest or 0.0)]
            self.schedulers[actor] = SchedulerActivity()
        return self.schedulers[actor]

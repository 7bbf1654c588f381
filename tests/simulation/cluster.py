"""A cluster and its collector in virtual time.

Its schedulers retry, elect and give up at the intervals that were measured on real control planes; tests/recorded has
those runs. A process is a generator that yields how long it sleeps.
"""

import heapq
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, count

from msgspec import structs

from pipeline.model.records import Event, Heartbeat, Lease, LogText, Pod, Record, SourceFault
from tests.simulation import lines

START = 1_772_409_600.0
LEASE_DURATION = 15
RENEW_DEADLINE = 10
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_RACED = ("pods", "nodes", "services", "csinodes", "statefulsets")


@dataclass(eq=False)
class Pods:
    """Pods of one workload that have no node. The scheduler refuses them for as long as they have a `refusal`."""

    pods: list[Pod]
    refusal: str | None
    judged: bool = False


@dataclass
class Replica:
    name: str
    process: object = None
    position: int = 0
    unsent: list[str] = field(default_factory=list)


class Cluster:
    def __init__(self, name="alpha", *, replicas=1, logs=True, labels=None, version="v1.34.3", calm_pace=2.0):
        self.name, self.labels, self.version, self.has_logs = name, labels or {}, version, logs
        self.uid = f"uid-{name}"
        self.created = None
        self.now = START
        self.random = random.Random(name)
        self.replicas = [Replica(f"kube-system/kube-scheduler-{index}") for index in range(replicas)]
        self.revoked = set()
        self.is_collected = True
        self.in_cluster = True
        # Whether the collector reads the logs through the API server, and so knows every replica.
        self.lists_replicas = False
        self.away_since = None
        self.api_failure = "refused"
        self.pending = []
        # While nothing is happening, renewals and heartbeats can be this far apart, to save time.
        self._calm_pace = calm_pace
        self._busy_until = START
        self.lease = None
        self._parts = []
        self._queue = []
        self._order = count()
        for replica in self.replicas:
            self.start(replica)

    # What can happen to it.

    def at(self, seconds_from_start, action, *arguments, **options):
        def process():
            self._busy_until = max(self._busy_until, self.now + 120)
            action(*arguments, **options)
            yield from ()

        self._wake(process(), START + seconds_from_start)

    def after(self, seconds, action, *arguments, **options):
        self.at(self.now - START + seconds, action, *arguments, **options)

    def start(self, replica, parallelism=16):
        replica.process = self._scheduler(replica, parallelism)
        self._wake(replica.process, self.now + self.random.uniform(0.1, 0.5))

    def kill(self, replica):
        replica.process.close()

    def stop(self, replica):
        self.log(replica, lines.TERMINATED)
        self.kill(replica)
        if self.leader is replica:
            self._write_lease(holder="", duration=1, renewed=self.now)

    def restart(self, replica, parallelism=16):
        self.stop(replica)
        self.after(2, self.start, replica, parallelism)

    def restart_all(self):
        for replica in self.replicas:
            self.restart(replica)

    def interrupt_api_server(self, seconds):
        self.away_since = self.now
        self._busy_until = self.now + seconds + 120
        self.after(seconds, self._bring_api_server_back)

    def submit(self, name, size=1, refusal=None, *, namespace="shop", kind="ReplicaSet", **fields):
        owner = f"{name}-7d9c8b6f54" if kind == "ReplicaSet" else name
        pods = [
            Pod(
                source="pods",
                namespace=namespace,
                name=f"{owner}-{''.join(self.random.choices(_ALPHABET, k=5))}",
                created=int(self.now),
                time=int(self.now),
                state="waiting",
                owner_kind=kind,
                owner_name=owner,
                **fields,
            )
            for _ in range(size)
        ]
        self._parts += pods
        self.pending.append(Pods(pods, refusal))
        return self.pending[-1]

    def make_room(self, pods):
        pods.refusal, pods.judged = None, False

    def delete(self, pods):
        self.pending.remove(pods)
        self._parts += [structs.replace(pod, state="gone", time=int(self.now)) for pod in pods.pods]

    def report(self, pod, reason, message, reporter):
        where = {"source": "events", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        self.send(Event(**where, reason=reason, message=message, reporter=reporter, first_time=self.now, time=self.now))

    def send(self, part):
        self._parts.append(part)

    def log(self, replica, text, level="I"):
        if self.has_logs:
            replica.unsent.append(lines.klog(self.now, text, level))

    @property
    def leader(self):
        return next((r for r in self.replicas if self.lease and self.lease.holder.startswith(r.name)), None)

    # Its collector.

    @property
    def pace(self):
        return 2.0 if self.now < self._busy_until else self._calm_pace

    def run_until(self, time):
        """What the collector ships for the time until then; None while it is down."""
        while self._queue and self._queue[0][0] <= time:
            self.now, _, process = heapq.heappop(self._queue)
            if (sleep := next(process, None)) is not None:
                self._wake(process, self.now + sleep)
        self.now = time
        if not self.is_collected:
            return None
        parts, self._parts = [*self._take_logs(), *self._parts, self._heartbeat()], []
        return Record(
            cluster=self.name,
            parts=parts,
            labels=self.labels,
            collector="main",
            cluster_uid=self.uid,
            cluster_created=self.created,
        )

    def _take_logs(self):
        for replica in self.replicas:
            if replica.unsent:
                name, text = replica.name, "".join(replica.unsent)
                yield LogText(source=name, text=text, origin=name, position=replica.position, near=self.now)
                replica.position, replica.unsent = replica.position + len(replica.unsent), []

    def _heartbeat(self):
        logs = ["logs"] if self.has_logs else []
        about = {"time": self.now, "endpoint": lines.SERVER, "in_cluster": self.in_cluster}
        if self.away_since:
            faults = [
                SourceFault(stream, "unreachable", self.away_since, lines.REFUSED, self.api_failure)
                for stream in ("pods", "leases")
            ]
            return Heartbeat(**about, covers=logs, faults=faults)
        pending = Counter()
        for group in self.pending:
            pending[group.pods[0].workload.key] += len(group.pods)
        covers = ["events", "pods", "leases", *logs]
        about["scheduler_logs"] = [replica.name for replica in self.replicas] if self.lists_replicas else None
        return Heartbeat(**about, covers=covers, pending=dict(pending), server_version=self.version)

    # Its control plane.

    def _wake(self, process, time):
        heapq.heappush(self._queue, (time, next(self._order), process))

    def _bring_api_server_back(self):
        self.away_since = None
        for replica in self.replicas:
            for resource in _RACED if replica.process.gi_frame else ():
                self.log(replica, lines.denied(resource), "E")

    def _scheduler(self, replica, parallelism):
        self.log(replica, lines.starting(self.version))
        self.log(replica, lines.configured(parallelism))
        for pause in chain([1, 2, 5, 10, 20], iter(lambda: self.random.uniform(28, 58), None)):
            errors = [lines.WATCH_REFUSED] if self.away_since else [lines.denied(name) for name in sorted(self.revoked)]
            if not errors:
                break
            for error in errors:
                self.log(replica, error, "E")
            yield pause
        yield from self._stand_by(replica)
        yield from self._lead(replica)
        self.log(replica, lines.NOT_RENEWED)
        self.log(replica, lines.LOST, "E")
        self.after(10, self.start, replica, parallelism)

    def _stand_by(self, replica):
        """A lease expires a whole duration after this replica last saw it change, however old it is."""
        self.log(replica, lines.SEEKING)
        seen, seen_at = None, self.now
        while True:
            if self.away_since:
                self.log(replica, lines.LOCK_ERROR, "E")
            elif not self.lease or not self.lease.holder:
                return
            elif self.lease is not seen:
                seen, seen_at = self.lease, self.now
            elif self.now - seen_at >= LEASE_DURATION:
                return
            yield max(self.random.uniform(2, 4.4), self.pace)

    def _lead(self, replica):
        self.log(replica, lines.ACQUIRED)
        transitions = self.lease.transitions + 1 if self.lease else 0
        holder = f"{replica.name}_{transitions}"
        self._write_lease(holder=holder, duration=LEASE_DURATION, acquired=self.now, transitions=transitions)
        failing_since = None
        while failing_since is None or self.now - failing_since < RENEW_DEADLINE:
            if self.away_since:
                failing_since = failing_since or self.now
                self.log(replica, lines.LOCK_ERROR, "E")
            else:
                failing_since = None
                self._write_lease()
                self.schedule()
            yield self.pace

    def _write_lease(self, **changes):
        where = {"source": "leases", "namespace": "kube-system", "name": "kube-scheduler"}
        changes = {"renewed": self.now} | changes
        self.lease = structs.replace(self.lease, **changes) if self.lease else Lease(**where, **changes)
        self._parts.append(self.lease)

    def schedule(self):
        for group in [group for group in self.pending if not group.judged]:
            group.judged = True
            for pod in group.pods:
                self.report(pod, "FailedScheduling" if group.refusal else "Scheduled", group.refusal or "", None)
                state = "refused" if group.refusal else "bound"
                self.send(structs.replace(pod, state=state, message=group.refusal or "", time=int(self.now)))
            if not group.refusal:
                self.pending.remove(group)

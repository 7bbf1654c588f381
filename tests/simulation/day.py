"""A seeded day in a fleet: ordinary life on every cluster, known faults on some, and the score of what paged."""

import random
from dataclasses import dataclass

from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet

OLD, HEALTHY_UPGRADE, BAD_UPGRADE = "v1.33.5", "v1.33.6", "v1.34.1"
_HOUR = 3600
# Each cluster has one thing happen to its control plane at a time.
_SLOT = 1200
_FAULT_LASTS = 900
_ROLLOUT_STEP = 600
_GPU_JOB_SIZE = 10
_LONGEST_GPU_QUEUE = 4 * _HOUR


@dataclass
class Fault:
    cluster: str | None
    alert: str
    start: float
    end: float

    def explains(self, alert):
        is_timely = self.start <= alert.at <= self.end
        return is_timely and (self.cluster, self.alert) == (alert.diagnosis.cluster, alert.name)


class Day:
    def __init__(self, seed, *, clusters=200, hours=24, rollout=30, gpu_pods=5000):
        self.random = random.Random(seed)
        self.length = hours * _HOUR
        self.faults = []
        self.background = 0
        self.clusters = [self._cluster(seed, index) for index in range(clusters)]
        self.fleet = Fleet(*self.clusters)
        self._free = {cluster.name: set(range(1, self.length // _SLOT - 2)) for cluster in self.clusters}
        gpu, *others = self.clusters
        self_hosted = [cluster for cluster in others if cluster.has_logs]
        self.rolled_out = self.random.sample(self_hosted, rollout)
        self._roll_out_bad_role()
        self._churn_gpu_jobs(gpu, gpu_pods)
        rest = [cluster for cluster in others if cluster not in self.rolled_out]
        self._inject_single_faults([cluster for cluster in rest if cluster.has_logs])
        for cluster in self.random.sample(rest, len(rest) // 2):
            self._in_free_slot(cluster, self._upgrade)
        for cluster in self.clusters:
            for happening in (self._restart_api_server, self._hand_over, self._scale_up, self._scale_up, self._deploy):
                self._in_free_slot(cluster, happening)

    def run(self):
        self.fleet.run(self.length)
        return self

    @property
    def pages(self):
        return [alert for alert in self.fleet.alerts if not alert.is_inhibited]

    @property
    def false_alerts(self):
        """Inhibited ones too, and any second alert for one fault."""
        firsts = [next(filter(fault.explains, self.fleet.alerts), None) for fault in self.faults]
        return [alert for alert in self.fleet.alerts if not any(alert is first for first in firsts)]

    @property
    def missed(self):
        return [fault for fault in self.faults if not any(map(fault.explains, self.fleet.alerts))]

    def _cluster(self, seed, index):
        labels = {"region": self.random.choice(["eu", "us", "ap"]), "env": self.random.choice(["prod", "staging"])}
        replicas = self.random.choice([1, 2, 3])
        is_managed = index % 5 == 4
        options = {"replicas": replicas, "logs": not is_managed, "labels": labels, "version": OLD, "calm_pace": 10.0}
        return Cluster(f"c{seed}-{index:03}", **options)

    def _in_free_slot(self, cluster, happening):
        if free := sorted(self._free[cluster.name]):
            slot = self.random.choice(free)
            self._free[cluster.name].remove(slot)
            cluster.at(slot * _SLOT + self.random.uniform(0, 300), happening, cluster)
            self.background += 1

    def _reserve(self, cluster, start, end):
        self._free[cluster.name] -= set(range(int(start // _SLOT) - 1, int(end // _SLOT) + 2))

    # Ordinary life.

    def _restart_api_server(self, cluster):
        cluster.interrupt_api_server(self.random.uniform(3, 7))

    def _hand_over(self, cluster):
        leader = cluster.leader
        if len(cluster.replicas) > 1 and self.random.random() < 0.5:
            cluster.kill(leader)
            cluster.after(40, cluster.start, leader)
        else:
            cluster.restart(leader)

    def _upgrade(self, cluster):
        cluster.version = HEALTHY_UPGRADE
        for index, replica in enumerate(cluster.replicas):
            cluster.after(120 * index, self._restart_api_server, cluster)
            cluster.after(120 * index + 40, cluster.restart, replica)

    def _scale_up(self, cluster):
        pods = cluster.submit("web", self.random.randint(1, 40), lines.NO_CPU)
        word = ("TriggeredScaleUp", "pod triggered scale-up: [{pool 3->4 (max: 9)}]", "cluster-autoscaler")
        cluster.after(self.random.uniform(5, 20), cluster.report, pods.pods[0], *word)
        cluster.after(self.random.uniform(60, 420), cluster.make_room, pods)

    def _deploy(self, cluster):
        pods = cluster.submit("api", self.random.randint(1, 60), lines.NO_CPU)
        cluster.after(self.random.uniform(2, 22), cluster.make_room, pods)

    def _churn_gpu_jobs(self, cluster, pods):
        """About so many pods wait at any time, each job for up to four hours."""

        def submit(name, refusal, wait):
            job = cluster.submit(name, _GPU_JOB_SIZE, refusal, namespace="ml", kind="Job")
            cluster.after(wait, cluster.make_room if self.random.random() < 0.9 else cluster.delete, job)

        standing = pods // _GPU_JOB_SIZE
        arrivals = standing * self.length * 2 // _LONGEST_GPU_QUEUE
        for index in range(standing + arrivals):
            start = 30 if index < standing else self.random.uniform(30, self.length)
            cluster.at(start, submit, f"train-{index}x", lines.NO_GPU, self.random.uniform(60, _LONGEST_GPU_QUEUE))
        start = self.length / 2
        cluster.at(start, submit, "train-mistyped", lines.NO_MATCH, _FAULT_LASTS)
        self._expect(cluster, "failed_scheduling/node_selector", start, start + _FAULT_LASTS)

    # Faults.

    def _expect(self, cluster, alert, start, end):
        self.faults.append(Fault(cluster and cluster.name, alert, start, end))
        if cluster:
            self._reserve(cluster, start, end)

    def _roll_out_bad_role(self):
        def upgrade(cluster):
            cluster.version = BAD_UPGRADE
            cluster.revoked.add("csinodes")
            cluster.restart_all()

        first = self.length / 4
        mended = first + _ROLLOUT_STEP * (len(self.rolled_out) + 1)
        for index, cluster in enumerate(self.rolled_out):
            cluster.at(first + index * _ROLLOUT_STEP, upgrade, cluster)
            cluster.at(mended, cluster.revoked.clear)
            self._expect(cluster, "rbac_denied/missing_permission", first + index * _ROLLOUT_STEP, mended)
            # The incident opens with the third cluster, and each later one must be heard.
            if index > 2:
                self._expect(None, "fleet_spread/rbac_denied", first + index * _ROLLOUT_STEP, mended)
        self._expect(None, "fleet_incident/rbac_denied", first, mended)

    def _inject_single_faults(self, clusters):
        faults = {
            "leader_election/no_leader": self._kill_schedulers,
            "apiserver_unreachable/refused": lambda cluster: cluster.interrupt_api_server(180),
            "telemetry_gap/collector_silent": self._kill_collector,
            "failed_scheduling/volume_unbound": lambda cluster: self._refuse(cluster, "db", lines.NO_VOLUME),
            "scale_up_blocked/max_size": self._exhaust_node_pool,
            "scheduler_stalled/unknown_scheduler": self._name_unknown_scheduler,
        }
        # Faults of one sort are hours apart, so they are no fleet incident.
        starts = range(_HOUR, self.length - _HOUR, 3 * _HOUR)
        chosen = iter(self.random.sample(clusters, len(faults) * len(starts)))
        for alert, fault in faults.items():
            for earliest in starts:
                cluster, start = next(chosen), earliest + self.random.uniform(0, _HOUR / 2)
                cluster.at(start, fault, cluster)
                self._expect(cluster, alert, start, start + _FAULT_LASTS)

    def _kill_schedulers(self, cluster):
        for replica in cluster.replicas:
            cluster.kill(replica)
            cluster.after(_FAULT_LASTS, cluster.start, replica)
        cluster.submit("web", 5)

    def _kill_collector(self, cluster):
        cluster.is_collected = False
        cluster.after(_FAULT_LASTS, setattr, cluster, "is_collected", True)

    def _refuse(self, cluster, name, refusal):
        pods = cluster.submit(name, 3, refusal)
        cluster.after(_FAULT_LASTS, cluster.make_room, pods)
        return pods

    def _exhaust_node_pool(self, cluster):
        pod = self._refuse(cluster, "search", lines.NO_CPU).pods[0]
        word = ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached", "cluster-autoscaler")
        cluster.after(10, cluster.report, pod, *word)

    def _name_unknown_scheduler(self, cluster):
        pods = cluster.submit("etl", 2, scheduler="volcano")
        pods.judged = True
        cluster.after(_FAULT_LASTS, cluster.delete, pods)

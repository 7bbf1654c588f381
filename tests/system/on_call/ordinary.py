"""What happens in a healthy cluster with room to spare. None of it may alert."""

import time

from tests.services.processes import wait_until
from tests.system.on_call.site import NAMESPACE


class OrdinaryDay:
    def __init__(self, site, hold):
        """`hold` is how long pods may wait. What is slow here takes longer than that."""
        self._site, self._cluster, self._slow = site, site.cluster, 1.5 * hold
        self._pool, by_zone = site.add_pool("general", 3, 2, cpu="4")
        self._nodes = [node for nodes in by_zone.values() for node in nodes]
        self._apps = [site.deploy(stem, self._pool, 3, "500m") for stem in ("cart", "search", "mail", "login")]
        self._database = site.deploy("db", self._pool, 3, "500m", kind="StatefulSet")
        self._batch_pool, _ = site.add_pool("batch")
        self._shared_pool, _ = site.add_pool("shared")

    @property
    def lanes(self):
        """Within a lane, one thing happens at a time."""
        return [
            [self.rolling_update, self.scale, self.large_rollout, self.scheduler_restart],
            [self.drain, self.node_loss],
            [self.queued_jobs, self.slow_volume],
            [self.preemption],
        ]

    def rolling_update(self, rng):
        self._cluster.kubectl("rollout", "restart", f"deployment/{rng.choice(self._apps)}", f"--namespace={NAMESPACE}")
        self._wait_until_whole()

    def scale(self, rng):
        replicas = {"spec": {"replicas": rng.randint(1, 6)}}
        self._cluster.patch("apps/v1", "Deployment", rng.choice(self._apps), replicas, NAMESPACE)
        self._wait_until_whole()

    def large_rollout(self, rng):
        self._site.remove(self._site.deploy("wide", self._pool, rng.randint(60, 120), "0"))

    def scheduler_restart(self, _rng):
        self._site.scheduler.stop()
        self._site.start_scheduler()

    def drain(self, rng):
        self._site.drain(node := rng.choice(self._nodes))
        self._wait_until_whole()
        self._cluster.kubectl("uncordon", node)

    def node_loss(self, rng):
        self._cluster.kubelets.stop(node := rng.choice(self._nodes))
        self._cluster.wait_for_nodes(node, ready=False)
        time.sleep(self._slow)
        self._cluster.kubelets.resume(node)
        self._cluster.wait_for_nodes(node)
        self._cluster.wait_for_rollout("StatefulSet", self._database, NAMESPACE, timeout=240)

    def queued_jobs(self, _rng):
        """Twice as many pods as there is room for."""
        runtime = {"test/job-seconds": str(self._slow)}
        job = self._site.deploy("etl", self._batch_pool, 4, kind="Job", annotations=runtime, wait=False)
        wait_until(
            lambda: self._cluster.get("batch/v1", "Job", job, NAMESPACE)["status"].get("succeeded") == 4, timeout=300
        )
        self._site.remove(job, kind="Job")

    def slow_volume(self, _rng):
        claim, mount = self._site.claim_volume()
        name = self._site.deploy("store", self._batch_pool, wait=False, **mount)
        time.sleep(self._slow)
        self._site.provision(claim)
        self._cluster.wait_for_rollout("Deployment", name, NAMESPACE, timeout=240)
        self._site.remove(name)

    def preemption(self, _rng):
        """The victims are a Job's pods, which are slow to shut down and then queue again."""
        times = {"test/job-seconds": "3600", "test/stop-seconds": str(self._slow)}
        options = {"annotations": times, "terminationGracePeriodSeconds": 120, "wait": False}
        job = self._site.deploy("filler", self._shared_pool, 2, kind="Job", **options)
        wait_until(lambda: [pod["status"]["phase"] for pod in self._site.pods(job)] == ["Running"] * 2, timeout=240)
        urgent = self._site.deploy("urgent", self._shared_pool, 1, "2", priorityClassName="urgent")
        self._site.remove(job, kind="Job")
        self._site.remove(urgent)

    def _wait_until_whole(self):
        for name in self._apps:
            self._cluster.wait_for_rollout("Deployment", name, NAMESPACE, timeout=240)

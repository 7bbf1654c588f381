"""What happens in a healthy cluster with room to spare. None of it may alert."""

import time
from contextlib import suppress

from tests.services.control_plane import ApiError, api_path
from tests.services.processes import wait_until
from tests.services.real_cluster import POOL
from tests.system.on_call.site import BILLING, MEDIA, NAMESPACE, PLATFORM, PROVISIONER, is_placed

_FARGATE, _COMPUTE_TYPE = "fargate-scheduler", "eks.amazonaws.com/compute-type"


class OrdinaryDay:
    def __init__(self, site, hold):
        """`hold` is how long pods may wait. What is slow here takes longer than that."""
        self._site, self._cluster, self._hold, self._slow = site, site.cluster, hold, 1.5 * hold
        self._autoscaler = site.autoscaler
        # The nodes that were scaled down or replaced. None of them is lost.
        self.retired = set()
        self._pool, by_zone = site.add_pool("general", 3, 2, cpu="4")
        self._nodes = [node for nodes in by_zone.values() for node in nodes]
        teams = {"cart": NAMESPACE, "search": NAMESPACE, "mail": BILLING, "login": MEDIA}
        self._apps = [site.deploy(stem, self._pool, 3, "500m", team=team) for stem, team in teams.items()]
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
            [self.preemption, self.placeholders],
            [self.queued_runners, self.declined_then_placed, self.node_shutdown],
            [self.fargate_pod, self.provisioner_timeout, self.spot_fallback],
            [self.scale_up, self.scale_down_then_up, self.surge_upgrade_then_scale_up],
        ]

    def rolling_update(self, rng):
        self._site.restart(rng.choice(self._apps))
        self._wait_until_whole()

    def scale(self, rng):
        self._site.scale(rng.randint(1, 6), rng.choice(self._apps))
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
        self._site.remove(job)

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
        self._site.remove(job, urgent)

    def placeholders(self, _rng):
        """They keep room for a service, which takes it in three waves."""
        pool, _ = self._site.add_pool("headroom", cpu="3")
        spare = self._site.deploy("spare", pool, 3, team=PLATFORM, priorityClassName="placeholder")
        service = self._site.deploy("feed", pool, 0, team=MEDIA)
        for replicas in (1, 2, 3):
            self._site.scale(replicas, service)
            self._site.wait_until_whole(service)
            time.sleep(self._slow)
        self._site.remove(spare, service)

    def queued_runners(self, _rng):
        """A CI system makes bare pods, twice as many as there is room for, and deletes each when its job is done."""
        pool, _ = self._site.add_pool("ci")
        runner = self._site.name("runner")
        metadata = {"generateName": f"{runner}-", "labels": {"app": runner}}
        container = {"name": "build", "image": "pause", "resources": {"requests": {"cpu": "1"}}}
        spec = {"containers": [container], "restartPolicy": "Never", "nodeSelector": {POOL: pool}}
        for _ in range(4):
            self._cluster.create_pod(None, PLATFORM, metadata=metadata, **spec)
        time.sleep(self._slow)
        while pods := self._cluster.pods(runner, PLATFORM):
            for pod in filter(is_placed, pods):
                self._cluster.delete("v1", "Pod", pod["metadata"]["name"], PLATFORM)
            time.sleep(2)

    def node_shutdown(self, _rng):
        """The DaemonSet tolerates every taint, so its controller keeps sending pods that the kubelet rejects."""
        pool, _ = self._site.add_pool("edge", 1, 2)
        agent = self._site.deploy(
            "agent", pool, cpu="100m", kind="DaemonSet", team=PLATFORM, tolerations=[{"operator": "Exists"}]
        )
        node, until = self._site.nodes(pool)[0], time.monotonic() + self._slow
        self._cluster.kubelets.stop(node)
        self._cluster.kubelets.report(node, "Ready", False, "KubeletNotReady", "node is shutting down")
        while time.monotonic() < until:
            for pod in self._site.pods(agent):
                if pod["spec"].get("nodeName") == node and pod["status"]["phase"] != "Failed":
                    self._end_for_shutdown(pod)
            time.sleep(1)
        self._cluster.kubelets.resume(node)
        self._site.wait_until_whole(agent)
        self._site.remove(agent)

    def _end_for_shutdown(self, pod):
        reason, message = "Terminated", "Pod was terminated in response to imminent node shutdown."
        if pod["status"]["phase"] == "Pending":
            reason, message = "NodeShutdown", "Pod was rejected as the node is shutting down."
            self._site.write_event(pod, "kubelet", reason, message, "Warning")
            message = f"Pod was rejected: {message}"
        status = {"status": {"phase": "Failed", "reason": reason, "message": message}}
        # The controller may have deleted the pod meanwhile.
        with suppress(ApiError):
            self._cluster.patch("v1", "Pod", f"{pod['metadata']['name']}/status", status, PLATFORM)

    def fargate_pod(self, _rng):
        """Fargate says nothing until the pod's own machine has started, and removes the node with the pod."""
        name = self._site.deploy("hook", None, team=BILLING, wait=False, nodeSelector={}, schedulerName=_FARGATE)
        time.sleep(self._slow)
        node, (pod,) = self._site.name("fargate-ip-"), self._site.pods(name)
        taint = {"key": _COMPUTE_TYPE, "value": "fargate", "effect": "NoSchedule"}
        self._cluster.create_node(node, labels={_COMPUTE_TYPE: "fargate"}, taints=[taint], cpu="1", pods=1)
        pod_name = pod["metadata"]["name"]
        binding = {"metadata": {"name": pod_name}, "target": {"kind": "Node", "name": node}}
        self._cluster.apiserver.request("POST", api_path("v1", "Pod", f"{pod_name}/binding", BILLING), binding)
        self._site.write_event(pod, _FARGATE, "Scheduled", f"Successfully assigned {BILLING}/{pod_name} to {node}")
        self._site.wait_until_whole(name)
        self._site.remove(name)
        wait_until(lambda: not self._site.pods(name))
        self._cluster.remove_nodes(node)

    def provisioner_timeout(self, _rng):
        pool, _ = self._site.add_pool("disks")
        claim, mount = self._site.claim_volume()
        name = self._site.deploy("archive", pool, wait=False, **mount)
        about, reporter = self._cluster.get("v1", "PersistentVolumeClaim", claim, NAMESPACE), f"{PROVISIONER}_csi-0_1"
        trying = f'External provisioner is provisioning volume for claim "{NAMESPACE}/{claim}"'
        failure = 'failed to provision volume with StorageClass "disk": '
        failure += "rpc error: code = DeadlineExceeded desc = context deadline exceeded"
        self._site.write_event(about, reporter, "Provisioning", trying)
        time.sleep(5)
        self._site.write_event(about, reporter, "ProvisioningFailed", failure, "Warning")
        self._site.write_event(about, reporter, "Provisioning", trying)
        time.sleep(self._slow)
        self._site.provision(claim)
        self._site.write_event(about, reporter, "ProvisioningSucceeded", f"Successfully provisioned volume {claim}")
        self._site.wait_until_whole(name)
        self._site.remove(name)

    def scale_up(self, _rng):
        pool, _ = self._site.add_pool("elastic")
        with self._autoscaler.managing(pool):
            self._outgrow(pool, self._site.deploy("web", pool, 2))

    def scale_down_then_up(self, _rng):
        pool, _ = self._site.add_pool("elastic", 1, 2)
        name = self._site.deploy("web", pool, 2)
        with self._autoscaler.managing(pool):
            self._autoscaler.scale_down(pool, node := self._site.nodes(pool)[-1])
            self.retired.add(node)
            self._site.wait_until_whole(name)
            self._outgrow(pool, name)

    def surge_upgrade_then_scale_up(self, _rng):
        pool, _ = self._site.add_pool("upgraded")
        name, (old,) = self._site.deploy("web", pool, 2), self._site.nodes(pool)
        # Nodes that join within seconds of each other are one batch, and neither replaces the other.
        time.sleep(10)
        self._boot(self._site.add_node(pool, ready=False), 5)
        self._site.drain(old)
        self._site.wait_until_whole(name)
        self._cluster.remove_nodes(old)
        self.retired.add(old)
        with self._autoscaler.managing(pool):
            self._outgrow(pool, name)

    def _outgrow(self, pool, name):
        """The pool's one node is full. A second team rides along on the new node, and gets no event."""
        self._site.scale(3, name)
        rider = self._site.deploy("rider", pool, team=BILLING, wait=False)
        self._site.refused_pod(rider)
        self._autoscaler.scale_up(pool, self._site.refused_pod(name))
        time.sleep(self._hold / 2)
        self._boot(self._site.add_node(pool, ready=False), self._slow)
        self._site.wait_until_whole(name, rider)
        self._site.remove(name, rider)

    def spot_fallback(self, _rng):
        labels = {"example.com/tier": self._site.name("tier")}
        spot, on_demand = (self._site.add_pool(stem, labels=labels)[0] for stem in ("spot", "ondemand"))
        name = self._site.deploy("encoder", None, 4, team=MEDIA, nodeSelector=labels)
        with self._autoscaler.managing(spot), self._autoscaler.managing(on_demand):
            self._site.scale(5, name)
            self._autoscaler.scale_up(spot, pod := self._site.refused_pod(name))
            time.sleep(2)
            self._autoscaler.fail_for_capacity(spot)
            time.sleep(self._hold / 3)
            self._autoscaler.scale_up(on_demand, pod)
            time.sleep(self._hold / 2)
            self._boot(self._site.add_node(on_demand, labels=labels, ready=False), self._slow)
            self._site.wait_until_whole(name)
        self._site.remove(name)

    def declined_then_placed(self, _rng):
        pool, _ = self._site.add_pool("capped")
        leaving = self._site.deploy("export", pool, 2, team=BILLING)
        with self._autoscaler.managing(pool, maximum=1):
            name = self._site.deploy("web", pool, wait=False)
            self._autoscaler.decline(self._site.refused_pod(name), "1 max node group size reached")
            time.sleep(self._hold / 3)
            self._site.scale(1, leaving)
            self._site.wait_until_whole(name)
        self._site.remove(name, leaving)

    def _boot(self, node, seconds):
        time.sleep(seconds)
        self._cluster.kubelets.resume(node)
        self._cluster.wait_for_nodes(node)

    def _wait_until_whole(self):
        self._site.wait_until_whole(*self._apps)

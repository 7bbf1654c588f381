"""A real API server and scheduler, in which pods get stuck and are deleted while the faults go on."""

import random
import threading
from contextlib import ExitStack
from http.client import HTTPException

from tests.services.control_plane import ApiError, ControlPlane
from tests.services.kubelet import Kubelet
from tests.services.processes import wait_until
from tests.sources.live.relay import Relay
from tests.sources.support import as_collector

NAME = "real"
_STUCK_AT_ONCE = 3


class RealCluster(threading.Thread):
    """Its collector reads events, pods, leases and the scheduler's log, over a `network` that can fail."""

    def __init__(self, folder, seed):
        super().__init__(daemon=True)
        self.control_plane = ControlPlane(folder / "kubernetes")
        # Each pod that the scheduler has refused, and whether it is still there.
        self.refused = {}
        self.winding_down, self.finished = threading.Event(), threading.Event()
        self._random = random.Random(seed)
        self._opened = ExitStack()

    def __enter__(self):
        with ExitStack() as opened:
            opened.enter_context(self.control_plane)
            self.network = opened.enter_context(Relay(self.control_plane))
            self.kubeconfig = self.network.kubeconfig(as_collector(self.control_plane))
            self.control_plane.create_node("worker")
            # With an election, it would exit whenever the API server restarts.
            opened.enter_context(Kubelet(self.control_plane)).add_pod().start_scheduler("--leader-elect=false", "-v=2")
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *_):
        self.winding_down.set()
        self._opened.close()

    def run(self):
        while True:
            self._add_stuck_pod(f"pod{len(self.refused)}x")
            if len(stuck := [name for name, is_there in self.refused.items() if is_there]) > _STUCK_AT_ONCE:
                self._remove_pod(self._random.choice(stuck[:-1]))
            if self.winding_down.wait(self._random.uniform(2, 5)):
                break
        self.finished.set()

    def _add_stuck_pod(self, name):
        def has_event():
            events = self.control_plane.get("v1", "Event")["items"]
            return any(each["involvedObject"]["name"] == name for each in events)

        def is_refused():
            pod = self.control_plane.get("v1", "Pod", name) or self.control_plane.create_pod(
                name, nodeSelector={"no": "such"}
            )
            return pod["status"].get("conditions")

        _keep_trying(is_refused)
        # A pod that comes and goes while its collector is down is known only from its event.
        _keep_trying(has_event)
        self.refused[name] = True

    def _remove_pod(self, name):
        _keep_trying(
            lambda: not self.control_plane.get("v1", "Pod", name) or self.control_plane.delete("v1", "Pod", name)
        )
        self.refused[name] = False


def _keep_trying(action):
    def attempt():
        try:
            return action()
        except (OSError, HTTPException, ApiError):
            return None

    wait_until(attempt, "the API server and the scheduler", timeout=400, interval=0.5)

"""Schedulers that write their logs in real time, and what an undisturbed engine makes of the same lines."""

import heapq
import random
import threading
import time
from itertools import count

from pipeline.engine import LocalEngine
from pipeline.model.records import Heartbeat, LogText, Record
from tests.simulation import lines
from tests.sources.relay import shapes

# Each cluster whose log file a collector follows, and how far off its clock is. One more comes through the relay.
FOLLOWED = {"east": 0, "west": 0, "north": 0, "ahead": 3600, "behind": -3600}
CLUSTERS = FOLLOWED | {shapes.CLUSTER: 0}
_STEP = 0.25
_REFUSALS = (lines.NO_CPU, lines.NO_MATCH, lines.CORDONED, lines.NO_VOLUME)


def _refused(pod, message):
    return f'schedule_one.go:1055] "Unable to schedule pod; no fit; waiting" pod="{pod}" err="{message}"'


def _bound(pod):
    return f'schedule_one.go:314] "Successfully bound pod to node" pod="{pod}" node="worker-1"'


class Workload(threading.Thread):
    def __init__(self, folder, seed, policy, shipper):
        super().__init__(daemon=True)
        self.paths = {cluster: folder / f"{cluster}.log" for cluster in FOLLOWED}
        self._shipper = shipper
        self._step = 0
        self.undisturbed = []
        self.winding_down, self.finished = threading.Event(), threading.Event()
        self._random = random.Random(seed)
        self._engine = LocalEngine(policy)
        self._positions = dict.fromkeys(CLUSTERS, 0)
        self._due, self._order = [], count()
        self._lock = threading.Lock()
        for path in self.paths.values():
            path.touch()
        for cluster in CLUSTERS:
            for text in (lines.starting("v1.34.3"), lines.SEEKING, lines.ACQUIRED):
                self._log(cluster, 0, text)
            # This one is never placed.
            self._log(cluster, 1, _refused(f"shop/stuck-{cluster}-7d9c8b6f54-bcdfg", lines.NO_MATCH))

    def run(self):
        for step in count():
            self._step = step
            if not self.winding_down.is_set():
                self._plan(step)
            due = {cluster: [] for cluster in CLUSTERS}
            while self._due and self._due[0][0] <= step:
                *_, cluster, text = heapq.heappop(self._due)
                due[cluster].append(text)
            for cluster, texts in due.items():
                self._write(cluster, texts)
            self.undisturbed += self._engine.tick(time.time())
            if self.winding_down.is_set() and not self._due:
                break
            time.sleep(_STEP)
        self.finished.set()

    def hold_on_each(self, clusters, pod):
        """It is stuck from the start, until the function that is returned is called."""

        def mend():
            for cluster in clusters:
                self._log(cluster, self._step + 1, _bound(pod))

        for cluster in clusters:
            self._log(cluster, 1, _refused(pod, lines.NO_MATCH))
        return mend

    def append(self, cluster, text):
        """A line that the undisturbed run does not see."""
        with self._lock, self.paths[cluster].open("a") as log:
            log.write(text)

    def _plan(self, step):
        for cluster in CLUSTERS:
            for index in range(5):
                self._log(cluster, step, _bound(f"web/front-7d9c8b6f54-{step}x{index}"))
        if step % 4 == 0:
            # Every so often the same workload is stuck on several clusters, and is mended on one after another.
            clusters = (
                self._random.sample(list(CLUSTERS), 3) if step % 60 == 20 else [self._random.choice(list(CLUSTERS))]
            )
            refusal = self._random.choice(_REFUSALS)
            for cluster in clusters:
                lasts = self._random.randint(24 if clusters[1:] else 2, 60)
                for suffix in ("bcdfg", "hjklm", "npqrs"):
                    pod = f"shop/app{step}x-7d9c8b6f54-{suffix}"
                    self._log(cluster, step, _refused(pod, refusal))
                    self._log(cluster, step + lasts, _bound(pod))

    def _log(self, cluster, step, text):
        heapq.heappush(self._due, (step, next(self._order), cluster, text))

    def _write(self, cluster, texts):
        now = time.time() + CLUSTERS[cluster]
        entries = [lines.klog(now + index / 1e5, each) for index, each in enumerate(texts)]
        text = "".join(entries)
        if cluster in FOLLOWED:
            self.append(cluster, text)
        else:
            for index, entry in enumerate(entries):
                self._shipper.ship(now + index / 1e5, entry.rstrip("\n"))
        log = LogText(source=cluster, text=text, origin=cluster, position=self._positions[cluster], near=now)
        self._positions[cluster] += len(texts)
        parts = [*([log] if text else []), Heartbeat(time=now, covers=["logs"])]
        self.undisturbed += self._engine.apply(Record(cluster=cluster, parts=parts, collector="undisturbed"))

"""Seconds from a fault in a real control plane to its alert in Alertmanager's API, with every setting at its default.

The collector, Kafka, the worker and the notifier are in line, as in tests/sources/live/test_faults.py.
"""

import argparse
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import note
from tests.services.alertmanager import Alertmanager
from tests.services.control_plane import ControlPlane
from tests.services.kafka import Kafka
from tests.services.kubelet import Kubelet
from tests.services.processes import Children
from tests.sources.live.chain import SELECTOR, Chain


def missing_permission(chain, scheduler):
    chain.control_plane.revoke("csinodes")
    scheduler.stop()
    chain.start_scheduler()
    return "rbac_denied/missing_permission"


def dead_scheduler(chain, scheduler):
    scheduler.kill()
    chain.create_workload("web", 5)
    return "leader_election/no_leader"


def unmatched_selector(chain, _):
    chain.create_workload("web", 300, nodeSelector=SELECTOR)
    return "failed_scheduling/node_selector"


def api_server_away(chain, _):
    chain.control_plane.apiserver.kill()
    return "apiserver_unreachable/refused"


def dead_collector(chain, _):
    chain.collector.kill()
    return "telemetry_gap/collector_silent"


_SETTING_UP_SECONDS = 300
# Each fault comes with the scheduler's pod, if its log is to be read, and the target in seconds.
FAULTS = {
    "missing-permission": (missing_permission, "kube-scheduler-1", 60),
    "dead-scheduler": (dead_scheduler, "kube-scheduler-1", 25),
    "dead-scheduler-no-log": (dead_scheduler, None, 30),
    "unmatched-selector": (unmatched_selector, "kube-scheduler-1", 45),
    "api-server-away": (api_server_away, "kube-scheduler-1", 30),
    "dead-collector": (dead_collector, "kube-scheduler-1", 90),
}


def measure(inject, pod, kafka, alertmanager, peaks, all_ready):
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        control_plane = running.enter_context(ControlPlane(folder / "cluster"))
        kubelet = running.enter_context(Kubelet(control_plane))
        children = Children(folder)
        running.callback(children.kill_all)
        chain = Chain(control_plane, kubelet, kafka, alertmanager, children, env={})
        chain.start_collector()
        scheduler = chain.start_leader(pod)
        chain.wait_for_the_pipeline()
        all_ready.wait(_SETTING_UP_SECONDS)
        began = time.time()
        alert = inject(chain, scheduler)
        seconds = chain.wait_for_alerts(alert) - began
        assert chain.ever_alerting() == {alert}, chain.describe()
        for child in filter(lambda child: child.running, children.started):
            command = child.log_path.name.partition("-")[0]
            peaks[command] = max(peaks[command], peak_mebibytes(child))
        return seconds


def peak_mebibytes(child):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.process.pid}/status").read_text())[1]) // 1024


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    parser.add_argument("--fault", action="append", choices=FAULTS, help="Default: all.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--together", action="store_true", help="Inject the faults at once, each in its own cluster.")
    arguments = parser.parse_args()
    names, peaks = arguments.fault or list(FAULTS), Counter()
    all_ready = threading.Barrier(len(names) if arguments.together else 1)

    def times_of(name):
        inject, pod, _ = FAULTS[name]
        return sorted(measure(inject, pod, kafka, alertmanager, peaks, all_ready) for _ in range(arguments.runs))

    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder) / "kafka") as kafka,
        Alertmanager(Path(folder) / "alertmanager") as alertmanager,
        ThreadPoolExecutor(all_ready.parties) as threads,
    ):
        for name, times in zip(names, threads.map(times_of, names), strict=True):
            measured = ", ".join(f"{each:.1f}" for each in times)
            print(f"{name:24} target {FAULTS[name][2]:3} s   measured {measured} s", flush=True)
            note(f"{name}, s", times[0])
    print("peak memory:", ", ".join(f"{command} {size} MiB" for command, size in peaks.items()))


if __name__ == "__main__":
    main()

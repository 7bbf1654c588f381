"""Seconds from a fault in a real control plane to its alert in Alertmanager's API, with every setting at its default.

The collector, Kafka, the worker and the notifier are in line, as in tests/sources/live/test_faults.py.
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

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


# Each with the scheduler's pod, if its log is to be read, and the target in seconds.
FAULTS = {
    "missing-permission": (missing_permission, "kube-scheduler-1", 60),
    "dead-scheduler": (dead_scheduler, "kube-scheduler-1", 25),
    "dead-scheduler-no-log": (dead_scheduler, None, 30),
    "unmatched-selector": (unmatched_selector, "kube-scheduler-1", 45),
    "api-server-away": (api_server_away, "kube-scheduler-1", 30),
    "dead-collector": (dead_collector, "kube-scheduler-1", 90),
}


def measure(inject, pod, kafka, alertmanager, peaks):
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
    arguments = parser.parse_args()
    peaks = Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder) / "kafka") as kafka,
        Alertmanager(Path(folder) / "alertmanager") as alertmanager,
    ):
        for name in arguments.fault or FAULTS:
            inject, pod, target = FAULTS[name]
            times = sorted(measure(inject, pod, kafka, alertmanager, peaks) for _ in range(arguments.runs))
            print(
                f"{name:24} target {target:3} s   measured {', '.join(f'{each:.1f}' for each in times)} s", flush=True
            )
    print("peak memory:", ", ".join(f"{command} {size} MiB" for command, size in peaks.items()))


if __name__ == "__main__":
    main()

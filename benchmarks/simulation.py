"""Precision and recall over a simulated day of 200 clusters: `python -m benchmarks.simulation [SEED]`."""

import argparse
import sys
from statistics import median

from benchmarks.figures import note
from tests.simulation.day import Day


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    for size in ("--clusters", "--hours", "--rollout", "--gpu-pods"):
        parser.add_argument(size, type=int)
    day = Day(**vars(parser.parse_args())).run()
    alerts, faults = day.fleet.alerts, day.faults
    print(f"{len(day.clusters)} clusters, {day.fleet.records:,} records, {day.background:,} harmless happenings")
    print(f"{len(day.fleet.latest):,} diagnoses, {len(alerts)} alerts, {len(day.pages)} pages after inhibition")
    print(f"precision {len(alerts) - len(day.false_alerts)}/{len(alerts)}")
    print(f"recall {len(faults) - len(day.missed)}/{len(faults)}")
    delays = [alert.at - fault.start for fault in faults if fault.cluster for alert in filter(fault.explains, alerts)]
    print(f"fault to alert: median {median(delays):.0f} s, longest {max(delays):.0f} s")
    note("fault to alert, median s", median(delays))
    note("fault to alert, longest s", max(delays))
    for incident in day.fleet.found("fleet_incident"):
        earlier = [page for page in day.pages if page.diagnosis.id in incident.facts["members"]]
        print(f"fleet incident after {len(earlier)} earlier pages: {incident.summary}")
    for alert in day.false_alerts:
        print(f"false alert at {alert.at:.0f} s on {alert.diagnosis.cluster}: {alert.diagnosis.summary}")
    for fault in day.missed:
        print(f"missed: {fault}")
    print(f"still firing at the end: {day.fleet.firing or 'nothing'}")
    return bool(day.false_alerts or day.missed or day.fleet.firing)


if __name__ == "__main__":
    sys.exit(main())

"""An ordinary day gives no alert; then each fault gives one, with the right root and a first fix that works.

`make soak` runs the long form. SOAK_ONLY chooses by name, with commas between: faults, things of the ordinary day,
`faults` or `ordinary` for all of either. For example, SOAK_ONLY=tainted_pool,scale_up.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.system.on_call import kueue
from tests.system.on_call.drill import Drill
from tests.system.on_call.faults import ALONE, FAULTS
from tests.system.on_call.ordinary import OrdinaryDay
from tests.system.on_call.pager import Pager, name_of
from tests.system.on_call.site import running_site

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(3600)]

IS_LONG = os.environ.get("SOAK") == "long"
SEED = int(os.environ.get("SOAK_SEED", "1"))
ONLY = os.environ.get("SOAK_ONLY")
ORDINARY_SECONDS = 480 if IS_LONG and not ONLY else 0
# The long form has the default pending hold. The holds of five minutes and more are cut in both.
HOLDS = {"pending_hold": 30 if IS_LONG else 15, "provisioning_hold": 90, "autoscaler_hold": 180, "batch_hold": 180}
# Other tests have the rest.
SHORT_FORM = [
    "rolling_update",
    "scale",
    "large_rollout",
    "scheduler_restart",
    "drain",
    "node_loss",
    "queued_jobs",
    "slow_volume",
    "preemption",
    "queued_runners",
    "fargate_pod",
    "disk_pressure",
    "unknown_scheduler",
    "tainted_pool",
]
CHOSEN = set(ONLY.split(",") if ONLY else ["ordinary", "faults"] if IS_LONG else SHORT_FORM)
# By what happens: a diagnosis which shows that `watch` saw it, and chose not to alert.
NOTICED = {
    "drain": "nodes_unavailable/drained",
    "node_loss": "nodes_unavailable/not_ready",
    "preemption": "preemption/evicted",
    "queued_runners": "failed_scheduling/insufficient_resources",
    "scale_up": "failed_scheduling/insufficient_resources",
    "spot_fallback": "scale_up_blocked/cloud_capacity",
    "node_shutdown": "node_rejected/other",
}


def side_by_side(work, lanes):
    with ThreadPoolExecutor(max(len(lanes), 1)) as threads:
        return list(threads.map(work, lanes))


def live_through(actions, rng, until):
    """Each action at least once, in a random order. Returns how often each ran."""
    done = Counter()
    while not done or time.monotonic() < until:
        for action in rng.sample(actions, len(actions)):
            if done[action.__name__] and time.monotonic() >= until:
                break
            action(rng)
            done[action.__name__] += 1
            time.sleep(rng.uniform(0, 15 * IS_LONG))
    return done


def spend_the_day(day, rng):
    lanes = [[each for each in lane if CHOSEN & {each.__name__, "ordinary"}] for lane in day.lanes]
    seeded, until = [(lane, random.Random(rng.random())) for lane in lanes if lane], time.monotonic() + ORDINARY_SECONDS
    return sum(side_by_side(lambda each: live_through(*each, until), seeded), Counter())


def suffer_the_faults(drill, rng):
    lanes = {}
    for fault in rng.sample(FAULTS, len(FAULTS)):
        if CHOSEN & {fault.name, "faults"}:
            lanes.setdefault(fault.lane, []).append(fault)
    alone = lanes.pop(ALONE, [])
    side_by_side(lambda lane: list(map(drill.run, lane)), lanes.values())
    for fault in alone:
        drill.run(fault)


def test_an_ordinary_day_is_quiet_and_each_fault_is_one_alert(tmp_path, children):
    rng = random.Random(SEED)
    with running_site(tmp_path / "site") as site:
        kueue.install(site.cluster)
        pager = Pager(site, children, "--log-file", tmp_path / "site/scheduler-*.log", **HOLDS)
        day = OrdinaryDay(site, HOLDS["pending_hold"])
        known = {each.__name__ for lane in day.lanes for each in lane} | {fault.name for fault in FAULTS}
        assert known | {"ordinary", "faults"} >= CHOSEN

        done = spend_the_day(day, rng)
        quiet, false_alarms = Counter(map(name_of, pager.latest())), pager.alerts()
        print(f"\nordinary: {dict(done)}\ndiagnoses: {dict(quiet)}\nalerts: {len(false_alarms)}", flush=True)
        for alert in false_alarms:
            print(f"    WRONG: {name_of(alert)}: {alert['summary']}", flush=True)

        drill = Drill(site, pager, HOLDS["pending_hold"], settle_seconds=15 if IS_LONG else 3)
        suffer_the_faults(drill, rng)
        outcomes, alerts = drill.outcomes, pager.alerts()
        right = sum(each.fault.root_cause in map(name_of, each.alerts) for each in outcomes)
        print(f"precision {right}/{len(alerts)}, recall {right}/{len(outcomes)}")
        commands, mended = (
            sum(bool(each.command) for each in outcomes),
            sum(each.was_mended_by_fix for each in outcomes),
        )
        print(f"first fixes run: {commands}, of which {mended} changed the cluster and mended the fault")

        assert false_alarms == [], pager.describe()
        assert {NOTICED[name] for name in done.keys() & NOTICED.keys()} <= quiet.keys()
        removals = [each for each in pager.revisions() if name_of(each) == "nodes_unavailable/removed"]
        assert [each["summary"] for each in removals if day.retired & set(each["facts"]["nodes"])] == []
        assert [str(each) for each in outcomes if each.problems] == [], pager.describe()
        assert [each for each in alerts if not any(each in outcome.alerts for outcome in outcomes)] == []

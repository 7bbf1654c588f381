"""An ordinary day gives no alert; then each fault gives one, with the right root. `make soak` runs the long form."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.system.on_call import faults
from tests.system.on_call.ordinary import OrdinaryDay
from tests.system.on_call.pager import Pager, name_of
from tests.system.on_call.site import running_site

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(3600)]

IS_LONG = os.environ.get("SOAK") == "long"
SEED = int(os.environ.get("SOAK_SEED", "1"))
ORDINARY_SECONDS = 600 if IS_LONG else 0
# The long form has the default holds, but for the five minutes that a provisioner is given.
HOLDS = {"pending_hold": 30, "provisioning_hold": 90} if IS_LONG else {"pending_hold": 15}
# Other tests have the rest.
SHORT_FAULTS = [faults.disk_pressure, faults.unknown_scheduler]


def live_through(actions, rng, until):
    """Each action at least once, in a random order. Returns how often each ran."""
    done = Counter()
    while not done or time.monotonic() < until:
        for action in rng.sample(actions, len(actions)):
            action(rng)
            done[action.__name__] += 1
            time.sleep(rng.uniform(0, 15 * IS_LONG))
    return done


def alerts_for(fault, site, pager):
    known = len(pager.alerts())
    with fault(site):
        with suppress(TimeoutError):
            pager.watch.wait_until(lambda: len(pager.alerts()) > known, timeout=200)
        # For any second alert to show.
        time.sleep(15 if IS_LONG else 3)
    pager.watch.wait_until(lambda: not any(each["alerting"] for each in pager.latest()), pager.describe, timeout=200)
    return [name_of(each) for each in pager.alerts()[known:]]


def test_an_ordinary_day_is_quiet_and_each_fault_is_one_alert(tmp_path, children):
    rng = random.Random(SEED)
    with running_site(tmp_path / "site") as site:
        pager = Pager(site, children, "--log-file", tmp_path / "site/scheduler-*.log", **HOLDS)
        lanes, until = OrdinaryDay(site, HOLDS["pending_hold"]).lanes, time.monotonic() + ORDINARY_SECONDS
        with ThreadPoolExecutor(len(lanes)) as threads:
            runs = [threads.submit(live_through, lane, random.Random(rng.random()), until) for lane in lanes]
            done = sum((run.result() for run in runs), Counter())
        quiet = Counter(map(name_of, pager.latest()))
        print(f"\nordinary: {dict(done)}\ndiagnoses: {dict(quiet)}\nalerts: {len(pager.alerts())}")
        assert pager.alerts() == [], pager.describe()
        assert {"nodes_unavailable/drained", "nodes_unavailable/not_ready", "preemption/evicted"} <= quiet.keys()

        chosen = list(faults.ROOT_CAUSES) if IS_LONG else SHORT_FAULTS
        got = {}
        for fault in rng.sample(chosen, len(chosen)):
            got[fault] = alerts_for(fault, site, pager)
            print(f"{fault.__name__}: {got[fault]}", flush=True)
        right = sum(faults.ROOT_CAUSES[fault] in alerts for fault, alerts in got.items())
        print(f"precision {right}/{len(pager.alerts())}, recall {right}/{len(got)}")
        assert got == {fault: [faults.ROOT_CAUSES[fault]] for fault in got}, pager.describe()

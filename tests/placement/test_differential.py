"""Random clusters on the real scheduler: we must count as it does, and it must bind the pod after our first fix.

TEST_RANDOM_CLUSTERS is how many clusters there are, and TEST_FIRST_SEED where to start. With TEST_FIX_EVERY=5, a fix
is carried out in only every fifth.
"""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from subprocess import SubprocessError

import pytest

from tests.placement.miscounted_cluster import LAYOUTS, MiscountedCluster
from tests.placement.random_cluster import RandomCluster
from tests.placement.stage import APISERVER_FLAGS, Stage
from tests.services.control_plane import ControlPlane
from tests.services.processes import wait_until

pytestmark = pytest.mark.kubernetes

CLUSTERS = int(os.environ.get("TEST_RANDOM_CLUSTERS", "60"))
FIRST_SEED = int(os.environ.get("TEST_FIRST_SEED", "0"))
FIX_EVERY = int(os.environ.get("TEST_FIX_EVERY", "1"))
# A short run goes on until the scheduler has used every wording.
MOST_EXTRA = 400

# Finer than a cause, and independent of the product's own reading of the message.
WORDINGS = {
    "cordon": "were unschedulable",
    "taint": "untolerated taint",
    "label": "Pod's node affinity/selector",
    "port": "free ports",
    "pod_count": "Too many pods",
    "resource": "Insufficient",
    "disk": "no available disk",
    "claim_in_use": "ReadWriteOncePod",
    "attach_limit": "max volume count",
    "volume_affinity": "volume node affinity|PersistentVolume's node affinity|no available volume zone",
    "no_volume": "available persistent volumes",
    "no_capacity": "enough free storage",
    "spread_label": "missing required label",
    "skew": "topology spread constraints$",
    "affinity": "match pod affinity rules",
    "anti_affinity": "match pod anti-affinity rules",
    "repelled": "existing pods anti-affinity",
    "claim": "(?i)persistentvolume",
    "devices": "cannot allocate all claims",
    "devices_elsewhere": "resourceclaim not available on the node",
    "device_claim": "device class .* does not exist",
    "feature": "Pod's required features",
    "no_driver": "CSI driver is not installed",
}
FIRST_MINOR = {"feature": 36, "no_driver": 37}


def scheduler_totals(message):
    total, filters = re.match(r"0/(\d+) nodes are available: (.*?)\.(?: |$)", message).groups()
    entries = [entry.split(" ", 1) for entry in filters.split(", ")] if filters[0].isdigit() else [(total, filters)]
    totals = Counter(nodes=int(total))
    for count, text in entries:
        if "didn't satisfy plugin" not in text:
            rule = next(rule for rule, wording in WORDINGS.items() if re.search(wording, text))
            totals[text if rule == "resource" else rule] += int(count)
    return totals


def our_totals(found):
    reasons = [reason for judged in found.nodes for reason in judged.reasons]
    names = (f"Insufficient {each.subject}" if each.rule == "resource" else each.rule for each in reasons)
    return Counter(names, nodes=len(found.nodes))


def disagreement(found, node, message):
    if node:
        fits = any(judged.node.name == node and not judged.blockers for judged in found.nodes)
        return None if fits else f"bound to {node}, but: {found.summary}"
    if not found.nodes[0].blockers or not message.startswith("0/") or scheduler_totals(message) != our_totals(found):
        return f"{message}, but we count {dict(our_totals(found))}"
    return None


def preemption_differs(found, message, stage, step=0):
    """Each futile preemption is a step, and so is what follows them."""
    ours = [*found.preemption.futile, found.preemption][step]
    if not ours.node and stage.preempted() == (None, []):
        return None
    if step or (ours.node and stage.preempted()[0]):
        with suppress(TimeoutError):
            # The victims are evicted one by one, after the nomination. One that is terminating already is left alone.
            wait_until(lambda: matches(stage.preempted(), ours, stage.terminating), timeout=30, interval=0.05)
            return None
    return f"{message} It preempted {stage.preempted()}, but: {found.preemption.summary}"


def sequel_differs(found, stage):
    for step, futile in enumerate(found.preemption.futile, 1):
        stage.let_go_together(futile.victims)
        if difference := preemption_differs(found, f"After {futile}:", stage, step):
            return difference
    return None


def matches(preempted, ours, terminating):
    node, victims = preempted
    return node == ours.node and set(victims) - terminating == set(ours.victims) - terminating


def compare(stage, make_cluster, tally):
    """The scheduler watches each kind by itself, and may see the pod before the rest. A real difference stays."""
    for pause in (0.05, 1, 4, 20):
        # Anew each time, since the scheduler has acted on the cluster if it preempted or allocated.
        stage.set_up(make_cluster())
        time.sleep(pause)
        found = stage.submit()
        fits = not found.nodes[0].blockers
        node, message = wait_until(lambda: stage.outcome(bind_volumes=fits), interval=0.02)  # noqa: B023
        difference = disagreement(found, node, message) or (message and preemption_differs(found, message, stage))
        if not difference:
            break
        tally["asked again"] += 1
    return found, message, difference


def why_not_bound(found, fix, stage, tally):
    def is_bound_within(seconds):
        with suppress(TimeoutError):
            return wait_until(lambda: (stage.outcome(bind_volumes=True) or [None])[0], timeout=seconds, interval=0.05)

    try:
        stage.carry_out(fix) if fix else stage.let_go(found.preemption.victims)
    except SubprocessError as error:
        return str(error)
    if is_bound_within(5):
        return None
    # Not every change wakes a pod: a new node does not, if other pods' anti-affinity refused it.
    # The scheduler would try again after five minutes; a new one tries at once.
    tally["scheduler restarted"] += 1
    stage.restart_scheduler()
    return (
        None
        if is_bound_within(60)
        else f"{(fix or found.preemption).summary} That left {stage.outcome(bind_volumes=False)}"
    )


def follow_through(found, stage, tally, actions):
    if found.preemption.outcome == "possible":
        fault = sequel_differs(found, stage) or why_not_bound(found, None, stage, tally)
        tally["bound once its victims had gone"] += not fault
        return fault
    if not found.fixes:
        is_hopeless = any(each.rule == "devices_elsewhere" for each in found.nodes[0].blockers)
        tally["no fix"] += 1
        return None if is_hopeless else f"no fix was offered: {found.summary}"
    if not (fix := next(filter(stage.can_carry_out, found.fixes), None)):
        tally["no fix that the test can carry out"] += 1
        return None
    actions.update({step.action for step in fix.steps})
    fault = why_not_bound(found, fix, stage, tally)
    tally["bound after the fix"] += not fault
    return fault


@pytest.mark.timeout(900 + 10 * CLUSTERS)
def test_totals_equal_the_schedulers_and_the_first_fix_gets_the_pod_bound(tmp_path):
    faults, tally, seen, actions = [], Counter(), Counter(), Counter()
    with ControlPlane(tmp_path, apiserver_flags=APISERVER_FLAGS) as control_plane:
        stage = Stage(control_plane)
        expected = {rule for rule in WORDINGS if FIRST_MINOR.get(rule, 0) <= stage.minor} - {"resource"}
        expected |= {"Insufficient cpu", "Insufficient memory"}
        for seed in range(FIRST_SEED, FIRST_SEED + CLUSTERS + MOST_EXTRA):
            if seed >= FIRST_SEED + CLUSTERS and seen.keys() >= expected:
                break
            found, message, fault = compare(stage, partial(RandomCluster, seed, stage.minor), tally)
            tally["refused" if message else "bound at once"] += 1
            if message and not fault:
                tally["equal totals"] += 1
                seen.update(scheduler_totals(message).keys())
                tally[f"preemption: {found.preemption.outcome}"] += 1
                fault = None if seed % FIX_EVERY else follow_through(found, stage, tally, actions)
            if fault:
                faults.append(f"seed {seed}: {fault}")
            print(
                f"seed {seed}: {fault or 'ok'} ({found.preemption.outcome if found.preemption else 'fits'})", flush=True
            )
    print(dict(tally), dict(seen), dict(actions), sep="\n")
    assert not faults
    assert set(seen) >= expected
    assert tally["preemption: possible"]


def test_the_scheduler_preempts_in_vain_where_we_say_so_and_then_does_what_we_say(tmp_path):
    faults = {}
    with ControlPlane(tmp_path, apiserver_flags=APISERVER_FLAGS) as control_plane:
        stage = Stage(control_plane)
        for name, layout in LAYOUTS.items():
            found, _, fault = compare(stage, partial(MiscountedCluster, layout), Counter())
            fault = fault or sequel_differs(found, stage)
            if not fault and found.preemption.outcome == "possible":
                fault = why_not_bound(found, None, stage, Counter())
            elif not fault and (node := stage.outcome(bind_volumes=False)[0]):
                fault = f"bound to {node}, but: {found.preemption.summary}"
            faults[name] = fault
    assert faults == dict.fromkeys(LAYOUTS)

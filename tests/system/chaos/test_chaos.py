"""Faults of every sort while a known workload flows. `make chaos` runs the long form, once for each seed."""

import random

import pytest

from tests.system.chaos.deployment import Deployment
from tests.system.chaos.faults import inject
from tests.system.chaos.outcome import check_outcome, last
from tests.system.chaos.plan import FAULTS, IS_LONG, SEEDS

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("seed", SEEDS)
def test_faults_change_no_diagnosis_and_leave_no_alert_behind(tmp_path, children, seed):
    with Deployment(tmp_path, seed, children) as deployment:
        deployment.start("notifier 2").wait_for_log("standing by", timeout=180)
        faults = inject(deployment, random.Random(seed), FAULTS, with_long_ones=IS_LONG)
        revisions = check_outcome(deployment)

    first_copies = {(each.id, each.revision): each for each in reversed(revisions)}
    assert [each for each in revisions if each != first_copies[each.id, each.revision]] == []
    print(
        f"Seed {seed}: {faults.total()} faults {dict(faults)}, {len(last(revisions))} diagnoses, "
        f"{len(first_copies)} revisions, {len(revisions) - len(first_copies)} published again, "
        f"exits {dict(deployment.own_exits)}"
    )

"""A rolling upgrade from the last release, with incidents open. The release comes from this repository's history."""

import random
import time

import pytest

from benchmarks.release import released_checkout
from tests.services.cache import MissingPrerequisite
from tests.services.kafka import Kafka
from tests.services.processes import CHECKOUT, wait_until
from tests.system.chaos.deployment import COMMANDS, Deployment, sign_of_life
from tests.system.chaos.outcome import check_outcome, last, published
from tests.system.chaos.plan import only_in_the_long_form
from tests.system.chaos.workload import FOLLOWED

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes, pytest.mark.timeout(1800), only_in_the_long_form]


@pytest.fixture
def release():
    try:
        return released_checkout()
    except MissingPrerequisite as error:
        pytest.skip(str(error))


def test_incidents_that_the_release_opened_end_under_their_own_ids(tmp_path, children, release):
    deployment = Deployment(tmp_path, 1, children, code=release, kafka=Kafka)
    workload = deployment.workload
    # The release cannot follow an incident across skewed clocks.
    workload.sharing = [cluster for cluster, skew in FOLLOWED.items() if not skew]
    mend = workload.hold_on_each(workload.sharing, "shop/across-7d9c8b6f54-bcdfg")
    with deployment:

        def open_across():
            found = [each for each in last(published(deployment.stream)) if each.subject.name == "across"]
            return len(found) == 4 and all(each.alerting for each in found) and {each.id for each in found}

        opened = wait_until(open_across, "a fleet incident", timeout=180, interval=2)
        wait_until(lambda: deployment.alertmanager.alerts(kind="fleet_incident", workload="across"), "its alert")
        deployment.code = CHECKOUT
        for name in COMMANDS:
            _, old = deployment.take(name, random.Random())
            assert (f"running {release}" in old.log, old.stop()) == (True, 0)
            deployment.start(name).wait_for_log(sign_of_life(name), timeout=180)
            # Long enough for both releases to work side by side.
            time.sleep(15 if name.startswith("worker") else 1)
            assert open_across() == opened
        mend()
        revisions = check_outcome(deployment)

    assert {each.resolution for each in last(revisions) if each.id in opened} == {"recovered"}
    assert not [child.log_path for child in children.started if "skipped" in child.log or "Traceback" in child.log]

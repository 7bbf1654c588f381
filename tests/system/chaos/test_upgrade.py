"""A rolling upgrade from the last release, with incidents open. The release comes from this repository's history."""

import random

import pytest

from tests.services.cache import MissingPrerequisite
from tests.services.kafka import Kafka
from tests.services.processes import CHECKOUT, wait_until
from tests.services.revisions import LAST_RELEASE, checkout_of
from tests.stream.harness import owned_partitions
from tests.system.chaos.deployment import COMMANDS, WORKERS, Deployment, sign_of_life
from tests.system.chaos.outcome import check_outcome, last, published
from tests.system.chaos.plan import only_in_the_long_form
from tests.system.chaos.workload import FOLLOWED

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes, pytest.mark.timeout(1800), only_in_the_long_form]


@pytest.fixture
def release():
    try:
        return checkout_of(LAST_RELEASE)
    except MissingPrerequisite as error:
        pytest.skip(str(error))


def wait_for_work(deployment, count):
    """Until both workers have partitions, and the releases side by side have opened that many more diagnoses."""
    wait_until(lambda: all(owned_partitions(deployment.running[name]) for name in WORKERS), "both workers", timeout=180)
    wanted = len(last(published(deployment.stream))) + count
    wait_until(lambda: len(last(published(deployment.stream))) >= wanted, "new diagnoses", timeout=180, interval=1)


def test_incidents_that_the_release_opened_end_under_their_own_ids(tmp_path, children, release):
    deployment = Deployment(tmp_path, 1, children, code=release, kafka=Kafka)
    mend = deployment.workload.hold_on_each(list(FOLLOWED), "shop/across-7d9c8b6f54-bcdfg")
    with deployment:

        def open_across():
            found = [each for each in last(published(deployment.stream)) if each.subject.name == "across"]
            return (
                len(found) == len(FOLLOWED) + 1 and all(each.alerting for each in found) and {each.id for each in found}
            )

        opened = wait_until(open_across, "a fleet incident", timeout=180, interval=2)
        wait_until(lambda: deployment.alertmanager.alerts(kind="fleet_incident", workload="across"), "its alert")
        deployment.code = CHECKOUT
        for name in COMMANDS:
            _, old = deployment.take(name, random.Random())
            assert (f"running {release}" in old.log, old.stop()) == (True, 0)
            deployment.start(name).wait_for_log(sign_of_life(name), timeout=180)
            wait_for_work(deployment, 10 if name in WORKERS else 1)
            assert open_across() == opened
        mend()
        revisions = check_outcome(deployment)

    assert {each.resolution for each in last(revisions) if each.id in opened} == {"recovered"}
    assert not [child.log_path for child in children.started if "skipped" in child.log or "Traceback" in child.log]

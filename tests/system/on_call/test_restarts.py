"""`watch` is killed at random points of real incidents, and no id, link, page or resolution is lost or doubled."""

import json
import os
import random
import shutil
import time
from contextlib import ExitStack, closing
from urllib.request import urlopen

import pytest

from tests.services.processes import free_port
from tests.sinks.support import StandIn
from tests.sinks.test_routing import received, shipped_alertmanager
from tests.sources.support import as_collector
from tests.system.on_call import faults
from tests.system.on_call.pager import name_of
from tests.system.on_call.site import running_site

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes]

SEED = int(os.environ.get("TEST_FIRST_SEED", "1"))
FAULTS = {
    "nodes_unavailable/not_ready": faults.lost_zone,
    "nodes_unavailable/removed": faults.reclaimed_nodes,
    "pool_blocked/tainted": faults.tainted_pool,
    "scheduler_stalled/unknown_scheduler": faults.unknown_scheduler,
    "failed_scheduling/insufficient_resources": faults.rollout_without_room,
}


class Restarting:
    def __init__(self, site, children, folder, stack):
        self.hook, self.receiver = (stack.enter_context(closing(StandIn())) for _ in range(2))
        self.alertmanager = stack.enter_context(shipped_alertmanager(folder, self.receiver, "1s"))
        self.state, self.random, self.kills = folder / "state", random.Random(SEED), 0
        flags = ["--kubeconfig", as_collector(site.cluster), "--cluster", "prod", "--state-dir", self.state]
        flags += ["--listen", free_port(), "--webhook", self.hook.url, "--alertmanager", self.alertmanager.url]
        env = {"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "10"}
        self._start = lambda: children.schedwatch("watch", *flags, env=env)
        self.start()

    def start(self):
        self.watch = self._start()
        self.watch.wait_for_log("following")

    def kill_until(self, condition, what):
        """Every second run is killed while it starts or soon after."""
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, f"{what}:\n{self.describe()}"
            time.sleep(self.random.uniform(0, 4))
            self.watch.kill()
            if self.kills % 2:
                short = self._start()
                time.sleep(self.random.uniform(0.5, 3))
                short.kill()
            self.kills += 1
            self.start()
            time.sleep(3)

    def revisions(self):
        """As a receiver that honours Idempotency-Key takes them."""
        by_key = {}
        for _, headers, body in list(self.hook.requests):
            assert by_key.setdefault(headers["Idempotency-Key"], json.loads(body)) == json.loads(body)
        return list(by_key.values())

    def latest(self):
        return {each["id"]: each for each in self.revisions()}

    def alerting(self):
        return {id_: name_of(each) for id_, each in self.latest().items() if each["alerting"]}

    def describe(self):
        fields = ("id", "revision", "kind", "cause", "resolution", "severity", "alerting", "caused_by", "summary")
        return "\n".join(" ".join(str(each[field])[:110] for field in fields) for each in self.revisions())


def test_incidents_outlive_every_kill_and_the_loss_of_the_state(children, tmp_path):
    with ExitStack() as stack:
        site = stack.enter_context(running_site(tmp_path / "site"))
        run = Restarting(site, children, tmp_path, stack)
        with ExitStack() as injected:
            for inject in FAULTS.values():
                injected.enter_context(inject(site))
            run.kill_until(lambda: set(run.alerting().values()) >= FAULTS.keys(), "the alerts")
            alerts, enough = run.alerting(), run.kills + 2
            run.kill_until(lambda: run.kills >= enough, "two more kills")
            assert sorted(run.alerting().values()) == sorted(FAULTS), run.describe()
            assert {each["annotations"]["id"] for each in run.alertmanager.alerts(cluster="prod")} == alerts.keys()
            # Everything is mended while nothing watches.
            run.watch.kill()
        run.start()
        run.kill_until(lambda: all(each["state"] == "resolved" for each in run.latest().values()), "the resolutions")
        run.watch.wait_until(lambda: not run.alertmanager.alerts(cluster="prod"), "the alerts to resolve")

        for id_ in alerts:
            own = [each for each in run.revisions() if each["id"] == id_]
            assert [each["revision"] for each in own] == sorted({each["revision"] for each in own})
            standing = "".join("a" if each["alerting"] else "-" for each in own)
            assert "-" not in standing.strip("-"), run.describe()
            with urlopen(own[-1]["incident_url"]) as page:
                assert id_ in page.read().decode()
        assert {each["id"] for each in run.revisions() if each["alerting"]} == alerts.keys(), run.describe()
        pages = [
            each["dedup_key"] for each in received(run.receiver, "/pagerduty") if each["event_action"] == "trigger"
        ]
        assert len(pages) == len(set(pages)) == 2

        with faults.lost_zone(site), faults.tainted_pool(site), faults.rollout_without_room(site):
            run.watch.wait_until(lambda: len(run.alerting()) == 3, "three more alerts", timeout=150)
            run.watch.kill()
            before = {id_: each for id_, each in run.latest().items() if each["state"] == "firing"}
            shutil.rmtree(run.state)
            run.start()

            def has_risen():
                return all(run.latest()[id_]["revision"] > each["revision"] for id_, each in before.items())

            try:
                run.watch.wait_until(has_risen, "the same ids", timeout=30)
            finally:
                print(run.describe())
            assert {id_ for id_, each in run.latest().items() if each["state"] == "firing"} == before.keys()

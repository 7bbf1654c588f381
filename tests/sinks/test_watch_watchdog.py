"""A `watch` that has died must not look like a healthy cluster."""

import secrets
import time

import pytest

from connectors.sinks.settings import SinkSettings
from pipeline.fleet.report import watchdog
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings
from tests.services.processes import wait_until
from tests.sinks.support import firing


@pytest.mark.kafka
def test_each_watch_has_a_watchdog_of_its_own_that_lapses_when_it_dies(children, alertmanager, tmp_path):
    (log := tmp_path / "scheduler.log").touch()
    names = [f"watched-{secrets.token_hex(4)}" for _ in range(2)]
    options = ("--no-api", "--log-file", log, "--alertmanager", alertmanager.url, "--format", "json")
    env = {"SCHEDWATCH_SINKS_RESEND_SECONDS": "5", "SCHEDWATCH_SINKS_ALERT_LIFETIME_SECONDS": "40"}
    dying, living = (children.schedwatch("watch", "--cluster", name, *options, env=env) for name in names)

    def alive():
        return [name for name in names if alertmanager.alerts(alertname="SchedwatchWatchdog", watch=name)]

    living.wait_until(lambda: alive() == names, "both watchdogs")
    dying.kill()
    wait_until(lambda: alive() == names[1:], "one watchdog to lapse")
    assert "watchdog" not in living.log


@pytest.mark.parametrize("is_wanted", [True, False])
def test_the_watchdog_can_be_turned_off(stand_in, is_wanted):
    settings = Settings(alertmanager=[stand_in.url], sinks=SinkSettings(watchdog=is_wanted))
    deliver_once([watchdog(1, time.time()), firing()], settings)
    assert len(stand_in.alerts()) == 1 + is_wanted

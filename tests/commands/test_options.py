"""An option reaches its setting by its name."""

from inspect import signature

from schedwatch.cli import app
from schedwatch.commands.options import SETTING_OF_PARAMETER, settings_from

# The commands read these parameters themselves.
WITH_FLAGS_OF_THEIR_OWN = ("explain", "whatif", "mcp", "demo", "key")
NO_SETTINGS = {"config", "no_api", "paths", "output", "dry_run", "fleet", "live", "since", "until", "fail_on"}


def test_every_option_is_a_setting_or_is_known_to_be_none():
    commands = [
        each.callback for each in app.registered_commands if each.callback.__name__ not in WITH_FLAGS_OF_THEIR_OWN
    ]
    names = {name for command in commands for name in signature(command).parameters}
    assert names - SETTING_OF_PARAMETER.keys() == NO_SETTINGS


def test_an_option_that_is_given_wins_and_one_that_is_not_leaves_the_setting_alone(monkeypatch):
    monkeypatch.setenv("SCHEDWATCH_TOPICS_PARTITIONS", "4")
    monkeypatch.setenv("SCHEDWATCH_LABELS", "team=shop")
    settings = settings_from({"config": None, "partitions": 2, "labels": None, "no_api": True, "live": True})
    assert (settings.topics.partitions, settings.labels, settings.live.api) == (2, {"team": "shop"}, False)

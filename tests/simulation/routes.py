"""Where the shipped Alertmanager configuration sends an alert. A test checks this against amtool."""

import re
from enum import IntEnum
from functools import cache

import yaml

from tests.services.processes import CHECKOUT

SHIPPED = CHECKOUT / "deploy/alertmanager/alertmanager.yml"
_CONFIG = yaml.safe_load(SHIPPED.read_text())
_MATCHER = re.compile(r'(\w+)(=~|!=|=)"(.*)"')


class Route(IntEnum):
    NOBODY = 0
    SLACK_LATER = 1
    SLACK = 2
    PAGERDUTY = 3


def _matches(matchers, labels):
    for name, operator, value in (_MATCHER.fullmatch(matcher).groups() for matcher in matchers):
        own = labels.get(name, "")
        if not {"=": own == value, "!=": own != value, "=~": re.fullmatch(value, own)}[operator]:
            return False
    return True


@cache
def settings_for(labels):
    """Those of the deepest route that matches, with what it inherits. `labels` is a frozenset of pairs."""
    route = settings = _CONFIG["route"]
    while route := next((each for each in route.get("routes", ()) if _matches(each["matchers"], dict(labels))), None):
        settings = settings | route
    return settings


def route_of(labels):
    settings = settings_for(frozenset(labels.items()))
    if settings["receiver"] == "pagerduty":
        return Route.PAGERDUTY
    return Route.SLACK if settings["group_wait"] == _CONFIG["route"]["group_wait"] else Route.SLACK_LATER


def inhibits(source, target):
    return any(
        all(source.get(name) == target.get(name) for name in rule["equal"])
        and _matches(rule["source_matchers"], source)
        and _matches(rule["target_matchers"], target)
        for rule in _CONFIG["inhibit_rules"]
    )

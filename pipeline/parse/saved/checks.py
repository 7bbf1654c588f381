"""What others say about whether the scheduler is up. Only systemd sees its process; the rest ask from outside."""

import re
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER, Condition
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.reporters.scheduler_pods import Check
from pipeline.parse.saved.reading import Prose

# Each pattern has the group `failure` if the check fails.
_CHECKS: dict[Check, re.Pattern[str]] = {
    "ComponentStatus": lazy_pattern(
        r"(?<![\w-])scheduler[ \t]{1,80}(?:Healthy[ \t]{1,80}ok|Unhealthy[ \t]{1,80}(?P<failure>\S.{0,300}))"
    ),
    "Prometheus": lazy_pattern(
        r"(?P<failure>KubeScheduler has disappeared from Prometheus target discovery|KubeSchedulerDown)"
    ),
    "Rancher": lazy_pattern(r"(?P<failure>[wW]aiting for probes: (?:[a-z-]{1,40}, ){0,8}kube-scheduler)"),
    "systemd": lazy_pattern(
        r"kube-scheduler\.service - .{0,200}\n(?:(?!\s*Active:).{0,400}\n){0,8}\s*Active: "
        r"(?:active|(?P<failure>failed|activating \(auto-restart\)|inactive))"
    ),
}
_RULE = lazy_pattern(r"alert\"?: +\"?KubeSchedulerDown")
_EXIT = lazy_pattern(r"code=(?:killed|dumped|exited), (?:signal|status)=[\w/]{1,40}")


def read_checks(prose: Prose) -> Iterator[Condition]:
    """The last result of each."""
    for check, pattern in _CHECKS.items() if "cheduler" in prose.text else ():
        # A rule that defines the alert does not say that it fires.
        if check == "Prometheus" and _RULE.search(prose.text):
            continue
        for found in list(pattern.finditer(prose.text))[-1:]:
            message = (found["failure"] or "").strip()
            if (
                message
                and check == "systemd"
                and (ending := _EXIT.search(prose.text, found.end(), found.end() + 4_000))
            ):
                message += f", after {ending[0]}"
            yield Condition(
                **prose.where(found.start(), name=check),
                kind="Check",
                time=UNDATED_NOW,
                state="failing" if message else "cleared",
                message=message,
                scheduler=DEFAULT_SCHEDULER,
            )

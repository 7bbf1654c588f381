"""Someone on call: they get a fault's alert, run its first fix as printed, and see what comes of it."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.services.processes import CHECKOUT, clean_environment, wait_until
from tests.system.on_call.faults import ALONE, Fault
from tests.system.on_call.pager import name_of
from tests.system.on_call.site import is_placed

# How much later than its hold an alert may come.
_PATIENCE = 75
_READS = re.compile(r"schedwatch |kubectl (?:--context[= ]\S+ )?(?:get|describe|logs|version|auth) ")
_NAMESPACE = re.compile(r" (?:--namespace|-n)[= ](\S+)")
# The facts that say whom a diagnosis is about. Others can name any node of the cluster.
_ABOUT = ("workloads", "nodes", "pools", "claims", "preemptor", "victims")


@dataclass
class Outcome:
    fault: Fault
    # The names that the fault made, and how many alerts came before it.
    names: list
    earlier: int
    alerts: list = field(default_factory=list)
    seconds: float | None = None
    command: str | None = None
    was_mended_by_fix: bool = False
    problems: list = field(default_factory=list)

    def __str__(self):
        when = "" if self.seconds is None else f" after {self.seconds:.0f} s"
        ran = [f"{'mended by' if self.was_mended_by_fix else 'ran'}: {self.command}"] if self.command else []
        heading = f"{self.fault.name}: {list(map(name_of, self.alerts))}{when}"
        return "\n    ".join([heading, *ran, *(f"WRONG: {each}" for each in self.problems)])


class Drill:
    def __init__(self, site, pager, hold, settle_seconds):
        """A second alert has `settle_seconds` to show, before anything is mended."""
        self._site, self._pager, self._hold, self._settle_seconds = site, pager, hold, settle_seconds
        self.outcomes = []

    def run(self, fault):
        self.outcomes.append(outcome := Outcome(fault, [], len(self._pager.alerts())))
        self._site.note_names(outcome.names)
        with fault.inject(self._site) as involved:
            try:
                self._respond(outcome, involved)
            except TimeoutError as error:
                outcome.problems.append(str(error))
            if outcome.problems:
                dump = self._site.cluster.folder / f"{fault.name}.json"
                dump.write_text(self._site.dump("--show-managed-fields"))
                outcome.problems.append(f"the cluster is saved in {dump}")
        try:
            self._wait_for_quiet(outcome)
        except TimeoutError as error:
            outcome.problems.append(str(error))
        outcome.alerts = self._alerts(outcome)
        if list(map(name_of, outcome.alerts)) != [fault.root_cause]:
            outcome.problems.append(f"the one alert should be {fault.root_cause}")
        print(outcome, flush=True)

    def _respond(self, outcome, involved):
        fault, began = outcome.fault, time.monotonic()
        timeout = fault.delay + self._hold + _PATIENCE
        wait_until(lambda: self._alerts(outcome), "an alert", timeout=timeout, interval=0.5)
        outcome.seconds = time.monotonic() - began
        time.sleep(self._settle_seconds)
        alerts = self._alerts(outcome)
        alert = next(each for each in self._pager.latest() if each["id"] == alerts[-1]["id"])
        outcome.problems += _misstatements(alert, involved)
        if list(map(name_of, alerts)) != [fault.root_cause]:
            outcome.problems += [f"{name_of(each)}: {each['summary']}" for each in alerts]
        command = outcome.command = alert["fixes"][0]["command"]
        if command and not _READS.match(command):
            self._mend(outcome, involved)
            return
        if fault.has_remedy:
            outcome.problems.append(f"the first fix changes nothing: {alert['fixes'][0]['summary']}")
        if command:
            self._run_command(outcome)

    def _mend(self, outcome, involved):
        # A command that names a namespace may replace that team's pods.
        own_teams = set(_NAMESPACE.findall(outcome.command))
        running = {key for key, pod in self._bystanders(outcome, own_teams).items() if is_placed(pod)}
        if not self._run_command(outcome):
            return
        self._site.wait_until_whole(*involved.workloads, timeout=90)
        self._wait_for_quiet(outcome)
        outcome.was_mended_by_fix = True
        after = self._bystanders(outcome, own_teams)
        if evicted := running - after.keys():
            outcome.problems.append(f"the fix evicted {sorted(evicted)}")
        if pending := [key for key, pod in after.items() if not is_placed(pod)]:
            outcome.problems.append(f"the fix left {pending} pending")

    def _run_command(self, outcome):
        cluster = self._site.cluster
        path = os.pathsep.join([str(cluster.programs), str(Path(sys.executable).parent), os.environ["PATH"]])
        own = {"KUBECONFIG": cluster.admin_kubeconfig, "HOME": cluster.folder, "PATH": path, "PYTHONPATH": CHECKOUT}
        if not re.search(r"--context[= ]test\b", outcome.command):
            outcome.problems.append("the command does not name its cluster")
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", outcome.command],
            env=clean_environment() | {key: str(value) for key, value in own.items()},
            cwd=cluster.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if result.returncode:
            outcome.problems.append(f"the command exited with {result.returncode}: {result.stderr[-500:]}")
        return result.returncode == 0

    def _bystanders(self, outcome, own_teams):
        """The other teams' pods, without those that other faults disturb."""
        disturbed = {name for other in self.outcomes if other is not outcome for name in other.names}
        found = {}
        for pod in self._site.cluster.get("v1", "Pod", namespace=None)["items"]:
            metadata = pod["metadata"]
            is_spared = metadata["namespace"] not in own_teams and metadata["labels"]["app"] not in disturbed
            if is_spared and "deletionTimestamp" not in metadata:
                found[metadata["namespace"], metadata["name"], metadata["uid"]] = pod
        return found

    def _alerts(self, outcome):
        """A fault that is alone answers for every alert of its time."""
        since = self._pager.alerts()[outcome.earlier :]
        return [each for each in since if outcome.fault.lane == ALONE or _is_about(each, outcome.names)]

    def _wait_for_quiet(self, outcome):
        def is_quiet():
            ids = {each["id"] for each in self._alerts(outcome)}
            return not any(each["alerting"] for each in self._pager.latest() if each["id"] in ids)

        wait_until(is_quiet, "the alert to resolve", timeout=150, interval=0.5)


def _is_about(diagnosis, names):
    about = str([diagnosis["subject"], *(diagnosis["facts"].get(key) for key in _ABOUT)])
    return any(name in about for name in names)


def _misstatements(alert, involved):
    for key, texts in involved.facts.items():
        fact = json.dumps(alert["facts"].get(key))
        yield from (f"facts.{key} lacks {text}: {fact}" for text in texts if text not in fact)
    first_fix = json.dumps(alert["fixes"][0])
    yield from (f"the first fix has {text}: {first_fix}" for text in involved.out_of_bounds if text in first_fix)

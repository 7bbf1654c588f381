"""Lines that matter in the logs of other programs than the scheduler."""

import re

from pipeline.model.observations import Meaning
from pipeline.model.records import Event
from pipeline.model.workloads import PodRef
from pipeline.parse.fields import Json
from pipeline.parse.reporters.autoscaler_logs import read_autoscaler_log
from pipeline.parse.reporters.controllers import read_failed_create
from pipeline.parse.reporters.events import read_event
from pipeline.parse.reporters.provisioners import read_awaited_volume
from pipeline.parse.reporters.queues import VOLCANO_JOB, read_volcano_log
from pipeline.parse.reporters.reports import LineReaders
from pipeline.parse.reporters.scheduler_pods import read_log_about_scheduler


def read_other_programs_line(line: str) -> list[Meaning] | None:
    """None if the line says nothing that is known here. Every line of a journal or a shipper's topic passes here."""
    return read_log_about_scheduler(line) or _OF_CONTROLLERS.read(line) or read_autoscaler_log(line)


def logged_event(found: re.Match[str], message: str) -> Event:
    """The match has the groups `kind`, `namespace`, `name` and `reason`. The event's time is that of its line."""
    about: Json = {key: found[key] or None for key in ("kind", "namespace", "name")}
    return Event(**about, source="", reason=found["reason"], message=message, reporter=None, first_time=0.0, time=0.0)


def _read_logged_event(found: re.Match[str]) -> list[Meaning] | None:
    return read_event(logged_event(found, _unquoted(found["message"])))


def _read_claim_error(found: re.Match[str]) -> list[Meaning] | None:
    """An external provisioner names a claim only by its UID."""
    is_final = "rror syncing claim" in found.string
    return read_awaited_volume("failed", PodRef(None, None, "log"), _unquoted(found[0])) if is_final else None


def _unquoted(text: str) -> str:
    return text.replace('\\"', '"')


# fmt: off
_OF_CONTROLLERS = LineReaders(
    # A controller logs each event that it records, in one of two forms.
    (r'Kind:"(?P<kind>\w+)", Namespace:"(?P<namespace>[^"]*)", Name:"(?P<name>[^"]+)"[^}]{0,500}\}\): '
     r"type: '\w+' reason: '(?P<reason>\w+)' (?P<message>.*)", _read_logged_event),
    (r'"Event occurred" object="(?P<namespace>[^"/]*)/(?P<name>[^"]+)".{0,200}? kind="(?P<kind>\w+)"'
     r'.{0,200}? reason="(?P<reason>\w+)" message="(?P<message>.*)"', _read_logged_event),
    (r'[sS]ync \\?"([a-z0-9-]{1,63})/([a-z0-9.-]{1,253})\\?" failed with (.*)',
     lambda found: read_failed_create("ReplicaSet", PodRef(found[1], found[2]), _unquoted(found[3]))),
    (r"[fF]ailed to provision volume with StorageClass(?s:.*)", _read_claim_error),
    (VOLCANO_JOB, read_volcano_log),
)
# fmt: on

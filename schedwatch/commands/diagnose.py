"""`schedwatch diagnose`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option

from pipeline.engine import LocalEngine
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis
from schedwatch.commands import options
from schedwatch.delivery import deliver_once
from schedwatch.errors import UsageError
from schedwatch.inputs import open_saved_input
from schedwatch.notices import notice
from schedwatch.settings import load_settings, parse_pairs
from schedwatch.views.incidents import in_reading_order
from schedwatch.views.json_lines import json_line


class Format(StrEnum):
    text = "text"
    json = "json"


class Level(StrEnum):
    info = "info"
    warning = "warning"
    critical = "critical"


def diagnose(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders or archives; - for standard input.")],
    output: Annotated[Format, Option("--format", help="text is for people; json is JSON Lines.")] = Format.text,
    fail_on: Annotated[Level | None, Option(help="Exit with 1 if something this severe is firing.")] = None,
    cluster: options.Cluster = None,
    label: options.Labels = None,
    year: options.Year = None,
    tz: options.Zone = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    config: options.Config = None,
) -> None:
    """Diagnose saved scheduler logs, events and objects."""
    settings = load_settings(
        config, cluster=cluster, labels=parse_pairs(label), year=year, tz=tz, alertmanager=alertmanager, otlp=otlp
    )
    saved = open_saved_input(paths, settings, settings.cluster or "default")
    engine = LocalEngine(settings.policy)
    latest = {diagnosis.id: diagnosis for record in saved.records() for diagnosis in engine.apply(record)}
    diagnoses = in_reading_order(latest.values())
    if output is Format.json:
        sys.stdout.buffer.writelines(map(json_line, diagnoses))
        notice(saved.describe())
    else:
        from schedwatch.views.text import print_report

        print_report(diagnoses, saved.describe(), engine.unknown_errors)
    sys.stdout.flush()
    deliver_once(diagnoses, settings)
    if saved.failed_paths:
        raise Exit(UsageError.exit_status)
    if fail_on and any(_is_firing_at(diagnosis, fail_on) for diagnosis in diagnoses):
        raise Exit(1)


def _is_firing_at(diagnosis: Diagnosis, level: Level) -> bool:
    return diagnosis.state == "firing" and SEVERITY_RANK[diagnosis.severity] >= SEVERITY_RANK[level.value]

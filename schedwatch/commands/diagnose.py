"""`schedwatch diagnose`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Protocol

from typer import Argument, Exit, Option

from connectors.errors import ServiceError, UsageError
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis, Severity
from pipeline.model.json_text import json_line
from pipeline.model.records import Record
from pipeline.model.wire import Tick
from schedwatch.commands import options
from schedwatch.delivery import deliver_once, has_sinks
from schedwatch.fleet_input import FleetInput
from schedwatch.garbage import collect_garbage_rarely
from schedwatch.inputs import SavedInput
from schedwatch.notices import notice

if TYPE_CHECKING:
    from schedwatch.views.conclusion import Conclusion

ReportFormat = Literal["text", "json", "html", "markdown"]


class _RecordSource(Protocol):
    def records(self) -> Iterator[Record | Tick]: ...

    def describe(self) -> str: ...


def diagnose(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Files, folders or archives; - for standard input.")
    ] = None,
    fleet: Annotated[Path | None, Option(metavar="DIR", help="Read each sub-folder as a cluster of that name.")] = None,
    live: Annotated[bool, Option("--live", help="Take one look at a running cluster.")] = False,
    kafka: Annotated[list[str] | None, Option(metavar="HOST:PORT", help="Replay --cluster from this broker.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Replay from: RFC 3339, or an age such as 6h.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Replay up to this time.")] = None,
    output: Annotated[
        ReportFormat, Option("--format", "--output", "-o", help="text is for people; json is JSON Lines.")
    ] = "text",
    fail_on: Annotated[Severity | None, Option(help="Exit with 1 if something this severe is firing.")] = None,
    cluster: options.Cluster = None,
    labels: options.Labels = None,
    year: options.Year = None,
    tz: options.Zone = None,
    kubeconfig: options.Kubeconfig = None,
    contexts: options.Contexts = None,
    scheduler_pods: options.SchedulerPods = None,
    scheduler_config: options.SchedulerConfig = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    webhook: options.Webhook = None,
    config: options.Config = None,
) -> None:
    """Diagnose saved logs, events and objects, a running cluster, or stored telemetry."""
    from schedwatch.diagnosing import diagnose_once

    if sum(map(bool, (paths, fleet, live, kafka or since or until))) != 1:
        raise UsageError("give one input: PATH..., --fleet DIR, --live, or --kafka with --since and --until")
    if not live and (kubeconfig or contexts or scheduler_pods or scheduler_config):
        raise UsageError("--kubeconfig, --context, --scheduler-pods and --scheduler-config go with --live")
    settings = options.settings_from(locals())
    # A malformed sink is reported before any input is read.
    has_sinks(settings)
    source: _RecordSource
    if paths:
        source = saved = SavedInput(paths, settings, settings.cluster or "default")
    elif fleet:
        source = FleetInput(fleet, settings)
    elif live:
        from schedwatch.live_inputs import LiveInput

        source = look = LiveInput(settings)
    else:
        from schedwatch.stored_input import StoredInput

        source = StoredInput(settings, since, until)

    collect_garbage_rarely()
    diagnoses, conclusion = diagnose_once(source.records(), settings.policy.reading(look.contexts if live else {}))
    _print(output, diagnoses, source.describe(), conclusion)
    deliver_once(diagnoses, settings)
    if paths and saved.failed_paths:
        raise Exit(UsageError.exit_status)
    if live and look.failed_clusters:
        raise Exit(ServiceError.exit_status)
    firing = [SEVERITY_RANK[diagnosis.severity] for diagnosis in diagnoses if diagnosis.state == "firing"]
    if fail_on and any(rank >= SEVERITY_RANK[fail_on] for rank in firing):
        raise Exit(1)


def _print(output: ReportFormat, diagnoses: list[Diagnosis], what_was_read: str, conclusion: "Conclusion") -> None:
    match output:
        case "json":
            sys.stdout.buffer.writelines(map(json_line, diagnoses))
            notice(what_was_read)
            for unknown in conclusion.unknown if not diagnoses else ():
                notice(f"{unknown.heading} {unknown.commonest[0][0]}")
        case "text":
            from schedwatch.views.text import print_report

            print_report(diagnoses, what_was_read, conclusion)
        case "html":
            from schedwatch.views.html import html_report

            sys.stdout.buffer.write(html_report(diagnoses, what_was_read, conclusion).encode())
        case "markdown":
            from schedwatch.views.markdown import markdown_report

            sys.stdout.buffer.write(markdown_report(diagnoses, what_was_read, conclusion).encode())
    sys.stdout.flush()

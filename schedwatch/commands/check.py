"""`schedwatch check`."""

from typing import Annotated

from typer import Exit, Option

from schedwatch.commands import options
from schedwatch.commands.cluster_support import LogFiles, SchedulerConfig, SchedulerPods
from schedwatch.commands.kafka_support import kafka_failures_reported
from schedwatch.errors import ServiceError, UsageError
from schedwatch.settings import load_settings

_MARKS = {"ok": ("ok    ", "green"), "note": ("note  ", "yellow"), "failed": ("FAILED", "bold red")}


def check(
    kubeconfig: options.Kubeconfig = None,
    contexts: options.Contexts = None,
    cluster: options.Cluster = None,
    scheduler_pods: SchedulerPods = None,
    scheduler_config: SchedulerConfig = None,
    log_files: LogFiles = None,
    no_api: Annotated[bool, Option("--no-api", help="Try no API server, as on a hub.")] = False,
    kafka: options.Kafka = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    webhook: options.Webhook = None,
    config: options.Config = None,
) -> None:
    """Try the settings, the rights in each cluster, Kafka and each sink, and say what to fix."""
    settings = load_settings(
        config,
        kubeconfig=kubeconfig,
        contexts=contexts,
        cluster=cluster,
        live__scheduler_pods=scheduler_pods,
        live__scheduler_config=scheduler_config,
        live__log_files=log_files,
        live__api=False if no_api else None,
        kafka=kafka,
        alertmanager=alertmanager,
        otlp=otlp,
        webhook=webhook,
    )
    import asyncio

    from connectors.checks import Outcome
    from schedwatch.checking import run_checks
    from schedwatch.live_inputs import assignments
    from schedwatch.logs import start_logging
    from schedwatch.views.text import Page

    # Each cluster's own thresholds are checked as they are merged with the fleet's.
    _ = settings.policy
    try:
        assigned = assignments(settings) if settings.live.api or settings.live.log_files else []
    except UsageError as error:
        raise UsageError(
            f"{error} (to check no cluster, give --no-api)" if settings.live.api else str(error)
        ) from error
    start_logging()
    with kafka_failures_reported():
        sections = [("Settings", [Outcome("ok", "are valid")]), *asyncio.run(run_checks(settings, assigned))]
    page = Page()
    for title, outcomes in sections:
        page.line((title, "bold"))
        for outcome in outcomes:
            page.line("  ", _MARKS[outcome.status], "  ", outcome.text)
            if outcome.fix:
                page.paragraph(outcome.fix, 10, "cyan")
    if any(outcome.status == "failed" for _, outcomes in sections for outcome in outcomes):
        raise Exit(ServiceError.exit_status)

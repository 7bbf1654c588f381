"""`schedwatch check`."""

from typing import Annotated

from typer import Exit, Option

from connectors.errors import ServiceError, UsageError
from schedwatch.commands import options

_MARKS = {"ok": ("ok    ", "green"), "note": ("note  ", "yellow"), "failed": ("FAILED", "bold red")}


def check(
    kubeconfig: options.Kubeconfig = None,
    contexts: options.Contexts = None,
    cluster: options.Cluster = None,
    scheduler_pods: options.SchedulerPods = None,
    scheduler_config: options.SchedulerConfig = None,
    log_files: options.LogFiles = None,
    no_api: Annotated[bool, Option("--no-api", help="Try no API server, as on a hub.")] = False,
    kafka: options.Kafka = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    webhook: options.Webhook = None,
    config: options.Config = None,
) -> None:
    """Try the settings, the rights in each cluster, Kafka and each sink, and say what to fix."""
    settings = options.settings_from(locals())
    import asyncio

    from connectors.checks import CheckResult
    from schedwatch.checking import run_checks
    from schedwatch.live_inputs import assignments
    from schedwatch.logs import start_logging
    from schedwatch.views.text import Page
    from schedwatch.web.access import token_of

    # Each cluster's own thresholds are checked as they are merged with the fleet's.
    _ = settings.policy
    if settings.web.page:
        token_of(settings.web)
    try:
        assigned = assignments(settings) if settings.live.api or settings.live.log_files else []
    except UsageError as error:
        raise UsageError(
            f"{error} (to check no cluster, give --no-api)" if settings.live.api else str(error)
        ) from error
    start_logging()
    sections = [("Settings", [CheckResult("ok", "are valid")]), *asyncio.run(run_checks(settings, assigned))]
    page = Page()
    for title, results in sections:
        page.line((title, "bold"))
        for result in results:
            page.line("  ", _MARKS[result.status], "  ", result.text)
            if result.fix:
                page.paragraph(result.fix, 10, "cyan")
    if any(result.status == "failed" for _, results in sections for result in results):
        raise Exit(ServiceError.exit_status)

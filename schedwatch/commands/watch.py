"""`schedwatch watch`."""

from typing import Annotated

from typer import Option

from schedwatch.commands import options
from schedwatch.delivery import has_sinks


def watch(
    kubeconfig: options.Kubeconfig = None,
    contexts: options.Contexts = None,
    cluster: options.Cluster = None,
    output: Annotated[
        options.Format, Option("--format", "--output", "-o", help="text is for people; json is every revision.")
    ] = "text",
    scheduler_pods: options.SchedulerPods = None,
    scheduler_config: options.SchedulerConfig = None,
    log_files: options.LogFiles = None,
    no_api: options.NoApi = False,
    state_dir: Annotated[
        str | None, Option(metavar="DIR", help="Keep incidents here. Default: ~/.local/state/schedwatch.")
    ] = None,
    labels: options.Labels = None,
    tz: options.Zone = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    webhook: options.Webhook = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the fleet page, the probes and the metrics here.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Follow clusters, print each change and send alerts, until stopped. It needs no Kafka."""
    settings = options.settings_from(locals())
    # A malformed sink is reported before any cluster is touched.
    has_sinks(settings)
    from schedwatch.service import run_service
    from schedwatch.views.changes import ChangePrinter, print_revision
    from schedwatch.watching import Watching
    from schedwatch.web.server import with_own_page_url

    watching = Watching(with_own_page_url(settings), print_revision if output == "json" else ChangePrinter().print)
    # The fleet page serves the probes too.
    run_service(watching.run, None)

"""`schedwatch explain`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from connectors.errors import UsageError
from pipeline.model.text import counted
from schedwatch.commands import options
from schedwatch.garbage import collect_garbage_rarely
from schedwatch.inputs import SavedInput
from schedwatch.notices import notice
from schedwatch.settings import load_settings


def explain(
    target: Annotated[str, Argument(metavar="NS/POD", help="A pod; or a workload, such as job/NAME or deploy/NAME.")],
    more_paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="More paths for --from.")] = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", metavar="NS", help="The namespace.")] = None,
    paths: Annotated[
        list[str] | None, Option("--from", metavar="PATH", help="Saved objects or a bundle; - for standard input.")
    ] = None,
    every_node: Annotated[bool, Option("--nodes", help="List every node.")] = False,
    output: Annotated[
        options.Format, Option("--format", "--output", "-o", help="text is for people; json is one object.")
    ] = "text",
    kubeconfig: options.Kubeconfig = None,
    context: Annotated[str | None, Option(metavar="NAME", help="A kubeconfig context.")] = None,
    config: options.Config = None,
) -> None:
    """Say for each node why a pod does not fit, and what would fix it."""
    from schedwatch.questions import explain_pod
    from schedwatch.views.explanation import explanation_json, print_explanation

    if more_paths and not paths:
        raise UsageError(f"expected one pod or workload, as in {target}/{more_paths[0]}; saved objects go after --from")
    settings = load_settings(config, kubeconfig=kubeconfig, contexts=[context] if context else None)
    saved = SavedInput(paths + (more_paths or []), settings, "default") if paths else None
    collect_garbage_rarely()
    found, chosen, replicas = explain_pod(target, namespace, saved, settings)
    if chosen.among > 1 and found.nodes_lacking_a_pod is None:
        notice(f"{target} has {counted(chosen.among, 'pending pod')}; this is the one refused last")
    if output == "json":
        sys.stdout.buffer.write(explanation_json(found, replicas))
    else:
        print_explanation(found, replicas, every_node=every_node)
    if saved and saved.failed_paths:
        raise Exit(UsageError.exit_status)

"""`schedwatch explain`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pipeline.model.text import counted
from schedwatch.commands import options
from schedwatch.commands.options import Format
from schedwatch.errors import UsageError
from schedwatch.inputs import open_saved_input
from schedwatch.notices import notice, progress
from schedwatch.settings import Settings, load_settings

if TYPE_CHECKING:
    from pipeline.explain.choice import Choice
    from pipeline.explain.inventory import Inventory
    from pipeline.explain.objects.pods import Waiting


def explain(
    target: Annotated[str, Argument(metavar="NS/POD", help="A pod; or a workload, such as job/NAME or deploy/NAME.")],
    more_paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="More paths for --from.")] = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", metavar="NS", help="The namespace.")] = None,
    paths: Annotated[
        list[str] | None, Option("--from", metavar="PATH", help="Saved objects or a bundle; - for standard input.")
    ] = None,
    every_node: Annotated[bool, Option("--nodes", help="List every node.")] = False,
    output: Annotated[Format, Option("--format", help="text is for people; json is one object.")] = Format.text,
    kubeconfig: options.Kubeconfig = None,
    context: Annotated[str | None, Option(metavar="NAME", help="A kubeconfig context.")] = None,
    config: options.Config = None,
) -> None:
    """Say for each node why a pod does not fit, and what would fix it."""
    from pipeline.explain import explanation
    from pipeline.explain.choice import Choice, NoSuchPod
    from pipeline.explain.inventory import Inventory
    from schedwatch.views.explanation import explanation_json, print_explanation

    if more_paths and not paths:
        raise UsageError(f"expected one pod or workload, as in {target}/{more_paths[0]}; saved objects go after --from")
    settings = load_settings(config, kubeconfig=kubeconfig, contexts=[context] if context else None)
    saved = open_saved_input(paths + (more_paths or []), settings, "default") if paths else None
    inventory = Inventory(is_whole=saved is None)
    try:
        choice = Choice(target, namespace)
        for item in saved.whole_objects() if saved else ():
            inventory.add(item)
            choice.see(item)
        pods = choice.pods() if saved else _read_cluster(inventory, choice, settings)
    except NoSuchPod as error:
        raise UsageError(str(error)) from error
    cluster = inventory.snapshot()
    if "Node" not in cluster.kinds:
        raise UsageError("the input has no nodes: save them with kubectl get nodes,pods --all-namespaces --output=json")
    if len(pods) > 1:
        notice(f"{target} has {counted(len(pods), 'pending pod')}; this is the one refused last")
    found = explanation.explain(cluster, pods[0])
    if output is Format.json:
        sys.stdout.buffer.write(explanation_json(found))
    else:
        print_explanation(found, every_node=every_node)
    if saved and saved.failed_paths:
        raise Exit(UsageError.exit_status)


def _read_cluster(inventory: "Inventory", choice: "Choice", settings: Settings) -> "list[Waiting]":
    import asyncio

    from connectors.sources.kubernetes.client import KubeClient
    from connectors.sources.kubernetes.inventory import PATHS, list_into
    from connectors.sources.kubernetes.kubeconfig import Target, find_targets, read_context
    from schedwatch.commands.cluster_support import cluster_failures_reported

    first_kinds = ("Node", "Pod", "Namespace")

    async def read(target: Target, show: Callable[[str], None]) -> "list[Waiting]":
        usual = None if target.in_cluster else read_context(target)["contexts"][0]["context"].get("namespace")
        async with KubeClient(target) as client:
            count = 0
            async for item in list_into(inventory, client, first_kinds):
                choice.see(item)
                if (count := count + 1) % 1000 == 0:
                    show(f"Read {count:,} objects")
            pods = choice.pods(usual or "default")
            if pods[0].pod.mounts or pods[0].pod.disks:
                show("Reading volumes")
                async for _ in list_into(inventory, client, [kind for kind in PATHS if kind not in first_kinds]):
                    pass
            return pods

    with cluster_failures_reported(), progress() as show:
        target, *others = find_targets(settings.kubeconfig, settings.contexts)
        if others:
            raise UsageError("the settings name several clusters: choose one with --context")
        return asyncio.run(read(target, show))

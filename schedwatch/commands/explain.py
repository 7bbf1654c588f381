"""`schedwatch explain`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from msgspec import structs
from typer import Argument, Exit, Option

from connectors.errors import UsageError
from pipeline.model.commands import in_context
from pipeline.model.text import counted
from pipeline.parse.packed import PackedPod
from schedwatch.commands import options
from schedwatch.garbage import collect_garbage_rarely
from schedwatch.inputs import SavedInput
from schedwatch.notices import notice, progress
from schedwatch.settings import Settings, load_settings

if TYPE_CHECKING:
    from pipeline.placement.choice import Choice, Chosen
    from pipeline.placement.inventory import Inventory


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
    from pipeline.placement.choice import Choice, NoSuchPod
    from pipeline.placement.explanation import Explanation
    from pipeline.placement.inventory import Inventory
    from schedwatch.views.explanation import explanation_json, print_explanation

    if more_paths and not paths:
        raise UsageError(f"expected one pod or workload, as in {target}/{more_paths[0]}; saved objects go after --from")
    settings = load_settings(config, kubeconfig=kubeconfig, contexts=[context] if context else None)
    saved = SavedInput(paths + (more_paths or []), settings, "default") if paths else None
    collect_garbage_rarely()
    inventory = Inventory(is_whole=saved is None)
    try:
        choice = Choice(target, namespace)
        for item in saved.whole_objects(target.rpartition("/")[2]) if saved else ():
            if isinstance(item, PackedPod):
                inventory.add_packed(item)
            else:
                inventory.add(item)
                choice.see(item)
        if saved:
            chosen = choice.choose(cluster := inventory.snapshot(), choice.choose_namespace(cluster))
        else:
            chosen, context = _read_cluster(inventory, choice, settings)
    except NoSuchPod as error:
        raise UsageError(str(error)) from error
    cluster = inventory.snapshot()
    if "Node" not in cluster.kinds:
        raise UsageError("the input has no nodes: save them with kubectl get nodes,pods --all-namespaces --output=json")
    found = Explanation(cluster, chosen.waiting, chosen.admission)
    found.fixes = [
        structs.replace(fix, command=fix.command and in_context(fix.command, context)) for fix in found.fixes
    ]
    if chosen.among > 1 and found.nodes_lacking_a_pod is None:
        notice(f"{target} has {counted(chosen.among, 'pending pod')}; this is the one refused last")
    if output == "json":
        sys.stdout.buffer.write(explanation_json(found))
    else:
        print_explanation(found, every_node=every_node)
    if saved and saved.failed_paths:
        raise Exit(UsageError.exit_status)


def _read_cluster(inventory: "Inventory", choice: "Choice", settings: Settings) -> tuple["Chosen", str | None]:
    """With the context that was read."""
    import asyncio

    from connectors.sources.kubernetes.client import KubeClient
    from connectors.sources.kubernetes.kubeconfig import Target, find_targets, read_context
    from connectors.sources.kubernetes.pod_context import read_for

    async def read(target: Target, show: Callable[[str], None]) -> "Chosen":
        usual = None if target.in_cluster else read_context(target)["contexts"][0]["context"].get("namespace")
        async with KubeClient(target) as client:
            return await read_for(choice, usual or "default", inventory, client, show)

    with progress() as show:
        target, *others = find_targets(settings.kubeconfig, settings.contexts)
        if others:
            raise UsageError("the settings name several clusters: choose one with --context")
        return asyncio.run(read(target, show)), target.context

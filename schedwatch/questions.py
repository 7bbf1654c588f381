"""Reads what `explain` and `whatif` need, from saved objects or a cluster, and has them answered."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import structs

from connectors.errors import UsageError
from pipeline.model.commands import fixes_in_context, in_context
from pipeline.parse.fields import Json, mapping
from pipeline.parse.objects import kind_of
from pipeline.parse.packed import PackedPod
from pipeline.placement.choice import Choice, Chosen, NoSuchPod, first_pod_of
from pipeline.placement.explanation import Explanation
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.controllers import CONTROLLER_KINDS
from pipeline.placement.objects.fields import is_unapplied, word
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.answer import answer
from pipeline.placement.whatif.manifests import Manifests, is_a_scaler
from pipeline.placement.whatif.requests import Question
from pipeline.placement.whatif.trial import Answer, BadTrial, Trial
from schedwatch.inputs import SavedInput
from schedwatch.notices import progress
from schedwatch.settings import Settings

if TYPE_CHECKING:
    from connectors.sources.kubernetes.client import KubeClient

_Result = TypeVar("_Result")
Show = Callable[[str], None]


class ExplainedPod(NamedTuple):
    explanation: Explanation
    chosen: Chosen
    # For a manifest that has not been applied: what would become of all its replicas.
    replicas: Answer | None


def explain_pod(target: str, namespace: str | None, saved: SavedInput | None, settings: Settings) -> ExplainedPod:
    inventory, replicas, context = Inventory(is_whole=saved is None), None, None
    try:
        choice = Choice(target, namespace)
        if saved:
            chosen, replicas = _choose_in_saved(saved.whole_objects(target.rpartition("/")[2]), choice, inventory)
        else:
            from connectors.sources.kubernetes.pod_context import read_for

            chosen, context = _ask_cluster(
                settings, lambda client, usual, show: read_for(choice, usual, inventory, client, show)
            )
    except (NoSuchPod, BadTrial) as error:
        raise UsageError(str(error)) from error
    found = Explanation(_with_nodes(inventory.snapshot()), chosen.waiting, chosen.admission)
    found.fixes = [
        structs.replace(fix, command=fix.command and in_context(fix.command, context)) for fix in found.fixes
    ]
    return ExplainedPod(found, chosen, replicas)


def _choose_in_saved(
    items: Iterable[Json | PackedPod], choice: Choice, inventory: Inventory
) -> tuple[Chosen, Answer | None]:
    """A manifest stands for what is to be, wherever in the input the object of its name is."""
    named: list[Json] = []
    scalers: list[Json] = []
    for item in items:
        if isinstance(item, PackedPod):
            inventory.add_packed(item)
            continue
        scalers += [item] * (is_a_scaler(item) and is_unapplied(item))
        if is_meant := kind_of(item) in CONTROLLER_KINDS and choice.means(item):
            named.append(item)
        if not (is_meant and is_unapplied(item)):
            inventory.add(item)
            choice.see(item)
    if not (unapplied := list(filter(is_unapplied, named))):
        return choice.choose(cluster := inventory.snapshot(), choice.choose_namespace(cluster)), None
    live = [item for item in named if not is_unapplied(item)]
    homes = {word(mapping(item, "metadata").get("namespace")) for item in live}
    manifests = Manifests(
        [unapplied[-1], *scalers], choice.namespace or (homes.pop() if len(homes) == 1 else "") or "default"
    )
    for item in live:
        manifests.see(item)
    resizes = tuple(manifests.apply(inventory)[:1])
    cluster = _with_nodes(inventory.snapshot())
    if not resizes:
        return choice.choose(cluster, choice.choose_namespace(cluster)), None
    replicas = answer(cluster, Trial(f"apply {resizes[0].controller.key}", resizes))
    inventory.put_controller(resizes[0].controller)
    return first_pod_of(inventory.snapshot(), resizes[0].controller), replicas


def what_if(
    question: Question, items: list[Json], namespace: str | None, saved: SavedInput | None, settings: Settings
) -> Iterator[Answer]:
    """`items` are the manifests to apply."""
    inventory, context = Inventory(is_whole=saved is None), None

    async def read(client: "KubeClient", usual: str, show: Show) -> tuple[Manifests, str]:
        from connectors.sources.kubernetes.listing import Lister

        await Lister(client, inventory, manifests := Manifests(items, namespace or usual), show).read_all()
        return manifests, namespace or usual

    if saved:
        manifests = Manifests(items, namespace or "default")
        for item in saved.whole_objects(""):
            if isinstance(item, PackedPod):
                inventory.add_packed(item)
            else:
                inventory.add(item)
                manifests.see(item)
        if saved.failed_paths:
            raise UsageError(f"{saved.failed_paths[0]} could not be read, and an answer without it could be wrong")
    else:
        (manifests, namespace), context = _ask_cluster(settings, read)
    try:
        _with_nodes(inventory.snapshot())
        cluster, trials = question.trials(inventory, manifests, namespace, settings.trusted_namespaces)
        for number, trial in enumerate(trials, 1):
            with progress(every=10) as show:
                show(f"Trial {number} of {len(trials)}: {trial.title}")
                found = answer(cluster, trial, show)
            yield structs.replace(found, fixes=fixes_in_context(found.fixes, context))
    except BadTrial as error:
        raise UsageError(str(error)) from error


def _with_nodes(cluster: Snapshot) -> Snapshot:
    if "Node" not in cluster.kinds:
        raise UsageError("the input has no nodes: save them with kubectl get nodes,pods --all-namespaces --output=json")
    return cluster


def _ask_cluster(
    settings: Settings, read: Callable[["KubeClient", str, Show], Awaitable[_Result]]
) -> tuple[_Result, str | None]:
    """`read` is given the context's own namespace. The result comes with the context that was read."""
    import asyncio

    from connectors.sources.kubernetes.client import KubeClient
    from connectors.sources.kubernetes.kubeconfig import Target, find_targets, read_context

    async def ask(target: Target, show: Show) -> _Result:
        usual = None if target.in_cluster else read_context(target)["contexts"][0]["context"].get("namespace")
        async with KubeClient(target) as client:
            return await read(client, usual or "default", show)

    with progress(every=10) as show:
        target, *others = find_targets(settings.kubeconfig, settings.contexts)
        if others:
            raise UsageError("the settings name several clusters: choose one with --context")
        return asyncio.run(ask(target, show)), target.context

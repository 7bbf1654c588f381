"""Which pod a person means by `shop/web-1`, `web-1` or `deploy/web`."""

from pipeline.explain.objects.fields import word
from pipeline.explain.objects.pods import Waiting, has_finished, read_waiting
from pipeline.explain.objects.quantities import BadQuantity
from pipeline.model.text import listing
from pipeline.parse.objects import Json, kind_of, mapping

_SHORT_NAMES = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
    "wf": "workflow",
}


class NoSuchPod(Exception):
    pass


class Choice:
    """Is shown every object, and keeps the pods that the words could mean."""

    def __init__(self, words: str, namespace: str | None) -> None:
        parts = words.split("/")
        if len(parts) > 3 or not all(parts):
            raise NoSuchPod(f"expected NAMESPACE/POD or KIND/NAME, got {words!r}")
        self._words, self._name = words, parts[-1]
        self._namespace = parts[0] if len(parts) == 3 else namespace
        # Whether the word before the name is a kind or a namespace shows only in what it matches.
        self._qualifier = parts[-2] if len(parts) > 1 else "pod"
        kind = self._qualifier.lower().partition(".")[0]
        self._kinds = {_SHORT_NAMES.get(kind, kind), kind.removesuffix("s")}
        self._found: dict[str, Waiting] = {}
        self._excuse: str | None = None

    def see(self, item: Json) -> None:
        if kind_of(item) != "Pod":
            return
        metadata = mapping(item, "metadata")
        name, namespace = word(metadata.get("name")), word(metadata.get("namespace")) or "default"
        is_in_scope = self._namespace in (None, namespace)
        is_named = name == self._name and (namespace == self._qualifier or ("pod" in self._kinds and is_in_scope))
        is_pending = not (mapping(item, "spec").get("nodeName") or metadata.get("deletionTimestamp"))
        if is_named and has_finished(item):
            self._excuse = f"the pod {namespace}/{name} has finished"
        elif is_named or (is_in_scope and is_pending and not has_finished(item)):
            try:
                waiting = read_waiting(item)
            except BadQuantity as error:
                if is_named:
                    self._excuse = f"the pod {namespace}/{name}: {error}"
                return
            if is_named or self._owns(waiting):
                self._found[waiting.pod.key] = waiting

    def pods(self, usual_namespace: str | None = None) -> list[Waiting]:
        """The one refused last comes first. Of several namespaces, the usual one is taken."""
        pods = list(self._found.values())
        pods = [each for each in pods if each.pod.namespace == usual_namespace] or pods
        if not pods:
            where = f" in the namespace {self._namespace}" if self._namespace else ""
            raise NoSuchPod(self._excuse or f"{self._words} is no pod, and no workload with a pending pod{where}")
        if len(namespaces := sorted({each.pod.namespace for each in pods})) > 1:
            raise NoSuchPod(f"{self._words} is in the namespaces {listing(namespaces)}: choose one with -n")
        return sorted(pods, key=lambda each: (each.refusal is None, -each.since, each.pod.name))

    def _owns(self, waiting: Waiting) -> bool:
        owners = [
            (waiting.pod.owner_kind, waiting.pod.owner_name),
            (waiting.workload.kind or "", waiting.workload.name),
        ]
        return any(kind.lower() in self._kinds and name == self._name for kind, name in owners)

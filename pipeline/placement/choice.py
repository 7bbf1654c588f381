"""Which pod a person means by `shop/web-1`, `web-1` or `deploy/web`. It may be one that its workload has yet to get."""

from dataclasses import dataclass
from itertools import count

from pipeline.model.text import counted, listing
from pipeline.parse.fields import Json, mapping
from pipeline.parse.objects import kind_of
from pipeline.placement.admission import Admission
from pipeline.placement.objects.controllers import CONTROLLER_KINDS, Controller
from pipeline.placement.objects.fields import is_unapplied, word
from pipeline.placement.objects.pods import Waiting, has_finished, read_waiting
from pipeline.placement.objects.quantities import BadQuantity
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.daemon_set import nodes_lacking_a_pod, pinned_to
from pipeline.placement.workloads.replicas import Replicas, ordinal_of, owner_of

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


@dataclass(frozen=True)
class Chosen:
    waiting: Waiting
    # The admission is set only for a pod that does not exist yet.
    admission: Admission | None
    # How many pods the words could mean.
    among: int


class Choice:
    """The pod that the words name, picked from the objects that `see` is given."""

    def __init__(self, words: str, namespace: str | None) -> None:
        parts = words.split("/")
        if len(parts) > 3 or not all(parts):
            raise NoSuchPod(f"expected NAMESPACE/POD or KIND/NAME, got {words!r}")
        self._words, self._name = words, parts[-1]
        self.namespace = parts[0] if len(parts) == 3 else namespace
        # The word before the name may be a kind or a namespace, so both are tried.
        self._qualifier = parts[-2] if len(parts) > 1 else "pod"
        kind = self._qualifier.lower().partition(".")[0]
        self._kinds = {_SHORT_NAMES.get(kind, kind), kind.removesuffix("s")}
        self.controller_kind = next((each for each in CONTROLLER_KINDS if each.lower() in self._kinds), None)
        self._named: dict[str, Json] = {}

    def may_mean(self, name: str) -> bool:
        return name == self._name

    def means(self, controller: Json) -> bool:
        """A manifest need not name its namespace."""
        metadata = mapping(controller, "metadata")
        is_there = self.namespace is None or metadata.get("namespace") in (None, self.namespace)
        return is_there and controller.get("kind") == self.controller_kind and self.may_mean(word(metadata.get("name")))

    def see(self, item: Json) -> None:
        metadata = mapping(item, "metadata")
        if self.may_mean(word(metadata.get("name"))) and kind_of(item) == "Pod":
            namespace = word(metadata.get("namespace")) or "default"
            if namespace == self._qualifier or ("pod" in self._kinds and self.namespace in (None, namespace)):
                self._named[namespace] = item

    def choose_namespace(self, cluster: Snapshot, usual: str | None = None) -> str:
        """The target's namespace. `usual` wins if pods wait in several."""
        waiting = {name for name, item in self._named.items() if not has_finished(item)}
        waiting |= {each.pod.namespace for each in self._pending(cluster)}
        idle = {each.namespace for each in self._controllers(cluster)}
        namespaces = sorted(waiting or idle or self._named)
        own = [each for each in self._controllers(cluster) if each.namespace == usual]
        if usual and (usual in waiting or any(not waiting or _lacks_pods(cluster, each) for each in own)):
            return usual
        if not namespaces:
            where = f" in the namespace {self.namespace}" if self.namespace else ""
            raise NoSuchPod(f"{self._words} is no pod, and no workload with a pending pod{where}")
        if len(namespaces) > 1:
            raise NoSuchPod(f"{self._words} is in the namespaces {listing(namespaces)}: choose one with -n")
        return namespaces[0]

    def choose(self, cluster: Snapshot, namespace: str) -> Chosen:
        """The named pod, or the workload's last refused pod among those of its present template."""
        try:
            if item := self._named.get(namespace):
                if has_finished(item):
                    raise NoSuchPod(f"the pod {namespace}/{self._name} has finished")
                admission = Admission(cluster, item) if is_unapplied(item) else None
                return Chosen(admission.waiting if admission else read_waiting(item), admission, 1)
            if pods := [each for each in self._pending(cluster) if each.pod.namespace == namespace]:
                pods.sort(key=lambda each: (each.refusal is None, -each.since, each.pod.name))
                replicas = Replicas(cluster, pods[0])
                return Chosen(next((each for each in pods if replicas.is_current(each.pod)), pods[0]), None, len(pods))
            controller = next(each for each in self._controllers(cluster) if each.namespace == namespace)
            return _next_pod_of(cluster, controller)
        except BadQuantity as error:
            raise NoSuchPod(f"the pod {namespace}/{self._name}: {error}") from error

    def _pending(self, cluster: Snapshot) -> list[Waiting]:
        in_namespace = (each for each in cluster.placement.waiting if self.namespace in (None, each.pod.namespace))
        return [each for each in in_namespace if self._owns(cluster, each)]

    def _owns(self, cluster: Snapshot, waiting: Waiting) -> bool:
        pod = waiting.pod
        owners = [(pod.owner_kind, pod.owner_name), (waiting.workload.kind or "", waiting.workload.name or "")]
        owners.append(owner_of(cluster, pod.namespace, pod.owner_kind, pod.owner_name))
        return any(kind.lower() in self._kinds and name == self._name for kind, name in owners)

    def _controllers(self, cluster: Snapshot) -> list[Controller]:
        of_kind = cluster.controllers.get(self.controller_kind or "", {}).values()
        return [each for each in of_kind if each.name == self._name and self.namespace in (None, each.namespace)]


def _lacks_pods(cluster: Snapshot, controller: Controller) -> bool:
    try:
        _next_pod_of(cluster, controller)
    except (NoSuchPod, BadQuantity):
        return False
    return True


def first_pod_of(cluster: Snapshot, manifest: Controller) -> Chosen:
    """Of a manifest's template, also where a workload of its name has all its pods."""
    try:
        return _next_pod_of(cluster, manifest)
    except NoSuchPod:
        if not manifest.replicas:
            raise
        admission = Admission(cluster, manifest.pod(manifest.name))
        return Chosen(admission.waiting, admission, 0)


def _next_pod_of(cluster: Snapshot, controller: Controller) -> Chosen:
    title = f"the {controller.kind} {controller.key}"
    if controller.kind == "CronJob" and not controller.is_unapplied:
        jobs = (job for job in cluster.controllers["Job"].values() if job.namespace == controller.namespace)
        active = [job for job in jobs if job.owner == ("CronJob", controller.name) and job.replicas]
        if not active:
            state = "it is suspended" if controller.is_suspended else "no Job of it is active"
            raise NoSuchPod(f"{title} has no pending pod: {state}")
        controller = max(active, key=lambda job: job.name)
    elif not controller.template and (
        deployment := cluster.controller("Deployment", controller.namespace, controller.owner[1])
    ):
        controller = deployment
    admission = Admission(cluster, controller.pod(controller.name))
    waiting = admission.waiting
    replicas = Replicas(cluster, waiting)
    if controller.kind == "DaemonSet":
        if not (lacking := nodes_lacking_a_pod(replicas)):
            raise NoSuchPod(f"{title} has no pending pod: every node has one")
        return Chosen(pinned_to(waiting, lacking[0].node.name), admission, 0)
    running = len(replicas.running) - (len(replicas.old_running) if controller.kind == "Deployment" else 0)
    if running >= controller.replicas:
        placed = f"its {counted(running, 'pod')} {'has' if running == 1 else 'have'} a node"
        raise NoSuchPod(f"{title} has no pending pod: {placed if running else 'it wants none now'}")
    if controller.kind == "StatefulSet":
        taken = set(map(ordinal_of, replicas.running))
        ordinal = next(number for number in count(controller.first_ordinal) if number not in taken)
        waiting = replicas.another(waiting, f"{controller.name}-{ordinal}")
    return Chosen(waiting, admission, 0)

"""What `kubectl apply` would make of manifests, given the objects that are there."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from pipeline.model.json_text import parse_json
from pipeline.parse.fields import Json, controller_of, mapping, mappings
from pipeline.parse.objects import kind_of
from pipeline.placement.admission import quota_needs
from pipeline.placement.filters.volume_reach import suits
from pipeline.placement.inventory import NAMESPACED, Inventory, key_of
from pipeline.placement.objects.controllers import CONTROLLER_KINDS, read_controller
from pipeline.placement.objects.fields import whole, word
from pipeline.placement.objects.pods import has_finished, read_waiting
from pipeline.placement.objects.quantities import ONE, BadQuantity, amounts_of, write_quantity
from pipeline.placement.objects.storage import read_claim
from pipeline.placement.placement import sum_requests
from pipeline.placement.whatif.trial import BadTrial, Resize

WORKLOAD_KINDS = (*CONTROLLER_KINDS, "Pod")
# Applying one of these again changes nothing that bears on a pod's place.
_SETTLED = ("Pod", "Node", "PersistentVolume", "PersistentVolumeClaim", "ResourceClaim")
# The API server spells quantities in its own way, so these are compared once they have been read.
_QUANTITIES = ("resources", "sizeLimit", "divisor", "overhead")
# The API server or kubectl adds these to a template, so a manifest that lacks one has not removed it.
_ADDED = frozenset(
    """creationTimestamp kubectl.kubernetes.io/restartedAt dnsPolicy restartPolicy schedulerName serviceAccount
    terminationGracePeriodSeconds imagePullPolicy terminationMessagePath terminationMessagePolicy protocol hostPort
    timeoutSeconds periodSeconds successThreshold failureThreshold scheme path defaultMode apiVersion volumeMode
    expirationSeconds""".split()  # noqa: SIM905
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NOT_OF_AN_APPLY = ("test", "test-success", "pre-delete", "post-delete", "Skip", "SyncFail", "PostDelete")
_BEFORE_THE_REST = ("pre-install", "pre-upgrade", "PreSync")
_SCALERS = {"HorizontalPodAutoscaler": ("minReplicas", 1), "ScaledObject": ("minReplicaCount", 0)}
_REPLICA_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")


class Manifests:
    def __init__(self, items: Iterable[Json], namespace: str) -> None:
        """Of two for one object, the last counts."""
        self._items: dict[tuple[str, str], Json] = {}
        self._live: dict[tuple[str, str], Json] = {}
        self.doubts: list[str] = []
        for item in items:
            kind, given = kind_of(item) or f"custom {word(item.get('kind'))}", mapping(item, "metadata")
            # An export has what controllers have made, and a chart has hooks for other occasions.
            if controller_of(given) or has_finished(item) or not _hooks_of(item).isdisjoint(_NOT_OF_AN_APPLY):
                continue
            metadata: Json = {key: given[key] for key in ("labels", "annotations") if key in given}
            metadata["name"] = word(given.get("name")) or f"{word(given.get('generateName'))}({len(self._items)})"
            metadata["namespace"] = word(given.get("namespace")) or namespace
            item = item | {"metadata": metadata, "status": item.get("status") if kind == "Node" else {}}
            self._items[kind, _key(kind, item)] = item

    def see(self, item: Json) -> None:
        """Shows it one of the cluster's objects."""
        if (identity := (kind := kind_of(item), key_of(kind, item))) in self._items:
            self._live[identity] = item

    def may_mean(self, name: str) -> bool:
        """A pod that is there already is known from the inventory."""
        return False

    def apply(self, inventory: Inventory) -> list[Resize]:
        """Adds all but the workloads to the inventory. Claims come after the volumes and classes that they need."""
        resizes = []
        for (kind, key), item in sorted(self._items.items(), key=lambda each: each[0][0] == "PersistentVolumeClaim"):
            try:
                if kind in _SETTLED and inventory.get(kind, key) and not _hooks_of(item):
                    continue
                if kind in WORKLOAD_KINDS:
                    resizes.append(self._resize(kind, key, item))
                elif _has_containers(item):
                    self.doubts.append(f"the pods of the {kind} {key}, since that kind is not known")
                else:
                    inventory.add(self._with_status(kind, key, item, inventory))
            except BadQuantity as error:
                raise BadTrial(f"the {kind} {key}: {error}") from error
        for (kind, key), least in self._least_replicas().items():
            known = inventory.get(kind, key) if kind in _REPLICA_KINDS and (kind, key) not in self._items else None
            if known and known.replicas < least:
                resizes.append(Resize(structs.replace(known, replicas=least)))
        return resizes

    def _resize(self, kind: str, key: str, item: Json) -> Resize:
        live, spec = self._live.get((kind, key)), mapping(item, "spec")
        if hooks := _hooks_of(item) if kind in ("Job", "Pod") else None:
            # A hook runs anew each time, whatever is left of its last run.
            live, item = None, item | {"metadata": item["metadata"] | {"name": f"{item['metadata']['name']} (hook)"}}
        elif live and kind == "Job":
            item = item | {"status": live.get("status")}
        if kind == "Pod":
            spec = {"template": {"metadata": {"labels": mapping(item, "metadata", "labels")}, "spec": spec}}
        if kind in _REPLICA_KINDS:
            # A manifest that leaves the number out leaves it to whoever has set it.
            replicas = whole(spec.get("replicas"), whole(mapping(live or {}, "spec").get("replicas"), 1))
            spec = spec | {"replicas": max(replicas, self._least_replicas().get((kind, key), 0))}
        controller = read_controller(item | {"spec": spec})
        if not mappings(mapping(controller.pod(""), "spec").get("containers")):
            raise BadTrial(f"the {kind} {key} has no container: give the whole manifest, and not a patch")
        read_waiting(controller.pod(""))
        if name := _over_its_limit(mapping(controller.pod(""), "spec")):
            raise BadTrial(f"the {kind} {key} requests more {name} than its limit, which the API server refuses")
        if live is None:
            return Resize(controller, comes_first=not set(hooks or ()).isdisjoint(_BEFORE_THE_REST))
        before = read_controller(live)
        template = mapping(spec, "template")
        is_same = _holds(mapping(live, "spec", "template"), template) and _holds(template, _written_of(live))
        is_same = is_same and read_waiting(before.pod("")) == read_waiting(controller.pod(""))
        return Resize(structs.replace(controller, revision=before.revision), is_new_template=not is_same)

    def _least_replicas(self) -> dict[tuple[str, str], int]:
        """By the kind and key of each workload that has an autoscaler among the manifests."""
        least = {}
        for (kind, _), item in self._items.items():
            if kind in _SCALERS:
                (field, usual), target = _SCALERS[kind], mapping(item, "spec", "scaleTargetRef")
                key = f"{item['metadata']['namespace']}/{word(target.get('name'))}"
                least[word(target.get("kind")) or "Deployment", key] = whole(mapping(item, "spec").get(field), usual)
        return least

    def _with_status(self, kind: str, key: str, item: Json, inventory: Inventory) -> Json:
        """As the controllers would soon leave it."""
        if kind == "PersistentVolume":
            return item | {"status": {"phase": "Available"}}
        if kind == "PersistentVolumeClaim":
            return _bound_at_once(item, inventory)
        if kind != "ResourceQuota":
            return item
        placement, namespace = inventory.snapshot().placement, item["metadata"]["namespace"]
        pods = [pod for pod in (*placement.placed, *(e.pod for e in placement.waiting)) if pod.namespace == namespace]
        used = quota_needs(sum_requests(pods), {}) | dict.fromkeys(("pods", "count/pods"), len(pods) * ONE)
        known = mapping(self._live.get((kind, key), {}), "status", "used")
        if pods and any(
            str(name).startswith("limits.") and name not in known for name in mapping(item, "spec", "hard")
        ):
            self.doubts.append(f"the limits of the pods that the ResourceQuota {key} would count")
        return item | {"status": {"used": {name: write_quantity(name, each) for name, each in used.items()} | known}}


def is_a_scaler(item: Json) -> bool:
    return kind_of(item) in _SCALERS


def _hooks_of(item: Json) -> set[str]:
    annotations = mapping(item, "metadata", "annotations")
    named = word(annotations.get("helm.sh/hook") or annotations.get("argocd.argoproj.io/hook"))
    return {each.strip() for each in named.split(",") if each}


def _over_its_limit(spec: Json) -> str | None:
    for container in (*mappings(spec.get("initContainers")), *mappings(spec.get("containers"))):
        requests, limits = (amounts_of(mapping(container, "resources").get(side)) for side in ("requests", "limits"))
        if name := next((name for name, most in limits.items() if requests.get(name, 0) > most), None):
            return name
    return None


def _written_of(live: Json) -> object:
    """Its template as it was last applied. Where kubectl has not noted that, all but the defaults is taken to be."""

    def without_defaults(value: object) -> object:
        if isinstance(value, dict):
            return {key: without_defaults(each) for key, each in value.items() if key not in _ADDED}
        return list(map(without_defaults, value)) if isinstance(value, list) else value

    with suppress(ValueError):
        return mapping(
            parse_json(word(mapping(live, "metadata", "annotations").get(_LAST_APPLIED))), "spec", "template"
        )
    return without_defaults(mapping(live, "spec", "template"))


def _key(kind: str, item: Json) -> str:
    is_of_the_cluster = Inventory.reads(kind) and kind not in NAMESPACED
    return key_of(kind if is_of_the_cluster else "Pod", item)


def _bound_at_once(item: Json, inventory: Inventory) -> Json:
    storage, claim = inventory.snapshot().storage, read_claim(item)
    name = claim.storage_class if claim.names_class else storage.default_class or ""
    if (of_class := storage.classes.get(name)) and of_class.waits_for_pod and not claim.volume:
        return item
    taken = {each.volume for each in storage.claims.values()}
    free = (each for each in storage.volumes_by_class.get(name, ()) if each.name not in taken and suits(each, claim))
    volume = min((each for each in free if claim.volume in ("", each.name)), key=lambda each: each.size, default=None)
    bound = {"spec": mapping(item, "spec") | {"volumeName": volume and volume.name}, "status": {"phase": "Bound"}}
    return item | bound if volume else item


def _holds(live: object, given: object) -> bool:
    """Whether the live value has all that is given. The API server has added its defaults to it."""
    if isinstance(given, dict):
        known = live if isinstance(live, dict) else {}
        return all(key in _QUANTITIES or _holds(known.get(key), value) for key, value in given.items())
    if isinstance(given, list):
        listed = live if isinstance(live, list) else []
        return len(listed) == len(given) and all(map(_holds, listed, given))
    return given is None or word(live) == word(given) or (live is None and not given)


def _has_containers(value: object, depth: int = 8) -> bool:
    """Whether it has a pod's template somewhere, as an Argo Rollout or a Ray cluster does."""
    if isinstance(value, dict) and any("image" in each for each in mappings(value.get("containers"))):
        return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(_has_containers(each, depth - 1) for each in inner)

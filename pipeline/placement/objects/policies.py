"""What admission and preemption go by: runtime and priority classes, limit ranges, quotas and disruption budgets."""

from msgspec import Struct

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import Labels, labels_of, whole, word
from pipeline.placement.objects.quantities import Amounts, amounts_of
from pipeline.placement.objects.selectors import Selector, read_selector


class RuntimeClass(Struct, frozen=True):
    node_selector: Labels
    tolerations: list[Json]
    overhead: Json


class PriorityClass(Struct, frozen=True):
    value: int
    is_default: bool = False
    preemption_policy: str = ""


class Limits(Struct, frozen=True):
    """One entry of a LimitRange."""

    # `Container`, `Pod` or `PersistentVolumeClaim`.
    type: str
    least: Amounts
    most: Amounts
    default_limits: Amounts
    default_requests: Amounts
    # The largest ratio of a limit to its request, in thousandths.
    largest_ratio: Amounts


class Quota(Struct, frozen=True):
    hard: Amounts
    used: Amounts
    is_scoped: bool


class DisruptionBudget(Struct, frozen=True):
    selector: Selector
    allowed: int
    # Pods that are counted as disrupted already.
    disrupted: frozenset[str]
    # The fields below are for evictions, to which an empty selector means every pod.
    covers_all: bool = False
    has_status: bool = False
    # One of these two is set: a number or a percentage.
    min_available: object = None
    max_unavailable: object = None
    always_evicts_unready: bool = False


def read_runtime_class(item: Json) -> RuntimeClass:
    scheduling = mapping(item, "scheduling")
    overhead = mapping(item, "overhead", "podFixed")
    return RuntimeClass(labels_of(scheduling.get("nodeSelector")), mappings(scheduling.get("tolerations")), overhead)


def read_priority_class(item: Json) -> PriorityClass:
    is_default = item.get("globalDefault") is True
    return PriorityClass(whole(item.get("value")), is_default, word(item.get("preemptionPolicy")))


def read_limit_range(item: Json) -> list[Limits]:
    entries = []
    for entry in mappings(mapping(item, "spec").get("limits")):
        least, most = amounts_of(entry.get("min")), amounts_of(entry.get("max"))
        # The API server fills in the defaults in the same way.
        limits = most | amounts_of(entry.get("default"))
        requests = least | limits | amounts_of(entry.get("defaultRequest"))
        ratio = amounts_of(entry.get("maxLimitRequestRatio"))
        entries.append(Limits(word(entry.get("type")), least, most, limits, requests, ratio))
    return entries


def read_quota(item: Json) -> Quota:
    spec = mapping(item, "spec")
    is_scoped = bool(spec.get("scopes") or spec.get("scopeSelector"))
    return Quota(amounts_of(spec.get("hard")), amounts_of(mapping(item, "status").get("used")), is_scoped)


def read_disruption_budget(item: Json) -> DisruptionBudget:
    spec, status = mapping(item, "spec"), mapping(item, "status")
    selector = read_selector(spec.get("selector"))
    return DisruptionBudget(
        # Preemption takes an empty selector to match no pod.
        selector or None,
        whole(status.get("disruptionsAllowed")),
        frozenset(mapping(status, "disruptedPods")),
        covers_all=selector == (),
        has_status="disruptionsAllowed" in status,
        min_available=spec.get("minAvailable"),
        max_unavailable=spec.get("maxUnavailable"),
        always_evicts_unready=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )

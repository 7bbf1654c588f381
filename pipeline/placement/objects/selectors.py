"""Label selectors, node selector terms and pod affinity terms."""

import re
from collections.abc import Mapping

from msgspec import Struct

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import Labels, word, words

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Struct, frozen=True, gc=False):
    key: str
    operator: str
    values: tuple[str, ...] = ()
    # A requirement from `matchFields` is about the node's name, not about a label.
    of_name: bool = False

    def allows(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return len(self.values) == 1 and compares(value, self.operator, self.values[0])
        return False

    def __str__(self) -> str:
        key = self.key
        if self.operator in ("Exists", "DoesNotExist"):
            return key if self.operator == "Exists" else f"!{key}"
        if len(self.values) != 1:
            return f"{key} {self.operator.lower()} ({', '.join(self.values)})"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, "?")
        return f"{key}{sign}{self.values[0]}"


# A match must meet all of the requirements.
Requirements = tuple[Requirement, ...]
# An absent selector matches nothing; an empty one, everything.
Selector = Requirements | None


class PodTerm(Struct, frozen=True, gc=False):
    """One required term of pod affinity or anti-affinity."""

    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector = None


def compares(value: str | None, operator: str, bound: str) -> bool:
    if value is None or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(wanted.allows(labels.get(wanted.key)) for wanted in selector)


def unmet_in_closest(terms: tuple[Requirements, ...], labels: Labels, name: str | None) -> list[Requirement] | None:
    """What a node lacks for the term that it comes closest to. None if no term can match: an empty one never does."""

    def is_met(wanted: Requirement) -> bool:
        return (name is None or wanted.allows(name)) if wanted.of_name else wanted.allows(labels.get(wanted.key))

    return min(([wanted for wanted in term if not is_met(wanted)] for term in terms if term), key=len, default=None)


def describe_selector(selector: Selector) -> str:
    return "nothing" if selector is None else ",".join(map(str, selector)) or "any labels"


def equalities(labels: object) -> Requirements:
    return tuple(Requirement(word(key), "In", (word(value),)) for key, value in mapping(labels).items())


def read_selector(value: object) -> Selector:
    if not isinstance(value, dict):
        return None
    return equalities(value.get("matchLabels")) + _requirements(value.get("matchExpressions"))


def read_pod_selector(holder: Json, own_labels: Labels) -> Selector:
    """The selector with its `matchLabelKeys` and `mismatchLabelKeys`, unless the API server has merged them in."""
    selector = read_selector(holder.get("labelSelector"))
    if selector is None:
        return None
    merged = {wanted.key for wanted in selector}
    return selector + tuple(
        Requirement(key, operator, (own_labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in words(holder.get(field))
        if key in own_labels and key not in merged
    )


def read_node_terms(required: object) -> tuple[Requirements, ...] | None:
    """The terms, of which a node must match any one. None if nothing is required."""
    if not isinstance(required, dict):
        return None
    terms, read = mappings(required.get("nodeSelectorTerms")), _requirements
    return tuple(read(term.get("matchExpressions")) + read(term.get("matchFields"), of_name=True) for term in terms)


def read_pod_terms(required: object, namespace: str, own_labels: Labels) -> tuple[PodTerm, ...]:
    terms = []
    for term in mappings(required):
        namespaces, by_labels = words(term.get("namespaces")), read_selector(term.get("namespaceSelector"))
        if not namespaces and by_labels is None:
            namespaces = (namespace,)
        terms.append(PodTerm(read_pod_selector(term, own_labels), word(term.get("topologyKey")), namespaces, by_labels))
    return tuple(terms)


def _requirements(value: object, *, of_name: bool = False) -> Requirements:
    return tuple(
        Requirement(word(item.get("key")), word(item.get("operator")), words(item.get("values")), of_name)
        for item in mappings(value)
    )

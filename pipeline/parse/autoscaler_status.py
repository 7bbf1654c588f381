"""The ConfigMap in which cluster-autoscaler lists its node groups: YAML from 1.30 on, and plain text before.

A few patterns read both forms. A YAML parser would cost far more, at each of its scans.
"""

from collections.abc import Iterable, Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import NodeGroup
from pipeline.model.text import as_name
from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, mapping
from pipeline.parse.reporters.autoscalers import group_name

STATUS_CONFIG_MAP = "cluster-autoscaler-status"
_MOST_GROUPS = 300
_LONGEST = 1_000_000
_NOT_OF_A_WORD = lazy_pattern(r"[^a-zA-Z0-9]")
_GROUP = lazy_pattern(r"(?m)^(?:- name| +Name): +(\S+)$")
_FIGURE = lazy_pattern(r"\b(total|registered|cloudProviderTarget|maxSize)(?:: |=)(\d{1,9})")
_SCALE_UP = lazy_pattern(
    r'(?s)[sS]caleUp:\s+(?:status: )?InProgress.{0,300}?[lL]astTransitionTime: +"?([\d-]{10}[T ][\d:]{8})'
)


def read_node_groups(item: Json) -> list[NodeGroup]:
    return [_group(name, text) for name, text in _groups(item)]


def read_group_sizes(item: Json) -> Iterator[tuple[str, int, int, bool]]:
    """Each group's name, size and maximum, and whether it fails to grow."""
    for name, text in _groups(item):
        figures = _figures(text)
        is_failing = "Backoff" in text or "Unhealthy" in text
        yield as_name(group_name(name)), figures.get("cloudProviderTarget", 0), figures.get("maxSize", 0), is_failing


def pool_of_group(group: str, pools: Iterable[str]) -> str | None:
    """Clouds build a group's name around its pool's, as in `eks-POOL-UUID` or `gke-CLUSTER-POOL-HASH-grp`."""
    words = f"-{_NOT_OF_A_WORD.sub('-', group)}-"
    # The longest name decides, since `general` is also a part of `general-spot`.
    within = (name for name in pools if name and f"-{_NOT_OF_A_WORD.sub('-', name)}-" in words)
    return max(within, key=len, default=None)


def _groups(item: Json) -> list[tuple[str, str]]:
    text = mapping(item, "data").get("status")
    _, *pieces = _GROUP.split(text[:_LONGEST] if isinstance(text, str) else "")
    return list(zip(pieces[::2], pieces[1::2], strict=True))[:_MOST_GROUPS]


def _figures(text: str) -> dict[str, int]:
    return {key: int(number) for key, number in _FIGURE.findall(text)}


def _group(name: str, text: str) -> NodeGroup:
    figures = _figures(text)
    target, registered = figures.get("cloudProviderTarget", 0), figures.get("total", figures.get("registered", 0))
    growing = _SCALE_UP.search(text)
    since = parse_rfc3339(growing[1]) if growing and registered < target else None
    return NodeGroup(as_name(group_name(name)), target >= figures.get("maxSize", 0), since)

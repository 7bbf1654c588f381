"""The fields of a description. The formats are those of kubectl's pkg/describe.

A paste may have lost its indentation or its line breaks, so values are found by their form and not by their column.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import Json

_KEYS = (
    r"Namespace|Priority|Priority Class Name|Runtime Class Name|Node|Start Time|Labels|Annotations|Status|IP"
    r"|Controlled By|NominatedNodeName|Resources|(?:Init |Ephemeral )?Containers|Readiness Gates|Conditions|Volumes"
    r"|QoS Class|Node-Selectors?|Tolerations|Topology Spread Constraints|SchedulingGates|Events"
    r"|Roles|CreationTimestamp|Taints|Unschedulable|Lease|Addresses|Capacity|Allocatable|System Info"
    r"|Non-terminated Pods|Allocated resources"
    r"|StorageClass|Volume|Access Modes|VolumeMode|Used By|Claim|Reclaim Policy|Node Affinity|Source|Finalizers"
    r"|IsDefaultClass|Provisioner|VolumeBindingMode|AllowedTopologies|Scopes"
    r"|Selector|Replicas|StrategyType|RollingUpdateStrategy|Update Strategy|Pod Management Policy|Pod Template"
    r"|Volume Claims?|OldReplicaSets|Parallelism|Completions|Completed At|Suspend|Schedule|Pods Status(?:es)?"
    r"|(?:Desired|Current) Number of Nodes Scheduled|Number of Nodes Scheduled with (?:Up-to-date|Available) Pods"
    r"|API Version|Kind|Involved Object|Message|Reason|Type|Event Time|(?:First|Last) Timestamp|Series|Metadata"
)
_KEY_AT_LINE_START = lazy_pattern(rf"^( {{0,40}})({_KEYS}):(?!\S)", re.MULTILINE)
_KEY_ANYWHERE = lazy_pattern(rf"(?<!\S)(?<!Nominated )()({_KEYS}):(?!\S)")
_PAIR = lazy_pattern(r"\s*([\w./-]{1,317})=([\w.-]{0,63})(?!\S)")
_ANNOTATION = lazy_pattern(r"(?<!\S)([\w./-]{1,317})(?:: |=)([\w./-]{1,253})(?![^\s,])")
_AMOUNT = lazy_pattern(r"\s*([a-z][\w./-]{0,316}):\s+(\d[\w.]{0,30})(?!\S)")
TIMESTAMP = r"[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d [+-]\d{4}"
_TIMESTAMP = lazy_pattern(TIMESTAMP)
_CONDITION = lazy_pattern(r"(?<!\S)([A-Z][A-Za-z]{1,60})\s{1,80}(True|False|Unknown)(?:[ \t]{1,80}([A-Z]\w{1,80}))?")
_MOST_LISTED = 500


class Fields(dict[str, str]):
    """The text under each key of the outermost level. A key that is absent reads as empty."""

    def __missing__(self, key: str) -> str:
        return ""

    def word(self, key: str) -> str:
        """The first word of the value, on the key's own line. It is empty for `<none>` and the like."""
        words = self[key][:400].partition("\n")[0].split(maxsplit=1)
        return words[0] if words and not words[0].startswith("<") and not words[0].endswith(":") else ""

    def number(self, key: str) -> int | None:
        return int(word) if re.fullmatch(r"-?[0-9]{1,12}", word := self.word(key)) else None

    def pairs(self, key: str) -> dict[str, str]:
        return {pair[1]: pair[2] for pair in listed(self[key], _PAIR)}

    def time(self, key: str) -> datetime | None:
        return timestamp(self[key][:100])

    def conditions(self) -> list[Json]:
        """The table of a pod or a workload."""
        rows = _CONDITION.findall(self["Conditions"])[:_MOST_LISTED]
        return [{"type": name, "status": status, "reason": reason} for name, status, reason in rows]

    def metadata(self) -> Json:
        kind, _, name = self.word("Controlled By").partition("/")
        found: Json = {
            "labels": self.pairs("Labels"),
            "annotations": dict(_ANNOTATION.findall(self["Annotations"])[:_MOST_LISTED]),
            "ownerReferences": [{"kind": kind, "name": name, "controller": True}] if name else [],
            "creationTimestamp": self.time("CreationTimestamp"),
        }
        return shown(found)


def fields_of(text: str) -> Fields:
    keys = list(_KEY_AT_LINE_START.finditer(text))
    outermost = min((len(key[1]) for key in keys), default=0)
    keys = [key for key in keys if len(key[1]) == outermost] if len(keys) > 1 else list(_KEY_ANYWHERE.finditer(text))
    found = Fields()
    for key, end in zip(keys, [*(later.start() for later in keys[1:]), len(text)], strict=False):
        found.setdefault(key[2], text[key.end() : end])
    return found


def listed(text: str, item: re.Pattern[str]) -> Iterator[re.Match[str]]:
    """The items with which the text begins."""
    position = 0
    for _ in range(_MOST_LISTED):
        if not (found := item.match(text, position)):
            return
        yield found
        position = found.end()


def amounts(text: str) -> dict[str, str]:
    return {amount[1]: amount[2] for amount in listed(text, _AMOUNT)}


def timestamp(text: str) -> datetime | None:
    if found := _TIMESTAMP.search(text):
        with suppress(ValueError):
            moment = datetime.strptime(found[0][5:], "%d %b %Y %H:%M:%S %z")
            # Go prints a time that is not set as the year 1.
            return moment if moment.year > 2000 else None
    return None


def shown(fields: Json) -> Json:
    """Without the fields that the text does not show."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}

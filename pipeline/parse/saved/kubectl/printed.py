"""What one description or one row of a table says about an object."""

from dataclasses import dataclass, field
from typing import Literal

from pipeline.parse.fields import Json, mapping

# A row says only `pending`. A part of a description may say nothing.
PodState = Literal["bound", "refused", "waiting", "gated", "pending"]


@dataclass
class Printed:
    kind: str
    source: str
    line: int
    namespace: str | None
    name: str | None
    # The fields that the text shows, under `metadata`, `spec` and `status`. A timestamp is a datetime.
    item: Json = field(default_factory=dict)
    age: float | None = None
    pod_state: PodState | None = None
    # The text shows the fields that placement needs.
    is_whole: bool = False
    # Its fields are inferred, so any other text about the object overrides them.
    is_inferred: bool = False
    # It is a row of a table that has all objects of its kind and namespace.
    is_listed: bool = False

    def part(self, *path: str) -> Json:
        return mapping(self.item, *path)

    def is_successor_of(self, other: "Printed") -> bool:
        """A pod never loses its node, so one that a session later shows without it is a new pod of that name."""
        is_later = self.source == other.source and self.line > other.line
        return is_later and other.pod_state == "bound" and self.pod_state not in ("bound", None)

    def update(self, later: "Printed") -> None:
        for key, value in later.item.items():
            self.item[key] = self.part(key) | value if key in ("metadata", "spec", "status") else value
        if later.is_whole or not self.is_whole:
            self.source, self.line = later.source, later.line
        self.age = self.age if later.age is None else later.age
        self.is_whole |= later.is_whole
        self.is_inferred &= later.is_inferred
        # Of two files, the one in which the pod has a node is the later. A Pending row adds nothing to a description.
        if self.pod_state != "bound" and later.pod_state and (later.pod_state != "pending" or not self.pod_state):
            self.pod_state = later.pod_state

"""What a collector knows of its nodes and could not read again after a restart. It is stored with its positions."""

from msgspec import Struct

from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.outages.absence import Absence


class RememberedNode(Struct, omit_defaults=True):
    node: CandidateNode
    created: float = 0.0
    absence: Absence | None = None
    # The key of its outage.
    outage: str | None = None
    removed_at: float | None = None
    # These are as in NodePast.
    added_taints: list[tuple[Taint, float]] = []
    lost_labels: dict[str, tuple[str, float, str | None]] = {}
    lost_devices: dict[str, float | None] = {}

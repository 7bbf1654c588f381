"""Cuts a long message before it leaves its collector.

A denial can quote a whole pod, with secrets that no mask knows. What is never sent cannot leak.
"""

from msgspec import structs

from pipeline.model.observations import LONGEST_EXCERPT, Observation
from pipeline.model.records import Condition, Event, KubernetesObject, Part, Pod, WorkloadStatus
from pipeline.model.text import shorten
from pipeline.parse.events import observe_object


def brief(part: Part) -> Part:
    """The part with no more of its message than evidence quotes, unless the engine reads something from the rest."""
    if not isinstance(part, Event | Condition | Pod | WorkloadStatus):
        return part
    field = "creation_error" if isinstance(part, WorkloadStatus) else "message"
    if len(message := getattr(part, field)) <= LONGEST_EXCERPT:
        return part
    cut = structs.replace(part, **{field: shorten(message, LONGEST_EXCERPT)})
    return cut if _meaning(cut) == _meaning(part) else part


def _meaning(part: KubernetesObject) -> list[Observation]:
    return [observation for observation, _ in observe_object(part) if observation is not part]

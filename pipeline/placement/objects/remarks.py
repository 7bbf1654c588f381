"""What other controllers have said about an object that delays a pod: warning Events, and Kueue's Workloads."""

from msgspec import Struct

from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, condition_of, controller_of, is_false, mapping
from pipeline.placement.objects.fields import word

_REASONS = ("FailedCreate", "FailedResourceClaimCreation", "ProvisioningFailed")
_LONGEST_MESSAGE = 600


class Remark(Struct, frozen=True, gc=False):
    # A kind, and NAMESPACE/NAME.
    about: tuple[str, str]
    source: str
    message: str
    time: float


def read_event(item: Json) -> Remark | None:
    if item.get("reason") not in _REASONS:
        return None
    about = mapping(item, "involvedObject") or mapping(item, "regarding")
    times = (mapping(item, "series").get("lastObservedTime"), item.get("lastTimestamp"), item.get("eventTime"))
    time = next(filter(None, map(parse_rfc3339, times)), 0.0)
    return _remark(about, about, word(item["reason"]), item.get("message") or item.get("note"), time)


def read_kueue_workload(item: Json) -> Remark | None:
    metadata, reserved = mapping(item, "metadata"), condition_of(item, "QuotaReserved")
    if is_false(reserved):
        return _remark(controller_of(metadata), metadata, "Kueue", reserved.get("message"), 0.0)
    return None


def _remark(about: Json, namespaced: Json, source: str, message: object, time: float) -> Remark:
    key = f"{word(namespaced.get('namespace')) or 'default'}/{word(about.get('name'))}"
    return Remark((word(about.get("kind")), key), source, shorten(mask(word(message)), _LONGEST_MESSAGE), time)

"""The objects of a large list, in less room than they take once parsed."""

from msgspec import Struct

from pipeline.model.json_text import parse_json
from pipeline.parse.fields import Json


class PackedObject(Struct, frozen=True, gc=False):
    kind: str
    text: bytes

    def unpack(self) -> Json:
        return {"kind": self.kind, **parse_json(self.text)}


class PackedPod(Struct, frozen=True, gc=False):
    """A placed pod, as its own few fields and two pods of its list that have the rest."""

    namespace: str
    name: str
    node: str
    start_time: str | None
    # `alike` equals this pod in all but resources and ports. `of_same_size` equals it in those.
    alike: PackedObject
    of_same_size: PackedObject


WholeObject = Json | PackedObject | PackedPod


def unpacked(saved: Json | PackedObject) -> Json:
    return saved.unpack() if isinstance(saved, PackedObject) else saved


def kind_of_saved(saved: WholeObject) -> object:
    return "Pod" if isinstance(saved, PackedPod) else saved.kind if isinstance(saved, PackedObject) else saved["kind"]

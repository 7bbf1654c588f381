"""Lists every stored field with its type and default, and no name of a class: `python -m tests.stored.listing`."""

import msgspec
from msgspec import inspect

from pipeline.fleet.stage import FleetState
from pipeline.stored.format import VERSION, EngineState


class Listing:
    def __init__(self):
        self.lines = [f"# The stored format, version {VERSION}. `make schema` writes this file."]
        self._known = {}

    def add(self, name, info):
        """The words for a type. A record's fields are listed once, under the name of the first field that has it."""
        match info:
            case inspect.StructType() | inspect.TypedDictType():
                return self._record(name, info)
            case inspect.UnionType():
                return " | ".join(self.add(name, each) for each in info.types)
            case inspect.DictType():
                return f"{{{self.add(name, info.key_type)}: {self.add(name, info.value_type)}}}"
            case inspect.CollectionType():
                return f"[{self.add(name, info.item_type)}, ...]"
            case inspect.TupleType():
                return f"[{', '.join(self.add(name, each) for each in info.item_types)}]"
            case inspect.LiteralType():
                return " | ".join(map(repr, info.values))
            case inspect.Metadata():
                return self.add(name, info.type)
        return type(info).__name__.removesuffix("Type").lower()

    def _record(self, name, info):
        if info.cls not in self._known:
            self._known[info.cls] = name
            fields = (
                info.fields if getattr(info, "array_like", False) else sorted(info.fields, key=lambda each: each.name)
            )
            words = [
                f"  {each.encode_name}: {self.add(f'{name}.{each.encode_name}', each.type)}{_default(each)}"
                for each in fields
            ]
            self.lines += ["", name + " (an array)" * getattr(info, "array_like", False), *words]
        return f"<{self._known[info.cls]}>"


def _default(field):
    if field.default is msgspec.NODEFAULT or field.default is msgspec.UNSET:
        return "" if field.required else " (optional)"
    return f" = {msgspec.json.encode(field.default).decode()}"


def stored_format():
    listing = Listing()
    for name, state in (("engine", EngineState), ("fleet", FleetState)):
        listing.add(name, inspect.type_info(state))
    return "\n".join(listing.lines).replace("engine.clusters.detectors.", "").replace("engine.clusters.", "") + "\n"


if __name__ == "__main__":
    print(stored_format(), end="")

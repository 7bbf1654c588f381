"""Well-formed values that make no sense. They follow from the types, so a new part or field is covered by itself."""

from datetime import datetime
from functools import cache
from typing import Any

from msgspec import inspect, structs

from pipeline.model.times import DAY, UNDATED_NOW

_TEXTS = (
    *("", " ", "/", "a/b/c", "~", "\0", "\n", "x" * 20_000, "{0} %s ${x} \\", "\x1b[31m", "é\u202e🙂", "-1", "NaN"),
    *("default-scheduler", "kube-system", "kube-scheduler", "collector", "watchdog", "fleet_incident", "Pod", "Job"),
    *("FailedScheduling", "Scheduled", "LeaderElection", "0/99999999999999999999999 nodes are available: 1e999 x."),
    *("I1399 99:99:99.999999 1 a.go:1] x\n", "@-1e300 x\n", "@nan x\n", "@1e308 leaderelection lost\n"),
    *('{"ts":1e308,"msg":"Leaderelection lost"}\n', '{"ts":-1,"msg":5,"err":[]}\n'),
    'E0302 00:00:01.000000 1 a.go:1] "Unable to schedule pod; no fit; waiting" pod="a/\\ud800" err="\\udfff"\n',
)
_INTEGERS = (0, -1, 1, 7, 2**31, 2**63 - 1, -(2**63), 2**64 - 1)
_NUMBERS = (0.0, -1.0, 1e-300, 1.0, -1e12, 1e12, 1e308, -1e308, UNDATED_NOW, UNDATED_NOW + 1, 3.3e9)
_MOMENTS = [
    datetime.fromisoformat(day + zone)
    for day in ("0001-01-01T00:00", "9999-12-31T23:59")
    for zone in ("", "Z", "+14:00")
]
_type_info = cache(inspect.type_info)


class Absurdity:
    def __init__(self, chance, now, keys=()):
        """Some of its times are near `now`, and some of its mappings have these `keys`."""
        self._chance, self._now, self._keys = chance, now, tuple(keys)

    def make(self, kind):
        return self._value(_type_info(kind))

    def spoil(self, struct, keep=()):
        """A copy with one to three absurd fields."""
        fields = [field for field in _type_info(type(struct)).fields if field.name not in keep]
        chosen = self._chance.sample(fields, min(len(fields), self._chance.randint(1, 3)))
        return structs.replace(struct, **{field.name: self._value(field.type) for field in chosen})

    def _value(self, kind, depth=0):
        pick, size = self._chance.choice, self._chance.choice((0, 1, 1, 2, 5)) if depth < 4 else 0

        def inner(of):
            return self._value(of, depth + 1)

        match kind:
            case inspect.StructType():
                wanted = [field for field in kind.fields if field.required or pick((True, False))]
                return kind.cls(**{field.name: inner(field.type) for field in wanted})
            case inspect.UnionType():
                return self._value(pick(kind.types), depth)
            case inspect.Metadata():
                return self._value(kind.type, depth)
            case inspect.LiteralType():
                return pick(kind.values)
            case inspect.ListType() | inspect.VarTupleType() | inspect.SetType() | inspect.FrozenSetType():
                container = {inspect.ListType: list, inspect.VarTupleType: tuple}.get(type(kind), frozenset)
                return container(inner(kind.item_type) for _ in range(size))
            case inspect.TupleType():
                return tuple(map(inner, kind.item_types))
            case inspect.DictType():
                names_facts = self._keys and isinstance(kind.value_type, inspect.AnyType)
                keys = [pick(self._keys) if names_facts else inner(kind.key_type) for _ in range(size)]
                return {key: inner(kind.value_type) for key in keys}
            case inspect.AnyType():
                shapes = (str, int, float, bool, None, list, dict[str, Any], list[str])
                return inner(_type_info(pick(shapes)))
            case inspect.StrType():
                return pick(_TEXTS)
            case inspect.IntType():
                return pick(_INTEGERS)
            case inspect.FloatType():
                return pick((*_NUMBERS, self._now, self._now, self._now - 400 * DAY, self._now + DAY / 2))
            case inspect.BoolType():
                return pick((True, False))
            case inspect.DateTimeType():
                return pick(_MOMENTS)
            case inspect.NoneType():
                return None
        raise TypeError(f"teach {__name__} to make a {kind}")


def fact_names(schema):
    """Every name of a property in the JSON Schema."""
    if isinstance(schema, list):
        return {name for each in schema for name in fact_names(each)}
    if isinstance(schema, dict):
        return set(schema.get("properties", ())) | fact_names(list(schema.values()))
    return set()

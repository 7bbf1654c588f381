"""Device selectors, evaluated by the CEL project's own runtime, with Kubernetes' functions for quantities and versions.

The runtime takes no types defined in Python. No device attribute is of the type bytes, so a quantity or a version is
passed as bytes, behind a letter that says which it is.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from pipeline.model.text import shorten
from pipeline.placement.objects.devices import Attribute, Device, DeviceCapacity
from pipeline.placement.objects.quantities import ONE, parse_quantity

_QUANTITY, _VERSION = b"q", b"v"
_SEMVER = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?", re.ASCII)
_WORD = re.compile(r"\w+")
_STRING = re.compile(r"""(?=["']([\w.-]+)["'])""")
# These constructs let an expression read an attribute without spelling out its name.
_READS_UNNAMED = re.compile(r"\b(?:all|exists\w*|filter|map|size|transform\w+)\s*\(|[+{\\]|\[\s*[^\s\"'?\d]")
_FIELDS_OF_ONE_DEVICE = ("attributes", "capacity", "allowMultipleAllocations")
# The API server's limit.
_LONGEST_EXPRESSION = 10 * 1024


class CannotTell(Exception):
    """Whether a node's devices can serve a pod is not known. The message says what was not checked."""


class DeviceSelector:
    """Devices that differ only in what the expression does not read, such as their serial numbers, share an answer."""

    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._names = None if _READS_UNNAMED.search(expression) else frozenset(_WORD.findall(expression))
        self._domains = _STRING.findall(expression)
        self._answers: dict[object, bool | str] = {}

    def select(self, devices: list[Device]) -> list[Device]:
        """The matching devices, which must all be of one driver. May raise CannotTell."""
        reads_only_driver = self._names is not None and self._names.isdisjoint(_FIELDS_OF_ONE_DEVICE)
        if devices and reads_only_driver:
            return devices if self._matches(devices[0]) else []
        return list(filter(self._matches, devices))

    def _matches(self, device: Device) -> bool:
        attributes: Sequence[Attribute] = device.attributes
        capacities, names = device.capacities, self._names
        if names is not None:
            attributes = [each for each in attributes if each.name in names] if "attributes" in names else ()
            capacities = capacities if "capacity" in names else ()
        # Equal values are nearly always one object, and the catalogue keeps them alive.
        seen = (device.id[0], device.is_shareable, id(capacities), *map(id, attributes))
        if (answer := self._answers.get(seen)) is None:
            answer = self._answers[seen] = self._evaluate(device.id[0], attributes, capacities, device.is_shareable)
        if isinstance(answer, str):
            raise CannotTell(f"a device selector that could not be evaluated: {shorten(answer, 200)}")
        return answer

    def _evaluate(
        self, driver: str, attributes: Sequence[Attribute], capacities: tuple[DeviceCapacity, ...], is_shareable: bool
    ) -> bool | str:
        """The answer, or why there is none."""
        program = _compile(self._expression)
        if isinstance(program, str):
            return program
        # To Kubernetes, a domain that the device does not have is an empty map.
        by_domain: dict[str, dict[str, object]] = {domain: {} for domain in self._domains}
        amounts: dict[str, dict[str, object]] = {domain: {} for domain in self._domains}
        for each in attributes:
            value = _VERSION + str(each.value).partition("+")[0].encode() if each.type == "version" else each.value
            by_domain.setdefault(each.domain, {})[each.name] = value
        for capacity in capacities:
            domain, _, name = capacity.name.rpartition("/")
            amounts.setdefault(domain or driver, {})[name] = _as_quantity(capacity.total)
        device = {
            "driver": driver,
            "attributes": by_domain,
            "capacity": amounts,
            "allowMultipleAllocations": is_shareable,
        }
        try:
            answer = program.eval(data={"device": device}).value()
        except (RuntimeError, UnicodeError) as error:
            return _first_line(error)
        return answer if isinstance(answer, bool) else _first_line(answer)


@lru_cache(maxsize=256)
def _compile(expression: str) -> Any:
    """A program, or why there is none."""
    if len(expression) > _LONGEST_EXPRESSION:
        return "it is too long"
    try:
        return _environment().compile(expression)
    except ModuleNotFoundError:
        # The runtime has no release for some systems, such as Python 3.15.
        return "the package cel-expr-python is not installed"
    except (RuntimeError, TypeError) as error:
        return _first_line(error)


def _first_line(error: object) -> str:
    return re.sub(r"^(?:[A-Z_]+: )+", "", str(error).partition("\n")[0]) or "it gives no answer"


@cache
def _environment() -> Any:
    # The runtime is imported here, so that a cluster without devices does not pay for loading it.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    types = cel.Type
    text, value, number, truth = types.STRING, types.BYTES, types.INT, types.BOOL
    # An entry has a name, a result, parameters and a body. A first parameter of our own types is the receiver.
    functions: list[tuple[str, Any, list[Any], Callable[..., object]]] = [
        ("quantity", value, [text], lambda written: _as_quantity(parse_quantity(written))),
        ("isQuantity", truth, [text], _is_quantity),
        ("semver", value, [text], _as_version),
        ("isSemver", truth, [text], lambda written: bool(_SEMVER.fullmatch(written))),
        ("compareTo", number, [value, value], _compare),
        ("isGreaterThan", truth, [value, value], lambda left, right: _compare(left, right) > 0),
        ("isLessThan", truth, [value, value], lambda left, right: _compare(left, right) < 0),
        ("add", value, [value, value], lambda left, right: _as_quantity(_amount(left) + _amount(right))),
        ("add", value, [value, number], lambda left, right: _as_quantity(_amount(left) + right * ONE)),
        ("sub", value, [value, value], lambda left, right: _as_quantity(_amount(left) - _amount(right))),
        ("sub", value, [value, number], lambda left, right: _as_quantity(_amount(left) - right * ONE)),
        ("sign", number, [value], lambda quantity: _compare(quantity, _as_quantity(0))),
        ("isInteger", truth, [value], lambda quantity: _amount(quantity) % ONE == 0),
        ("asInteger", number, [value], _as_integer),
        ("asApproximateFloat", types.DOUBLE, [value], lambda quantity: _amount(quantity) / ONE),
        ("major", number, [value], lambda version: _precedence(version)[0]),
        ("minor", number, [value], lambda version: _precedence(version)[1]),
        ("patch", number, [value], lambda version: _precedence(version)[2]),
    ]
    overloads: dict[str, list[Any]] = {}
    for index, (name, result, parameters, body) in enumerate(functions):
        overload = cel.Overload(f"{name}_{index}", result, parameters, is_member=parameters[0] == value, impl=body)
        overloads.setdefault(name, []).append(overload)
    kubernetes = cel.CelExtension("kubernetes", [cel.FunctionDecl(name, each) for name, each in overloads.items()])
    standard = [ext_bindings.ExtBindings(), ext_lists.ExtLists(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": types.Map(text, types.DYN)}, extensions=[kubernetes, *standard])


def _as_quantity(amount: int) -> bytes:
    return _QUANTITY + str(amount).encode()


def _is_quantity(written: str) -> bool:
    try:
        parse_quantity(written)
    except ValueError:
        return False
    return True


def _amount(quantity: bytes) -> int:
    if not quantity.startswith(_QUANTITY):
        raise ValueError("a quantity was expected")
    return int(quantity[1:])


def _as_integer(quantity: bytes) -> int:
    whole, rest = divmod(_amount(quantity), ONE)
    if rest:
        raise ValueError("the quantity is no integer")
    return whole


def _as_version(written: str) -> bytes:
    if not _SEMVER.fullmatch(written):
        raise ValueError(f"{written[:40]!r} is no semantic version")
    return _VERSION + written.partition("+")[0].encode()


def _precedence(version: bytes) -> tuple[int, int, int, bool, list[tuple[bool, int, str]]]:
    """As in semver.org, section 11: a pre-release comes before its release, and a number before a word."""
    if not version.startswith(_VERSION) or not (match := _SEMVER.fullmatch(version[1:].decode())):
        raise ValueError("a semantic version was expected")
    parts = match[4].split(".") if match[4] else []
    pre_release = [(False, int(part), "") if part.isdigit() else (True, 0, part) for part in parts]
    return int(match[1]), int(match[2]), int(match[3]), not parts, pre_release


def _compare(left: bytes, right: bytes) -> int:
    key: Callable[[bytes], Any] = _amount if left.startswith(_QUANTITY) else _precedence
    return int(key(left) > key(right)) - int(key(left) < key(right))

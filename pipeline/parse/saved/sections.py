"""Pasted kubectl output, cut into the part about each object or command."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.saved.event_rows import Row
from pipeline.parse.saved.kubectl.fields import Fields, fields_of

_NAME = r"[a-z0-9][a-z0-9.:-]{0,252}"
_SECTION_START = lazy_pattern(
    rf"(?<![\w-])(?<!Class )Name:\s+(?P<name>{_NAME})\s+(?=(?:Namespace|Roles|Labels|IsDefaultClass):)"
    rf"(?:Namespace:\s+(?P<namespace>{_NAME}))?"
    r"|(?:\b(?:kubectl|oc)|(?<!\S)k(?= +(?:get|describe|events|-)))(?P<command>(?: +[^\s|]{1,253}){1,8})|\bEvents:"
)
_DESCRIBED = lazy_pattern(rf"\bdescribe (?P<kind>[a-z]+)[ /](?P<name>{_NAME})(?!\S)")
_NAMESPACE_FLAG = lazy_pattern(rf" (?:-n|--namespace)[ =]({_NAME})")
_HEAD = lazy_pattern(rf"( {{0,40}})Name: +({_NAME})\s*$")
_KEY = lazy_pattern(r"[A-Z][\w -]{0,60}:(?: |$)")
# The kubelet keeps up to 80 lines of a container's last output.
_LONGEST_MESSAGE = 100
_KINDS = {"po": "Pod", "pod": "Pod", "pods": "Pod", "no": "Node", "node": "Node", "nodes": "Node"}


@dataclass
class Section:
    """The output about one object, or of one command."""

    offset: int
    name: str | None = None
    namespace: str | None = None
    is_pod: bool = False
    # The kind that the command names, if that is a pod or a node, and the rest of the command's line.
    kind: str | None = None
    command: str = ""
    has_events: bool = False
    text: str = ""
    rows: list[Row] = field(default_factory=list)

    @property
    def oldest_age(self) -> float:
        return max((row.first_age or row.age or 0.0 for row in self.rows), default=0.0)

    def value(self, key: str) -> str | None:
        found = re.search(rf"(?<![\w-])(?<!Nominated ){key}:\s+(\S+)", self.text)
        return found[1] if found else None

    @cached_property
    def fields(self) -> Fields:
        return fields_of(self.text)


def descriptions(lines: list[str]) -> Iterator[tuple[range, str]]:
    """The lines and the name of each description that has kept its layout. Nothing in those is a log or a command."""
    index = 0
    while index < len(lines):
        head, start, index = _HEAD.match(lines[index]), index, index + 1
        indent = len(head[1]) if head else 0
        while head and index < len(lines) and not lines[index].startswith("Name:", indent):
            line = lines[index]
            is_nested = line[: indent + 1].isspace()
            if not line.strip() or not (is_nested or _KEY.match(line, indent)):
                break
            index += 1
            # A container's last words are printed as they are, with no indentation.
            if is_nested and line.lstrip().startswith("Message:"):
                following = enumerate(lines[index : index + _LONGEST_MESSAGE], index)
                ends = (at for at, each in following if each.lstrip().startswith(("Exit Code:", "Name:", "Events:")))
                index = end if "Exit Code:" in lines[end := next(ends, index - 1)] else index
        if head and index > start + 2:
            yield range(start, index), head[2]


def sections_of(text: str) -> list[Section]:
    sections = [Section(0)]
    position, lines = 0, text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    edges = [offsets[edge] for span, _ in descriptions(lines) for edge in (span.start + 1, span.stop)]
    while start := _SECTION_START.search(text, position):
        position = start.start("command") if start["command"] else start.end()
        if bisect_right(edges, start.start()) % 2 and (start["name"] or start["command"]):
            continue
        if start["name"]:
            sections.append(Section(start.start(), start["name"], start["namespace"]))
        elif start["command"]:
            namespace = _NAMESPACE_FLAG.search(start["command"])
            described = _DESCRIBED.search(_NAMESPACE_FLAG.sub("", start["command"]))
            # An annotation or a message inside a description can mention kubectl too.
            if described or " get " in start["command"] or " events" in start["command"]:
                kind, name = (_KINDS.get(described["kind"]), described["name"]) if described else (None, None)
                command = text[start.start() : start.start() + 500].partition("\n")[0]
                sections.append(Section(start.start(), name, namespace and namespace[1], kind == "Pod", kind, command))
        elif sections[-1].has_events:
            sections.append(Section(start.start(), has_events=True))
        else:
            sections[-1].has_events = True
    for section, end in zip(sections, [*(later.offset for later in sections[1:]), len(text)], strict=True):
        section.text = text[section.offset : end]
        section.is_pod |= "Node-Selectors:" in section.text and "Pod Template:" not in section.text
        section.is_pod |= "Restart Count:" in section.text and section.name is not None
        section.is_pod |= section.value("Node") is not None and section.value("Status") is not None
        # A custom resource can have any field. Its description, like an event's, names its kind.
        section.is_pod &= "API Version" not in section.fields
    return sections

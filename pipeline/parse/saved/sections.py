"""Pasted kubectl output, cut into the part about each object or command."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.saved.event_rows import Row

_NAME = r"[a-z0-9][a-z0-9.:-]{0,252}"
_SECTION_START = lazy_pattern(
    rf"(?<![\w-])(?<!Class )Name:\s+(?P<name>{_NAME})\s+(?=(?:Namespace|Roles|Labels):)"
    rf"(?:Namespace:\s+(?P<namespace>{_NAME}))?"
    r"|\b(?:kubectl|oc)(?P<command>(?: +[^\s|]{1,253}){1,8})|\bEvents:"
)
_DESCRIBED = lazy_pattern(rf"\bdescribe (?P<kind>[a-z]+)[ /](?P<name>{_NAME})(?!\S)")
_NAMESPACE_FLAG = lazy_pattern(rf" (?:-n|--namespace)[ =]({_NAME})")


@dataclass
class Section:
    """The output about one object, or of one command."""

    offset: int
    name: str | None = None
    namespace: str | None = None
    is_pod: bool = False
    has_events: bool = False
    text: str = ""
    rows: list[Row] = field(default_factory=list)

    @property
    def oldest_age(self) -> float:
        return max((row.first_age or row.age or 0.0 for row in self.rows), default=0.0)

    def value(self, key: str) -> str | None:
        found = re.search(rf"(?<![\w-])(?<!Nominated ){key}:\s+(\S+)", self.text)
        return found[1] if found else None

    def listed(self, key: str, item: re.Pattern[str]) -> Iterator[re.Match[str]]:
        start = self.text.find(f"{key}:")
        position = start + len(key) + 1
        while start >= 0 and (found := item.match(self.text, position)):
            yield found
            position = found.end()


def sections_of(text: str) -> list[Section]:
    sections = [Section(0)]
    position = 0
    while start := _SECTION_START.search(text, position):
        position = start.start("command") if start["command"] else start.end()
        if start["name"]:
            sections.append(Section(start.start(), start["name"], start["namespace"]))
        elif start["command"]:
            namespace = _NAMESPACE_FLAG.search(start["command"])
            described = _DESCRIBED.search(_NAMESPACE_FLAG.sub("", start["command"]))
            # An annotation or a message inside a description can mention kubectl too.
            if described or " get " in start["command"] or " events" in start["command"]:
                is_pod = described is not None and described["kind"] in ("po", "pod", "pods")
                name = described["name"] if described else None
                sections.append(Section(start.start(), name, namespace[1] if namespace else None, is_pod))
        elif sections[-1].has_events:
            sections.append(Section(start.start(), has_events=True))
        else:
            sections[-1].has_events = True
    for section, end in zip(sections, [*(later.offset for later in sections[1:]), len(text)], strict=True):
        section.text = text[section.offset : end]
        section.is_pod |= "Node-Selectors:" in section.text and "Pod Template:" not in section.text
        section.is_pod |= "Restart Count:" in section.text and section.name is not None
        section.is_pod |= section.value("Node") is not None and section.value("Status") is not None
    return sections

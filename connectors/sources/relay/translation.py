"""The records of one partition of a shipper's topic, as the parts of telemetry records.

Log entries are numbered by the offset of the record that completed them. So the engine knows those that are relayed a
second time, however the records were batched.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.model.ids import fingerprint
from pipeline.model.records import Event, Part
from pipeline.model.text import printable
from pipeline.model.times import is_dated
from pipeline.model.trust import WELL_KNOWN_NAMESPACES, not_read
from pipeline.parse.components import component_of
from pipeline.parse.envelopes import Line, peel
from pipeline.parse.klog import STAMP, Calendar
from pipeline.parse.log_batches import NumberedLog, calendar_of, join_entries, text_of_entries, whole_entries
from pipeline.parse.objects import read_object
from pipeline.parse.payloads import PayloadError, decode_payload
from pipeline.parse.shippers import Shipped, unpack

_LONGEST_NAME = 253
_POSITIONS_PER_OFFSET = 1 << 24
# Numbering starts afresh this often, so that a topic that was made anew does not look like a repeat of the old.
_ORIGIN_SECONDS = 300
_LONGEST_WAIT_SECONDS = 5.0
# A shipper's clock can be this far behind that of the cluster's controllers.
_CLOCK_SKEW = 5.0
_MOST_NOTICES = 20
_KLOG = re.compile(STAMP)

logger = logging.getLogger(__name__)


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    time: float
    value: bytes


class Timed(NamedTuple):
    time: float
    cluster: str
    part: Part


@dataclass
class _Begun:
    """The lines of an entry that goes on in a later record."""

    first_offset: int
    last: Message
    lines: list[Line] = field(default_factory=list)


@dataclass
class Translator:
    _cluster: str | None
    _cluster_field: str | None
    _pass_labels: Collection[str]
    _trusted: Collection[str] = WELL_KNOWN_NAMESPACES

    def __post_init__(self) -> None:
        # The time of each cluster's newest log line, or 0 if it sent only objects. The caller empties this.
        self.heard: dict[str, float] = {}
        self.next_offset = 0
        self._begun: dict[tuple[str, str], _Begun] = {}
        self._left_out: set[str] = set()

    @property
    def safe_offset(self) -> int:
        """The offset before which every record has been fully translated."""
        return min((begun.first_offset for begun in self._begun.values()), default=self.next_offset)

    def translate(self, message: Message) -> tuple[list[Timed], str | None]:
        """The record's parts, and the reason if some or all of the record is of no use."""
        self.next_offset = message.offset + 1
        try:
            items = self._open(message.value)
        except PayloadError as error:
            return [], str(error)
        parts: list[Timed] = []
        lines: defaultdict[tuple[str, str], list[Line]] = defaultdict(list)
        problem = None
        for item in items:
            cluster = item.cluster or self._cluster
            if item.untrusted:
                self._leave_out(item.untrusted)
            elif not cluster or len(cluster) > _LONGEST_NAME:
                if item.content:
                    problem = "it names no usable cluster: set shippers.cluster_field or --cluster"
            elif isinstance(item.content, dict):
                self.heard.setdefault(cluster, 0.0)
                parts += self._objects(item, cluster, message)
            elif item.content is not None or item.time:
                self.heard[cluster] = max(self.heard.get(cluster, 0.0), min(item.time or message.time, message.time))
                if item.content:
                    lines[cluster, item.replica] += _lines(item.content, item, message)
        for key, new in lines.items():
            parts += self._whole_entries(key, new, message)
        return parts, problem

    def overdue(self, read_until: float) -> Iterator[Timed]:
        """Gives up on entries whose end has not come."""
        for key, begun in list(self._begun.items()):
            if read_until - begun.last.time > _LONGEST_WAIT_SECONDS:
                del self._begun[key]
                yield _log(*key, begun.lines, begun.last, _POSITIONS_PER_OFFSET // 2)

    def _leave_out(self, namespace: str) -> None:
        if namespace not in self._left_out and len(self._left_out) < _MOST_NOTICES:
            self._left_out.add(namespace)
            logger.warning("%s", not_read(namespace))

    def _open(self, data: bytes) -> list[Shipped]:
        if not data:
            return []
        value = decode_payload(data)
        if isinstance(value, str):
            if not _KLOG.search(value):
                raise PayloadError("neither JSON, OTLP nor a klog line")
            return [Shipped(value)]
        if not (items := list(unpack(value, self._cluster_field, self._trusted))):
            raise PayloadError("JSON in no known shipper's shape")
        return items

    def _objects(self, item: Shipped, cluster: str, message: Message) -> Iterator[Timed]:
        assert isinstance(item.content, dict)
        for part in read_object(item.content, message.topic, deleted=item.deleted, pass_labels=self._pass_labels):
            if isinstance(part, Event) and not is_dated(part.time):
                part.first_time = part.time = message.time
            elif isinstance(part, Event):
                part.end_by(message.time + _CLOCK_SKEW)
            yield Timed(min(getattr(part, "time", message.time), message.time), cluster, part)

    def _whole_entries(self, key: tuple[str, str], new: list[Line], message: Message) -> Iterator[Timed]:
        begun = self._begun.pop(key, None) or _Begun(message.offset, message)
        lines = begun.lines + new
        whole = whole_entries(lines)
        if whole < len(lines):
            first_offset = begun.first_offset if whole < len(begun.lines) else message.offset
            self._begun[key] = _Begun(first_offset, message, lines[whole:])
        if whole:
            yield _log(*key, lines[:whole], message)


def _lines(content: str, item: Shipped, message: Message) -> Iterator[Line]:
    for text in printable(content.replace("\r\n", "\n")).removesuffix("\n").split("\n"):
        if line := peel(0, text):
            time = item.time or line.time or message.time
            yield Line(0, line.text, time, is_logged=True, is_partial=item.is_partial or line.is_partial)


def _log(cluster: str, replica: str, lines: list[Line], message: Message, skip: int = 0) -> Timed:
    entries = join_entries(lines)
    time = entries[0].time or message.time
    source = f"{message.topic} ({replica})" if replica else message.topic
    origin = f"{source} {message.partition} {message.time // _ORIGIN_SECONDS}"
    text = text_of_entries(entries)
    digest, calendar = fingerprint(origin, 8), calendar_of(entries) or Calendar(time)
    position = message.offset * _POSITIONS_PER_OFFSET + skip
    log = NumberedLog(source, digest, component_of(replica, text), calendar, position=position)
    return Timed(time, cluster, log.next_batch(text, lines=[0] * len(entries)))

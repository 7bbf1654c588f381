"""Takes a text apart into log entries and objects, whatever mixture of them and of prose it is."""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate
from typing import Any

import orjson

from pipeline.model.dictionaries import grouped
from pipeline.model.json_text import parse_json
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event, IntendedConfig, KubernetesObject
from pipeline.model.secrets import masked
from pipeline.model.text import printable
from pipeline.model.times import UNDATED_NOW
from pipeline.model.trust import is_trusted
from pipeline.parse.envelopes import Line, join_partials, peel
from pipeline.parse.events import RUNNING_REASONS, is_relevant
from pipeline.parse.fields import Json, mapping, text_of
from pipeline.parse.klog import karpenter_time
from pipeline.parse.log_batches import calendar_of, join_entries, text_of_entries
from pipeline.parse.objects import NODE_EVENT_REASONS, is_scheduler_config, kind_of, last_sign_of_life, read_object
from pipeline.parse.plain import plain_entries
from pipeline.parse.reporters.scheduler_pods import may_name_a_scheduler
from pipeline.parse.saved.blocks import find_blocks, inline_json, messages_in, run_together_json
from pipeline.parse.saved.checks import read_checks
from pipeline.parse.saved.described import printed_in, read_sections, records_in
from pipeline.parse.saved.described_events import as_object
from pipeline.parse.saved.labelled_logs import take_labelled_logs
from pipeline.parse.saved.listings import read_listing, read_listings
from pipeline.parse.saved.log_lines import split_entries, unwrap
from pipeline.parse.saved.markup import without_markup
from pipeline.parse.saved.reading import Prose, Reading, ReadOptions, Run, Tally
from pipeline.parse.saved.sections import descriptions
from pipeline.parse.saved.spawn_logs import take_spawn_logs
from pipeline.parse.saved.tables import read_tables
from pipeline.parse.shippers import Shipped, unpack
from pipeline.parse.statuses import selected_policy
from pipeline.parse.yaml_text import MOST_NESTING, UnreadableYaml, load_yaml

# OpenShift's Scheduler object, in a report that has lost its line breaks.
_SELECTED_POLICY = lazy_pattern(r"kind: Scheduler .{0,400}? policy: +name: ([a-z0-9][a-z0-9.-]{0,252})")
_CONFIG_KEY = lazy_pattern(r"polic|config|schedul", re.IGNORECASE)
_ANY_TABLE = lazy_pattern(r"^(?:NAMESPACE +)?NAME {2,300}[A-Z].{0,600} AGE\b|^No resources found", re.MULTILINE)
_IS_REFUSAL = lazy_pattern(r'\\" is (?:forbidden: (?!User )|invalid: )')
_ESCAPED_QUOTE = lazy_pattern(r'\\{1,7}"')
_UNREAD_REFUSAL = lazy_pattern(r"(?<!reason=)(?<!grep )\bFailedScheduling\W{1,80}(\w.{0,200})")


def read_log_chunk(text: str, source: str, first_line: int, count: int, tally: Tally, options: ReadOptions) -> Reading:
    """Whole lines from a long log. Where each is plain klog, bare or as a runtime stores it, none is looked at."""
    if not (plain := plain_entries(text)):
        return read_text(text, source, first_line, tally, options)
    first = peel(0, text[: text.find("\n")])
    calendar = calendar_of([first]) if first else None
    tally.log_entries += count
    return Reading([Run(source, plain, first_line, calendar)])


def read_text(text: str, source: str, first_line: int, tally: Tally, options: ReadOptions) -> Reading:
    return DocumentReader(source, first_line, tally, options).read(text)


_NOUNS = {
    "WorkloadStatus": "workload",
    "IntendedConfig": "config",
    "ControllerLease": "lease",
    "AutoscalerStatus": "autoscaler report",
}


class DocumentReader:
    def __init__(self, source: str, first_line: int, tally: Tally, options: ReadOptions) -> None:
        self._options = options
        self._source = source
        self._first_line = first_line
        self._tally = tally
        self.reading = Reading()
        self._described: list[Line] = []

    def read(self, text: str) -> Reading:
        if text.lstrip()[:1] in ("{", "["):
            try:
                value = parse_json(text)
            except orjson.JSONDecodeError:
                pass
            else:
                if not _is_klog_json(value) and not karpenter_time(value):
                    return self.finish(list(self._take_value(value, 0)))
        rows = without_markup(text).split("\n")
        lines = list(take_labelled_logs(rows, self._first_line, self._trusts))
        for span, name in list(descriptions(rows)):
            # The last words of a scheduler's own container are its log.
            for index in () if may_name_a_scheduler(name) else span:
                self._described.append(Line(self._first_line + index, rows[index]))
                rows[index] = ""
        for block in list(find_blocks(rows, lambda index, why: self._refuse(self._first_line + index, why))):
            lines += self._take_value(block.value, self._first_line + block.start)
            rows[block.start : block.end] = [""] * (block.end - block.start)
        if "[Warning] " in text or "[Normal] " in text:
            self._keep(None, take_spawn_logs(rows, self._source, self._first_line))
        taken = {line.number for line in self._described}
        for index, row in enumerate(rows):
            if self._first_line + index in taken:
                continue
            if line := peel(self._first_line + index, row):
                lines.append(line)
            else:
                self._tally.other_records += 1
        return self.finish(lines)

    def finish(self, lines: list[Line]) -> Reading:
        opened = (inner for line in join_partials(lines) for inner in self._take_json_line(line))
        entries, prose = split_entries(unwrap(join_entries(opened)))
        self._take_entries(entries)
        self._take_prose(sorted([*prose, *self._described], key=lambda line: line.number))
        return self.reading

    def _take_value(self, value: Any, number: int) -> Iterator[Line]:
        """Keeps the objects in a JSON value, and yields the log lines that it carries."""
        first = len(self.reading.objects)
        if not (yield from self.take_content(value, number)):
            yield from (Line(number, message) for message in messages_in(value))
        self.take_listings(value, first)

    def take_content(self, value: Any, number: int) -> Generator[Line, None, bool]:
        """Returns whether the value is of a known shape."""
        is_known = False
        for found in unpack(value, self._options.cluster_field, self._options.trusted_namespaces):
            is_known = True
            if isinstance(found.content, dict):
                self._take_object(found, found.content, number)
            elif found.content is None:
                self._tally.other_records += 1
                if found.untrusted:
                    self._tally.leave_out(found.untrusted)
            else:
                for text in printable(found.content).removesuffix("\n").split("\n"):
                    inner = peel(number, text) or Line(number, "")
                    time = found.time or inner.time
                    yield Line(number, inner.text, time, found.replica, found.cluster, True, found.is_partial)
        return is_known

    def take_listings(self, value: Any, first: int) -> None:
        """Adds what the value proves, if it is a list. Its objects are those from the index `first` on."""
        objects = self.reading.objects[first:]
        if objects and isinstance(value, dict):
            listing = read_listing(value, [each for _, each in objects], self._source)
            self.reading.objects += [(objects[0][0], listing)] if listing else []
            self.reading.objects += [(objects[0][0], each) for each in read_listings(value, self._source)]

    def _take_json_line(self, line: Line) -> Iterator[Line]:
        text = line.text.strip()
        if not text.startswith(('{"', '[{"', '{ "')):
            yield line
            return
        try:
            value = parse_json(text.rstrip(","))
        except orjson.JSONDecodeError as error:
            values, is_whole = run_together_json(text)
            if not is_whole:
                self._refuse(line.number, f"not valid JSON ({error.msg})")
            yield from (inner for value in values for inner in self._take_value(value, line.number))
            return
        if _is_klog_json(value):
            is_compact = text.startswith('{"ts":') and not text.endswith(",")
            yield line._replace(text=text if is_compact else orjson.dumps({"ts": value["ts"], **value}).decode())
        elif time := karpenter_time(value):
            yield line._replace(text=orjson.dumps(value).decode(), time=time, is_logged=True)
        else:
            yield from self._take_value(value, line.number)

    def _take_object(self, found: Shipped, item: Json, number: int) -> None:
        kind = kind_of(item)
        if is_scheduler_config(item) and _is_nested_past(item, MOST_NESTING):
            self._refuse(number or 1, f"a configuration nested deeper than the limit of {MOST_NESTING} levels")
            return
        if kind == "ConfigMap" and _CONFIG_KEY.search(text_of(mapping(item, "metadata").get("name"))):
            where = {"metadata": {"namespace": mapping(item, "metadata").get("namespace")}}
            for config in filter(is_scheduler_config, _embedded_documents(item)):
                self._keep(found.cluster, read_object(config | where, self._source, number or None))
        if kind:
            self.reading.whole_objects.append((found.cluster, item if "kind" in item else {**item, "kind": kind}))
            self.reading.newest = max(self.reading.newest, last_sign_of_life(kind, item))
        labels = self._options.pass_labels
        objects = read_object(item, self._source, number or None, deleted=found.deleted, pass_labels=labels)
        if not self._keep(found.cluster, objects):
            self._tally.events += kind == "Event"
            self._tally.other_records += kind != "Event"

    def _keep(self, cluster: str | None, objects: Iterable[KubernetesObject | None]) -> bool:
        before = len(self.reading.objects)
        for found in objects:
            if found is None or isinstance(found, Event):
                self._tally.events += 1
            else:
                self._tally.objects[_NOUNS.get(name := type(found).__name__, name.lower())] += 1
            if found:
                # The engine masks the text that it parses, but quotes a configuration as it is.
                self.reading.objects.append((cluster, masked(found) if isinstance(found, IntendedConfig) else found))
        return len(self.reading.objects) > before

    def _take_prose(self, prose: list[Line]) -> None:
        # A client prints the API server's answer as JSON, or as a string within its own error.
        prose = [
            line._replace(text=_ESCAPED_QUOTE.sub('"', line.text)) if _IS_REFUSAL.search(line.text) else line
            for line in prose
        ]
        text = "\n".join(line.text for line in prose)
        if not text.strip():
            return
        starts = [0, *accumulate(len(line.text) + 1 for line in prose)]

        found = Prose(text, self._source, lambda offset: prose[bisect_right(starts, offset) - 1].number)
        sections = read_sections(found)
        self._take_records([each for section in sections for each in records_in(section, found)], found)
        described = [each for section in sections for each in printed_in(section, found)]
        self._tally.objects.update(each.kind.lower() for each in described if not each.is_inferred)
        for value in inline_json(text):
            if not _is_nested_past(value, MOST_NESTING):
                self._keep(None, read_object(value, self._source))
        if policy := _SELECTED_POLICY.search(text):
            self._keep(None, [selected_policy(policy[1], self._source, found.line_at(policy.start()))])
        rows, conditions = read_tables(found, sections)
        self.reading.printed += [*described, *rows]
        self.reading.objects += [(None, each) for each in conditions]
        self._tally.objects.update(["table row"] * (len(rows) + sum(each.kind != "Pod" for each in conditions)))
        self._keep(None, read_checks(found))
        self._tally.other_records += len(_ANY_TABLE.findall(text))

    def _take_records(self, records: list[KubernetesObject], prose: Prose) -> None:
        for found in records:
            if isinstance(found, Event) and found.reason in NODE_EVENT_REASONS and found.name:
                self.reading.whole_objects.append((None, as_object(found)))
            is_idle = isinstance(found, Event) and not (is_relevant(found) or found.reason in RUNNING_REASONS)
            self._keep(None, [None if is_idle else found])
        # A refusal in a form that is not known must rule out an all-clear.
        is_read = any(isinstance(found, Event) and found.reason == "FailedScheduling" for found in records)
        if not is_read and (unread := _UNREAD_REFUSAL.search(prose.text)):
            where: Json = prose.where(unread.start()) | {
                "first_time": UNDATED_NOW,
                "time": UNDATED_NOW,
                "reporter": None,
            }
            self._keep(
                None, [Event(**where, kind=None, reason="UnreadFailedScheduling", message=unread[1], is_warning=True)]
            )

    def _take_entries(self, entries: list[Line]) -> None:
        self._tally.log_entries += len(entries)
        for (cluster, replica), lines in grouped(((each.cluster, each.replica), each) for each in entries).items():
            source = f"{self._source} ({replica})" if replica else self._source
            numbers = [line.number for line in lines]
            self.reading.runs.append(Run(source, text_of_entries(lines), numbers, calendar_of(lines), cluster))

    def _trusts(self, namespace: str) -> bool:
        if not (is_so := is_trusted(namespace, self._options.trusted_namespaces)):
            self._tally.leave_out(namespace)
        return is_so

    def _refuse(self, number: int, why: str) -> None:
        self._tally.refuse(self._source, number, why)


def _is_nested_past(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return inner is not None and (levels == 0 or any(_is_nested_past(each, levels - 1) for each in inner))


def _is_klog_json(value: object) -> bool:
    return isinstance(value, dict) and "ts" in value and "msg" in value and "kubernetes" not in value


def _embedded_documents(config_map: Json) -> Iterator[Json]:
    for text in mapping(config_map, "data").values():
        try:
            yield from (document for document in load_yaml(text_of(text)) if isinstance(document, dict))
        except UnreadableYaml:
            continue

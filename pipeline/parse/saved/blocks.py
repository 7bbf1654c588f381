"""Finds the JSON and YAML among lines of other text. A damaged list or a fragment still gives up what is sound."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import orjson

from pipeline.model.json_text import parse_json
from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import text_of
from pipeline.parse.yaml_text import UnreadableYaml, load_yaml

Refuse = Callable[[int, str], None]

_YAML_START = lazy_pattern(
    r"( *)(?:- )?(?:(?:apiVersion|kind): \S+|(?:items|metadata|status|involvedObject|conditions):)\s*$"
)
_YAML_KEY = lazy_pattern(r"[a-z][\w./-]{0,100}:(?: |$)|- |-$|#")
_INLINE_JSON = lazy_pattern(r"\{\s*\"(?:kind|apiVersion)\"\s*:")
_LONGEST_INLINE = 100_000
_MOST_INLINE = 50
_DEEPEST_SALVAGE = 3
_DECODER = json.JSONDecoder()
_DEEPEST = 6
_MOST_ITEMS = 50


class Block(NamedTuple):
    # Indexes of its first line, and of the line after its last.
    start: int
    end: int
    value: Any


def find_blocks(lines: list[str], refuse: Refuse) -> Iterator[Block]:
    """`refuse` is told the index of each block that cannot be read. Such a block is yielded with the value None."""
    index = 0
    while index < len(lines):
        opening = lines[index].strip()
        if opening in ("{", "[", "[{") or (opening.startswith('{"') and opening.endswith(("[", "{"))):
            end = _json_end(lines, index, len(lines))
            yield from _json_blocks(lines, index, end, refuse, 0)
            index = end
        elif (start := _YAML_START.match(lines[index])) and (end := _yaml_end(lines, index, len(start[1]))) > index + 1:
            yield from _yaml_blocks(lines, index, end, len(start[1]), refuse)
            index = end
        else:
            index += 1


def inline_json(text: str) -> Iterator[Any]:
    """Objects in running text, as in a report that lost its line breaks."""
    end = 0
    for opening in islice(_INLINE_JSON.finditer(text), _MOST_INLINE):
        if opening.start() >= end:
            try:
                value, length = _DECODER.raw_decode(text[opening.start() : opening.start() + _LONGEST_INLINE])
                end = opening.start() + length
                yield parse_json(orjson.dumps(value))
            except (ValueError, RecursionError, orjson.JSONEncodeError):
                continue


def run_together_json(text: str) -> tuple[list[Any], bool]:
    """Values with nothing between them, as Firehose writes them, and whether they are all of the text."""
    values, start = [], 0
    while start < len(text):
        try:
            end = _DECODER.raw_decode(text, start)[1]
            values.append(parse_json(text[start:end]))
        except (ValueError, RecursionError):
            return values, False
        start = end + text.startswith(" ", end)
    return values, True


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _json_end(lines: list[str], start: int, limit: int) -> int:
    """The end of a JSON block. Counting the brackets at the ends of lines works even without indentation."""
    depth = 0
    for index in range(start, limit):
        line = lines[index].strip()
        if index > start and line and line[0] not in '"{}[],.-tfn' and not line[0].isdigit():
            return index
        depth += len(line) - len(line.rstrip("{[")) - (len(line) - len(line.lstrip("}]")))
        if depth <= 0:
            return index + 1
    return limit


def _json_blocks(lines: list[str], start: int, end: int, refuse: Refuse, depth: int) -> Iterator[Block]:
    try:
        yield Block(start, end, parse_json("\n".join(lines[start:end]).rstrip(", \n")))
        return
    except orjson.JSONDecodeError as error:
        why = "JSON that is cut off" if "end of data" in error.msg else f"not valid JSON ({error.msg})"
        problem = min(start + error.lineno - 1, end - 1)
    yield Block(start, end, None)
    refusals: list[int] = []
    index = start + 1
    while index < end and depth < _DEEPEST_SALVAGE:
        if lines[index].strip() == "{":
            item_end = _item_end(lines, index, end)
            yield from _json_blocks(lines, index, item_end, lambda at, _: refusals.append(at), _DEEPEST_SALVAGE)
            index = item_end
        else:
            index += 1
    for at in refusals or [problem]:
        refuse(at, why)


def _item_end(lines: list[str], start: int, limit: int) -> int:
    """Within a damaged list the brackets cannot be trusted, but its indentation can."""
    indent = _indent(lines[start])
    for index in range(start + 1, limit):
        if lines[index].strip() and _indent(lines[index]) <= indent:
            return index + lines[index].lstrip().startswith("}")
    return limit


def _yaml_end(lines: list[str], start: int, indent: int) -> int:
    end = start + 1
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if not line.strip() or line.strip() == "...":
            continue
        depth = _indent(line)
        starts_anew = line[depth:].startswith("apiVersion:") and lines[start][indent:].startswith("apiVersion:")
        if depth < indent or (depth == indent and (starts_anew or not _YAML_KEY.match(line, depth))):
            break
        end = index + 1
    return end


def _yaml_blocks(lines: list[str], start: int, end: int, indent: int, refuse: Refuse) -> Iterator[Block]:
    try:
        yield Block(start, end, _yaml(lines[start:end], indent))
        return
    except UnreadableYaml as error:
        why = str(error)
    items = [index for index in range(start, end) if lines[index][indent:].startswith("- apiVersion:")]
    if not items or "limit" in why:
        refuse(start, why)
        # The block's lines are left in place, because they may still have a message that can be read as text.
        yield Block(start, end if "limit" in why else start, None)
        return
    for item_start, item_end in zip(items, [*items[1:], end], strict=True):
        try:
            yield Block(item_start, item_end, _yaml(lines[item_start:item_end], indent))
        except UnreadableYaml as error:
            refuse(item_start, str(error))
            yield Block(item_start, item_end, None)


def _yaml(lines: list[str], indent: int) -> Any:
    documents = load_yaml("\n".join(line[indent:] for line in lines if line.strip() != "..."))
    try:
        # The round trip through JSON removes sets, bytes, and keys that are not text.
        return parse_json(orjson.dumps(documents, default=str, option=orjson.OPT_NON_STR_KEYS))
    except orjson.JSONEncodeError as error:
        raise UnreadableYaml(f"YAML that is no Kubernetes object ({error})") from error


def messages_in(value: object, depth: int = 0) -> Iterator[str]:
    """The messages in the value, each written as a row of an event table."""
    if isinstance(value, dict):
        message, reason = " ".join(text_of(value.get("message")).split()), text_of(value.get("reason"))
        if message:
            # Without its reason, a webhook's error could be about any sort of object.
            yield f"Warning  FailedCreate  {message}" if reason == "FailedCreate" else message
        value = list(value.values())
    for inner in value[:_MOST_ITEMS] if isinstance(value, list) and depth < _DEEPEST else ():
        yield from messages_in(inner, depth + 1)

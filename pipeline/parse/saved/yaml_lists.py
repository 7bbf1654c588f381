"""The lists of a large YAML dump as JSON, a few items at a time. Parsed whole, YAML takes forty times its size."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec
import orjson

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.yaml_text import UnreadableYaml, load_yaml

# kubectl sorts the keys, so a list's items come before its kind.
_OPENING = lazy_pattern(r"^(?:---\n)?apiVersion: ([\w./-]{1,200})\nitems:\n(?=- )", re.MULTILINE)
_AFTER_ITEMS = lazy_pattern(r"\n(?![ \n]|- )(?=...)", re.DOTALL)
_CLOSING = lazy_pattern(r"kind: (\w{1,100})\n(?:metadata:.*\n((?:  .*\n){0,20}))?")
_LONGEST_EDGE = 4_000


def with_lists_as_json(texts: Iterable[str], refuse: Callable[[int, str], None]) -> Iterator[str]:
    """The same text, in which each line outside a list keeps its number. `refuse` hears of bad items."""
    pieces, unread, line = iter(texts), "", 1

    def read_more() -> bool:
        nonlocal unread
        more = next(pieces, None)
        # A piece can end between the two characters of a line break.
        unread = unread[:-1] + (unread[-1:] + (more or "")).replace("\r\n", "\n")
        return more is not None

    def take(length: int) -> str:
        nonlocal unread, line
        taken, unread = unread[:length], unread[length:]
        line += taken.count("\n")
        return taken

    goes_on = True
    while goes_on or unread:
        if not (opening := _OPENING.search(unread)):
            yield take(unread.rfind("\n", 0, max(len(unread) - _LONGEST_EDGE, 0)) + 1 if goes_on else len(unread))
            goes_on = goes_on and read_more()
            continue
        yield take(opening.start())
        yield f'{{"apiVersion":"{opening[1]}","items":[' + "\n" * take(len(opening[0])).count("\n")
        comma, searched = "", 0
        while unread:
            end = _AFTER_ITEMS.search(unread, searched)
            cut = end.end() if end else unread.rfind("\n- ", searched) + 1 if goes_on else len(unread)
            first, batch = line, take(cut)
            if items := _items_as_json(batch, first, refuse):
                yield comma + items
                comma = ","
            yield "\n" * (line - first)
            if end or not goes_on:
                break
            searched = max(len(unread) - 4, 0)
            goes_on = read_more()
        while goes_on and len(unread) < _LONGEST_EDGE:
            goes_on = read_more()
        closing = _CLOSING.match(unread)
        # A list that is cut off, like one page of a longer list, proves nothing of the objects that it lacks.
        is_partial = not closing or re.search(r"continue: [^\"]|continue: \"[^\"]", closing[2] or "")
        fields = {"kind": closing[1] if closing else "List", "metadata": {"continue": "more"} if is_partial else {}}
        yield f"],{orjson.dumps(fields).decode()[1:]}" + "\n" * max(
            take(closing.end() if closing else 0).count("\n"), 1
        )


def _items_as_json(text: str, line: int, refuse: Callable[[int, str], None]) -> str:
    """Without the brackets."""
    import ryml

    # rapidyaml does not follow aliases, which kubectl never writes.
    if text and ": *" not in text:
        with suppress(ryml.ExceptionBasic, ValueError):
            items: str = ryml.emit_json(ryml.parse_in_arena(text.encode(errors="replace")))
            return msgspec.json.format(items, indent=-1)[1:-1]
    sound = []
    for item in re.split(r"(?m)^(?=- )", text)[1:]:
        try:
            sound.append(orjson.dumps(load_yaml(item)[0][0], default=str, option=orjson.OPT_NON_STR_KEYS).decode())
        except (UnreadableYaml, orjson.JSONEncodeError) as error:
            refuse(line, str(error))
        line += item.count("\n")
    return ",".join(sound)

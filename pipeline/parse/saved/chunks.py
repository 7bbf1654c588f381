"""One file's text as readings: a long log piece by piece, anything else whole."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from pipeline.model.patterns import lazy_pattern
from pipeline.model.text import count_lines
from pipeline.parse.components import is_another_components_log
from pipeline.parse.envelopes import LONGEST_ENTRY, Line, peel_cri
from pipeline.parse.klog import STAMP
from pipeline.parse.reporters.dispatch import read_other_programs_line
from pipeline.parse.saved.document import read_log_chunk, read_text
from pipeline.parse.saved.kubectl.assembly import assemble
from pipeline.parse.saved.large_lists import read_large_list
from pipeline.parse.saved.reading import Reading, ReadOptions, Tally
from pipeline.parse.saved.yaml_lists import with_lists_as_json

CHUNK = 1 << 20
LONGEST_LINE = 8 << 20
LARGEST_DOCUMENT = 1 << 30

_SELF_CONTAINED_LINE = lazy_pattern(rf"^(?:.{{0,400}}{STAMP}|\{{.*\}}\r?$)", re.MULTILINE)
_LIST_START = lazy_pattern(r'\s*\{\s*"(?:apiVersion|kind|items)"')
_YAML_LIST = lazy_pattern(r"^apiVersion: \S+\r?\nitems:\r?\n- ", re.MULTILINE)


class NotReadable(ValueError):
    """The file cannot be read. The message says what it is instead, and follows the file's name."""


def read_chunks(
    texts: Iterator[str], source: str, tally: Tally, options: ReadOptions, is_named: bool = True
) -> Iterator[Reading]:
    """Raises NotReadable before the first reading, or never."""
    head = ""
    while len(head) < CHUNK and (text := next(texts, None)) is not None:
        head += text
    sample = head[:65_536]
    if not head.strip():
        raise NotReadable("is empty")
    # A crash can leave a run of NUL bytes in a log, so one of them does not make a file binary.
    if len(re.findall("[\0-\x08\ufffd]", sample.replace("\0" * 8, ""))) > len(sample) // 20 or not sample.strip("\0"):
        raise NotReadable("is binary, not text")
    is_long_log = len(head) >= CHUNK and len(_SELF_CONTAINED_LINE.findall(sample)) > sample.count("\n") / 4
    if len(head) >= CHUNK and not is_long_log and (_LIST_START.match(sample) or _YAML_LIST.search(sample)):
        document = _of_one_document(head, texts, tally)
        if not _LIST_START.match(sample):
            document = with_lists_as_json(document, partial(tally.refuse, source))
        yield _read_large_json(document, source, tally, options)
        return
    if is_another_components_log(head, source, is_named=is_named):
        yield _read_other_log(chain([head], texts), source, tally, options)
        return
    if is_long_log:
        yield from _read_long_log(head, texts, source, tally, options)
        return
    yield read_text("".join(_of_one_document(head, texts, tally)), source, 1, tally, options)


def _of_one_document(head: str, texts: Iterator[str], tally: Tally) -> Iterator[str]:
    size, last = 0, ""
    for text in filter(None, chain([head], texts)):
        if (size := size + len(text)) > LARGEST_DOCUMENT:
            raise NotReadable(f"is larger than the limit of {LARGEST_DOCUMENT >> 30} GiB for one document")
        tally.lines, last = tally.lines + count_lines(text), text
        yield text
    tally.lines += not last.endswith("\n")


def _read_large_json(texts: Iterator[str], source: str, tally: Tally, options: ReadOptions) -> Reading:
    # Bytes can grow in place, where joining text needs twice the room.
    data = bytearray()
    for text in texts:
        data += text.encode(errors="replace")
    if reading := read_large_list(data, source, tally, options):
        return reading
    text = data.decode()
    del data
    return read_text(text, source, 1, tally, options)


def _read_other_log(texts: Iterator[str], source: str, tally: Tally, options: ReadOptions) -> Reading:
    """Reads only the lines that bear on scheduling. The program's own failures would be taken for a scheduler's."""
    kept: list[str] = []
    begun = ""
    for text in chain(texts, ["\n"]):
        *lines, begun = (begun[:LONGEST_LINE] + text).split("\n")
        kept += [line if read_other_programs_line(line[:LONGEST_ENTRY]) else "" for line in lines]
    if not any(kept):
        raise NotReadable("is another Kubernetes component's log, not a scheduler's")
    tally.lines += len(kept)
    return read_text("\n".join(kept), source, 1, tally, options)


def _read_long_log(
    unread: str, texts: Iterator[str], source: str, tally: Tally, options: ReadOptions
) -> Iterator[Reading]:
    line, is_last = 1, False
    while not is_last:
        cut = _last_entry_start(unread)
        if cut == 0 and len(unread) > LONGEST_LINE:
            tally.refuse(source, line, f"a line longer than the limit of {LONGEST_LINE >> 20} MiB")
            unread = next((text[text.index("\n") :] for text in texts if "\n" in text), "")
            continue
        chunk, unread = unread[:cut], unread[cut:]
        if (more := next(texts, None)) is None:
            chunk, is_last = chunk + unread + ("\n" if unread and not unread.endswith("\n") else ""), True
        unread += more or ""
        if chunk:
            count = count_lines(chunk)
            reading = read_log_chunk(chunk, source, line, count, tally, options)
            assemble([reading], options)
            yield reading
            line, tally.lines = line + count, tally.lines + count


def _last_entry_start(text: str) -> int:
    """The last offset at which an entry starts: not within a value of several lines, nor after a partial line."""
    whole_lines = cut = text.rfind("\n") + 1
    for _ in range(2_000):
        cut = text.rfind("\n", 0, max(cut - 1, 0)) + 1
        before = text.rfind("\n", 0, max(cut - 1, 0)) + 1
        is_indented = _start_of_line(text, cut).text.startswith(("\t", " "))
        if cut and not is_indented and not _start_of_line(text, before).is_partial:
            return cut
    return whole_lines


def _start_of_line(text: str, offset: int) -> Line:
    start = text[offset : offset + 60].partition("\n")[0]
    return peel_cri(start) or Line(0, start)

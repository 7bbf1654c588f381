"""Whether time is linear in the input, whatever a line contains: `python -m benchmarks.awkward`.

Each piece is repeated, on one line and on many, bare and as a log entry. Four times the text should take about four
times as long; sixteen would be quadratic.
"""

import sys
import time
from contextlib import suppress

from benchmarks.figures import note
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.parse.saved.chunks import NotReadable, read_chunks
from pipeline.parse.saved.dating import Fallback
from pipeline.parse.saved.merge import as_records, merge
from pipeline.parse.saved.reading import ReadOptions, Tally

HEADER = "E0302 08:00:00.000000       1 reflector.go:205] "
PIECES = [
    *'a 1{["\\|>.-:`<\t',
    "a ",
    "1 a, ",
    "a.go:1] ",
    "a-1:",
    "12:00:00 ",
    "1m ",
    '{"a":',
    '{"kind":"Pod",',
    "- apiVersion: v1 ",
    "kind: a",
    "items:",
    "config=<",
    "Name: a Namespace: b ",
    "Events: ",
    "kubectl get ",
    "Warning FailedScheduling ",
    "0/1 nodes are available: 1 ",
    "0/1 nodes are available: 1 a. ",
    'User "a" cannot ',
    "http://a/",
    "Post http://",
    "listen tcp ",
    "Pod a was assumed on ",
    "token=",
    "eyJaaaaaaaaa",
    "x509: ",
    "\x1b]",
    "==== START logs for container a of pod a/",
    HEADER,
]
SMALL = 12_000
# Below this, a ratio is noise.
NOTICEABLE = 0.05
WORST_RATIO = 8


def seconds_for(text: str) -> float:
    started, tally = time.process_time(), Tally()
    with suppress(NotReadable):
        readings = read_chunks(iter([text]), "input", tally, ReadOptions())
        engine = Engine(FleetPolicy())
        for record in as_records(merge([(next(readings), readings)], Fallback(time.time()), tally), "a", {}):
            engine.apply(record)
    return time.process_time() - started


def main() -> int:
    worst, began = (0.0, ""), time.process_time()
    for piece in PIECES:
        for before, joint in (("", ""), ("", "\n"), (HEADER, ""), (HEADER, "\n"), ("0/9 nodes are available: ", "")):
            unit = piece + joint
            small, large = (seconds_for(before + unit * (size // len(unit))) for size in (SMALL, 4 * SMALL))
            if large > NOTICEABLE:
                worst = max(worst, (large / small, before + unit))
                if large / small > WORST_RATIO:
                    print(f"{large / small:.1f} times as long ({large:.2f} s) for {before + unit!r}")
    print(f"{len(PIECES) * 5} inputs; the worst ratio is {worst[0]:.1f}, for {worst[1]!r}")
    note("all inputs, CPU-s", time.process_time() - began)
    return worst[0] > WORST_RATIO


if __name__ == "__main__":
    sys.exit(main())

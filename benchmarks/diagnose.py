"""`diagnose` on a busy scheduler's log, beside Drain3 and grep: `python -m benchmarks.diagnose`.

Each figure is the CPU time of a whole process, the best of runs that take turns.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.costs import best_costs, schedwatch
from benchmarks.figures import note
from tests.workload import busy_log

PATTERNS = "forbidden|leaderelection|Unable to schedule|connection refused"
DRAIN3 = """
import sys
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
miner = TemplateMiner(config=TemplateMinerConfig())
for line in open(sys.argv[1]):
    miner.add_log_message(line)
"""


def as_cri(line: str) -> str:
    return f"2026-{line[1:3]}-{line[3:5]}T{line[6:21]}000Z stderr F {line}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave out Drain3 and grep")
    options = parser.parse_args()
    count = options.lines
    with TemporaryDirectory() as name:
        folder = Path(name)
        logs = {
            "busy": busy_log(count),
            "tenth": busy_log(count // 10),
            "tiny": busy_log(100),
            "failures": busy_log(count, 1.0),
            "cri": map(as_cri, busy_log(count)),
        }
        commands = {}
        for log, lines in logs.items():
            with (folder / log).open("w") as file:
                file.writelines(lines)
            commands[log] = schedwatch("diagnose", "--format=json", folder / log)
        if not options.alone:
            commands["grep"] = ["grep", "-cE", PATTERNS, str(folder / "busy")]
            commands["drain3"] = [sys.executable, "-c", DRAIN3, str(folder / "busy")]
        best = best_costs(commands, folder, options.rounds)
    tiny, tenth, busy = best.pop("tiny"), best.pop("tenth"), best["busy"]
    for name, (seconds, megabytes) in best.items():
        print(f"{name:14} {seconds:6.2f} CPU-s {count / seconds:12,.0f} lines per CPU-s {megabytes:6.0f} MB")
        note(f"{name}, CPU-s", seconds)
        note(f"{name}, MB", megabytes)
    print(f"start-up, 100 lines: {tiny.seconds:.2f} CPU-s")
    note("start-up, CPU-s", tiny.seconds)
    if not options.alone:
        print(f"{best['drain3'].seconds / busy.seconds:.1f} times Drain3's speed")
        print(f"{busy.seconds / best['grep'].seconds:.1f} times grep's time")
    print(f"ten times the input: {busy.seconds / tenth.seconds:.1f} times the time, ", end="")
    print(f"{busy.megabytes / tenth.megabytes:.2f} times the memory")


if __name__ == "__main__":
    main()

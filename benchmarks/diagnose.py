"""`diagnose` on a busy scheduler's log, beside Drain3 and grep: `python -m benchmarks.diagnose [LINES]`.

Each figure is the CPU time of a whole process, the best of three runs that take turns.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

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
ROUNDS = 3


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command: list[str], folder: Path) -> Cost:
    # As installed, with its bytecode compiled.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    # grep stops at its first match if it writes to /dev/null.
    with (folder / "output").open("w") as output:
        child = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed: {(folder / 'output').read_text()[-500:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def as_cri(line: str) -> str:
    return f"2026-{line[1:3]}-{line[3:5]}T{line[6:21]}000Z stderr F {line}"


def main(count: int) -> None:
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
            commands[log] = [sys.executable, "-m", "schedwatch", "diagnose", "--format=json", str(folder / log)]
        commands["grep"] = ["grep", "-cE", PATTERNS, str(folder / "busy")]
        commands["drain3"] = [sys.executable, "-c", DRAIN3, str(folder / "busy")]
        rounds = [{name: cost_of(command, folder) for name, command in commands.items()} for _ in range(ROUNDS)]
    best = {name: min(costs[name] for costs in rounds) for name in commands}
    for name in ("busy", "failures", "cri", "drain3", "grep"):
        seconds, megabytes = best[name]
        print(f"{name:9} {seconds:6.2f} CPU-s {count / seconds:12,.0f} lines per CPU-s {megabytes:6.0f} MB")
    busy, tenth = best["busy"], best["tenth"]
    print(f"start-up, 100 lines: {best['tiny'].seconds:.2f} CPU-s (target: under 0.4)")
    print(f"{best['drain3'].seconds / busy.seconds:.1f} times Drain3's speed (target: 4 or more)")
    print(f"{busy.seconds / best['grep'].seconds:.1f} times grep's time (target: at most 12)")
    print(f"ten times the input: {busy.seconds / tenth.seconds:.1f} times the time (target: at most 11), ", end="")
    print(f"{busy.megabytes / tenth.megabytes:.2f} times the memory (target: at most 1.5)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)

"""What whole processes cost."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.services.processes import Child


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def schedwatch(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "schedwatch", *map(str, arguments)]


def cost_of(command: list[str], output: Path) -> Cost:
    """Its CPU time, and its memory at the peak. Linux starts that at the parent's, which must therefore stay small."""
    # grep stops at its first match if it writes to /dev/null.
    with output.open("w") as file:
        child = subprocess.Popen(command, stdout=file, stderr=file)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed: {output.read_text()[-500:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def best_costs(commands: dict[str, list[str]], folder: Path, rounds: int) -> dict[str, Cost]:
    """The commands take turns, so that a busy moment of the machine does not fall on one alone."""
    taken = [{name: cost_of(each, folder / "output") for name, each in commands.items()} for _ in range(rounds)]
    return {name: min(costs[name] for costs in taken) for name in commands}


def cpu_seconds(child: Child) -> float:
    """Of a process that still runs."""
    fields = Path(f"/proc/{child.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

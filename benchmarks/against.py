"""Short forms of the benchmarks, on this checkout and on another revision: `python -m benchmarks.against REVISION`.

Both sides run this checkout's benchmarks, so they get the same input and are measured in the same way. Each side uses
its own product and its own `tests`. The sides take turns, and each figure is the best of its rounds.
"""

import argparse
import compileall
import os
import re
import subprocess
import sys
import time
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.figures import VARIABLE, read_figures
from tests.services.cache import MissingPrerequisite, run
from tests.services.processes import CHECKOUT
from tests.services.revisions import checkout_of

TOLERATED = 1.1
_PACKAGES = ("pipeline", "connectors", "schedwatch", "tests")


class ShortForm(NamedTuple):
    arguments: str
    # Rounds after the first are run only while some figure is worse, to tell noise from a loss.
    most_rounds: int


SHORT_FORMS = {
    "diagnose": ShortForm("--lines 300000 --rounds 2 --alone", 3),
    "dump": ShortForm("--nodes 2000 --rounds 2 --without-tenfold", 3),
    "awkward": ShortForm("", 3),
    "heartbeat": ShortForm("", 3),
    "memory": ShortForm("200 2", 3),
    "notify": ShortForm("--revisions 50000", 1),
    "simulation": ShortForm("--clusters 40 --hours 6 --rollout 6 --gpu-pods 1000", 2),
    "web": ShortForm("", 3),
    "explain": ShortForm("--nodes 2000", 3),
    "collect": ShortForm("--lines 500000 --rounds 2 --alone", 3),
    "stream": ShortForm("process latency --probes 150 --rate 40000 --alone", 2),
    "neighbour": ShortForm("2", 1),
    "sizing": ShortForm("--quiet 2000 --stuck 1000 --seconds 20", 2),
    "collector": ShortForm("--nodes 2000 --rest 20", 2),
    "whatif": ShortForm("--nodes 2000", 2),
    "waits": ShortForm("--seconds 20", 2),
    "detection": ShortForm("--runs 1 --together", 1),
}


class Side(NamedTuple):
    name: str
    # The folder that contains `benchmarks`, and the one that contains the product and `tests`.
    benchmarks: Path
    code: Path


def moved_modules(revision: str) -> dict[str, str]:
    """For each module that has moved since the revision, its name then."""
    changes = run("git", "diff", "--find-renames=30%", "--diff-filter=R", "--name-status", revision, cwd=CHECKOUT)
    pairs = (line.split("\t")[1:] for line in changes.splitlines() if line.endswith(".py"))
    return {_module(new): _module(old) for old, new in pairs if not new.endswith("__init__.py")}


def _module(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def with_old_names(source: str, moved: dict[str, str]) -> str:
    """Rewrites `from MODULE import ...`, and `from PACKAGE import MODULE as NAME`."""

    def rewritten(found: re.Match[str]) -> str:
        if module := moved.get(f"{found[1]}.{found[2]}"):
            package, _, name = module.rpartition(".")
            return f"from {package} import {name}{found[3] or f' as {found[2]}'}"
        return f"from {moved.get(found[1], found[1])} import {found[2]}{found[3] or ''}"

    return re.sub(r"from ([\w.]+) import (\w*)( as \w+)?", rewritten, source)


def other_side(revision: str, folder: Path) -> Side:
    code, moved = checkout_of(revision), moved_modules(revision)
    (folder / "benchmarks").mkdir()
    for path in (CHECKOUT / "benchmarks").glob("*.py"):
        (folder / "benchmarks" / path.name).write_text(with_old_names(path.read_text(), moved))
    return Side(revision, folder, code)


def measure(name: str, side: Side, folder: Path) -> dict[str, float]:
    """Raises RuntimeError if the benchmark fails."""
    (path := folder / "figures").write_text("")
    # Without PYTHONSAFEPATH, `python -m` would put the current folder before PYTHONPATH.
    env = {VARIABLE: str(path), "PYTHONPATH": f"{side.benchmarks}{os.pathsep}{side.code}", "PYTHONSAFEPATH": "1"}
    command = [sys.executable, "-m", f"benchmarks.{name}", *SHORT_FORMS[name].arguments.split()]
    ended = subprocess.run(command, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if ended.returncode or not (figures := read_figures(path)):
        raise RuntimeError(f"failed on {side.name}:\n{ended.stdout[-2000:]}")
    return figures


def ratios(here: dict[str, float], there: dict[str, float]) -> dict[str, float]:
    """A figure that only one side has gets the ratio inf, so that it is marked."""

    def ratio(ours: float | None, theirs: float | None) -> float:
        return inf if ours is None or theirs is None else ours / theirs if theirs else inf if ours else 1.0

    return {name: ratio(here.get(name), there.get(name)) for name in here | there}


def compare(name: str, sides: tuple[Side, Side], folder: Path) -> list[str]:
    """Prints the benchmark's figures, and returns the names of those that are worse."""
    began, best = time.monotonic(), {side: {} for side in sides}
    for rounds in range(1, SHORT_FORMS[name].most_rounds + 1):
        for side in sides if rounds % 2 else sides[::-1]:
            for figure, cost in measure(name, side, folder).items():
                best[side][figure] = min(cost, best[side].get(figure, inf))
        if max((found := ratios(*best.values())).values()) <= TOLERATED:
            break
    print(f"== {name} ({time.monotonic() - began:.0f} s, rounds: {rounds})")
    for figure, ratio in found.items():
        costs = "".join(f"{figures.get(figure, inf):14.4g}" for figures in best.values())
        print(f"{figure:58}{costs}{ratio:8.2f}{'  WORSE' * (ratio > TOLERATED)}", flush=True)
    return [f"{name}: {figure}" for figure, ratio in found.items() if ratio > TOLERATED]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("names", nargs="*", metavar="benchmark", help=f"Default: {' '.join(SHORT_FORMS)}.")
    options, worse = parser.parse_args(), []
    if unknown := set(options.names) - SHORT_FORMS.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    with TemporaryDirectory(prefix="schedwatch-bench-") as name:
        try:
            sides = Side("this checkout", CHECKOUT, CHECKOUT), other_side(options.revision, Path(name))
        except MissingPrerequisite as error:
            parser.error(str(error))
        # Compiling at each start would double the cost of starting.
        for folder in (side.code / package for side in sides for package in _PACKAGES):
            compileall.compile_dir(folder, quiet=1)
        print(f"{'Each figure is a cost':58}{sides[0].name:>14}{sides[1].name:>14}{'ratio':>8}", flush=True)
        for benchmark in options.names or SHORT_FORMS:
            try:
                worse += compare(benchmark, sides, Path(name))
            except RuntimeError as error:
                print(f"== {benchmark} {error}", flush=True)
                worse.append(f"{benchmark}: it failed")
    print("\n  ".join(["More than a tenth worse:", *worse]) if worse else "No figure is more than a tenth worse.")
    return bool(worse)


if __name__ == "__main__":
    sys.exit(main())

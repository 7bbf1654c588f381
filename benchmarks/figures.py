"""The figures that `benchmarks.against` compares. Each is a cost, so less is better."""

import json
import os
from pathlib import Path

VARIABLE = "BENCHMARK_FIGURES"


def note(name: str, cost: float) -> None:
    """Appends to the file that the variable names, which works from a benchmark's child processes too."""
    if path := os.environ.get(VARIABLE):
        with Path(path).open("a") as file:
            file.write(json.dumps([name, cost]) + "\n")


def read_figures(path: Path) -> dict[str, float]:
    return dict(map(json.loads, path.read_text().splitlines()))

"""Past a limit, that item is refused with the limit's name, and the rest is still read."""

import gzip
import zipfile

import pytest

from connectors.sources import files
from pipeline.parse.saved import chunks
from tests.commands.running import run
from tests.simulation import lines
from tests.simulation.cluster import START
from tests.workload import busy_log

GOOD = "".join(lines.klog(START + second, lines.denied("csinodes"), "E") for second in (0, 20, 40))
LAUGHS = "apiVersion: v1\nkind: List\na0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (LAUGHS, "aliases expand past the limit"),
        ("apiVersion: v1\nkind: Pod\nspec: " + "[" * 500 + "]" * 500 + "\n", "nested deeper than the limit"),
        ('{"items":' + "[" * 5000 + "]" * 5000 + "}\n", "not valid JSON"),
    ],
    ids=["aliases", "YAML nesting", "JSON nesting"],
)
def test_a_document_past_a_limit_costs_nothing_else(paste, bad, why):
    outcome = paste(f"{bad}\nAnd the log:\n{GOOD}")
    assert outcome.names == ["rbac_denied/missing_permission"]
    assert why in outcome.err


def test_an_endless_line_in_a_long_log_is_skipped(paste):
    busy = "".join(busy_log(8000, 0))
    outcome = paste(f"{busy}{'x' * (chunks.LONGEST_LINE + 2 * chunks.CHUNK)}\n{GOOD.replace(' 00:', ' 09:')}")
    assert outcome.names == ["rbac_denied/missing_permission"]
    assert "pasted.txt:8001: skipped: a line longer than the limit" in outcome.err


def test_unpacking_stops_at_the_limit(paste, monkeypatch, tmp_path):
    monkeypatch.setattr(files, "LARGEST_UNPACKED", chunks.CHUNK // 2)
    outcome = paste(gzip.compress(b"a" * 2 * chunks.CHUNK))
    assert (outcome.status, "unpacks to more than the limit" in outcome.err) == (2, True)

    monkeypatch.setattr(files, "LARGEST_IN_MEMORY", 1000)
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("scheduler.log", GOOD * 10)
    assert "unpack it first" in run("diagnose", tmp_path / "bundle.zip").err


def test_a_document_has_a_largest_size(paste, monkeypatch):
    monkeypatch.setattr(chunks, "LARGEST_DOCUMENT", chunks.CHUNK)
    outcome = paste("[\n" + "0,\n" * chunks.CHUNK + "0]")
    assert (outcome.status, "larger than the limit" in outcome.err) == (2, True)

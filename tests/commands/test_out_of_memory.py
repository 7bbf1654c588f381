"""A lack of memory is neither bad input nor a healthy cluster."""

import json
import subprocess
import sys

import pytest

from tests.services.processes import CHECKOUT, clean_environment

# Enough to read the file several times over, and less than the parser reserves for it.
_LIMITED = """
import os, resource, sys
import schedwatch.cli, schedwatch.inputs, pipeline.engine
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
limit = in_use + 9 * os.path.getsize(sys.argv[-1])
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
schedwatch.cli.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_valid_dump_that_does_not_fit_in_memory_is_an_error_that_says_so(tmp_path):
    # A list is read item by item, so it takes one large item.
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "annotations": {"big": "x" * 40_000_000}}}
    (dump := tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": [node]}))
    command = [sys.executable, "-c", _LIMITED, "diagnose", CHECKOUT / "examples/missing-label/scheduler.log", dump]
    result = subprocess.run(command, capture_output=True, text=True, cwd=CHECKOUT, env=clean_environment())
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    [line] = result.stderr.splitlines()
    assert "out of memory" in line

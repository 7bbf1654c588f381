"""What `collect` and `process` say when they cannot start."""

import subprocess
import sys

import pytest

from tests.services.processes import CHECKOUT, LOOPBACK, free_port
from tests.stream.harness import case_paths, run_schedwatch


def failure(*arguments):
    result = run_schedwatch(*arguments)
    [line] = result.stderr.splitlines()
    return result.returncode, line


@pytest.fixture(params=["collect", "process"])
def command(request):
    return ["process"] if request.param == "process" else ["collect", "--cluster", "prod", *case_paths("burst-1.34")]


def test_an_unreachable_broker_is_named_with_status_3(command):
    address = f"{LOOPBACK}:{free_port()}"
    status, line = failure(*command, "--kafka", address)
    assert status == 3
    assert f"cannot reach Kafka at {address}" in line


@pytest.mark.slow
@pytest.mark.parametrize(("option", "advice"), [([], "--kafka HOST:PORT"), (["--kafka", "no port"], "'no port'")])
def test_a_missing_or_malformed_broker_is_wrong_usage(command, option, advice):
    status, line = failure(*command, *option)
    assert status == 2
    assert advice in line


def test_collect_has_no_default_cluster():
    status, line = failure("collect", "--kafka", f"{LOOPBACK}:{free_port()}", *case_paths("burst-1.34"))
    assert status == 2
    assert "--cluster" in line


def test_collect_reports_unreadable_input_before_it_tries_kafka(tmp_path):
    (empty := tmp_path / "empty.log").touch()
    status, line = failure("collect", "--cluster", "prod", "--kafka", f"{LOOPBACK}:{free_port()}", empty)
    assert status == 2
    assert "empty.log" in line


def test_the_other_commands_do_not_pay_for_importing_kafka():
    script = "import sys, schedwatch.cli; print(sorted({'faust', 'aiokafka'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=CHECKOUT) == "[]\n"

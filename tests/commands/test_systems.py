"""What schedwatch asks for, and what it does, on systems that lack something."""

import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from connectors.errors import UsageError
from pipeline.placement.devices import cel
from schedwatch.service import run_service
from tests.placement import devices as dra
from tests.placement.objects import answer, node, pod
from tests.services.processes import CHECKOUT

DEPENDENCIES = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["dependency-groups"]["runtime"]
PINS = (CHECKOUT / "constraints.txt").read_text().splitlines()


def asked_for(lines, name, system, machine, python):
    facts = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    named = (each for each in map(Requirement, lines) if each.name == name)
    return [each.specifier for each in named if not each.marker or each.marker.evaluate(facts)]


@pytest.mark.parametrize(
    ("system", "machine", "python", "has_wheel"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.14", True),
        ("darwin", "arm64", "3.14", True),
        ("win32", "AMD64", "3.14", True),
        ("linux", "x86_64", "3.15", False),
        ("linux", "s390x", "3.11", False),
        ("win32", "ARM64", "3.14", False),
    ],
)
def test_the_cel_runtime_is_asked_for_where_it_has_a_wheel(system, machine, python, has_wheel):
    assert bool(asked_for(DEPENDENCIES, "cel-expr-python", system, machine, python)) == has_wheel


@pytest.mark.parametrize(
    ("system", "python", "is_held_back"),
    [("darwin", "3.14", True), ("darwin", "3.15", False), ("linux", "3.11", False)],
)
def test_re2_is_held_back_to_a_release_with_a_wheel_for_macos_14(system, python, is_held_back):
    allowed = asked_for(DEPENDENCIES, "google-re2", system, "x86_64", python)
    ((pin,),) = asked_for(PINS, "google-re2", system, "x86_64", python)
    assert all(pin.version in each for each in allowed)
    assert any("1.1.20261208" not in each for each in allowed) == is_held_back


@pytest.fixture
def without_cel(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    cel._environment.cache_clear()
    cel._compile.cache_clear()
    yield
    cel._compile.cache_clear()


def with_a_gpu(target):
    objects = node("a"), dra.device_class(), dra.gpus("a", 2), dra.resource_claim("wanted", dra.asking(1))
    return answer("shop/web", target, *objects, known=("ResourceClaim", "ResourceSlice", "DeviceClass"))


def test_without_cel_a_device_selector_is_not_checked(without_cel):
    found = with_a_gpu(pod(resourceClaims=dra.claiming("wanted")))
    assert found["fit"] == "unknown"
    assert "may fit 1 of 1 node; not checked: a device selector" in found["headline"]
    assert "cel-expr-python is not installed" in str(found)


def test_without_cel_everything_else_is_checked(without_cel):
    assert with_a_gpu(pod())["fit"] == "fits"
    assert with_a_gpu(pod(resourceClaims=dra.claiming("wanted"), nodeSelector={"pool": "other"}))["fit"] == "never"


def test_on_windows_a_service_says_at_once_that_it_cannot_run(monkeypatch):
    async def work(_):
        pytest.fail("the work has started")

    with monkeypatch.context() as patched, pytest.raises(UsageError, match=r"does not run on Windows.*WSL"):
        patched.setattr(sys, "platform", "win32")
        run_service(work, None)

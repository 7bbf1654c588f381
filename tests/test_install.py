"""The package works once installed, with only its declared dependencies and nothing from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.commands.test_mcp import call, data
from tests.placement.test_whatif import manifest
from tests.services.cache import require
from tests.services.processes import CHECKOUT, clean_environment
from tests.stream.harness import Stream, case_paths, diagnose

pytestmark = pytest.mark.slow

CASE = case_paths("missing-label-1.34")


def run(*command, cwd):
    # The checkout must not be importable, and a git hook's variables would aim git at it.
    env = {name: value for name, value in clean_environment().items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    result = subprocess.run([str(word) for word in command], cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files as they are now, committed or not. Building in it leaves the checkout clean."""
    git = require("git", "git")
    folder = tmp_path_factory.mktemp("repository")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    run(git, "init", cwd=folder)
    run(git, "add", ".", cwd=folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run(git, *author, "commit", "--no-verify", "-m", "Copy the checkout", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    """The `schedwatch` script of a fresh environment."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, repository, cwd=folder)
        [requirement] = (wheel.as_uri() for wheel in folder.glob("*.whl"))
    else:
        # The pip of Python 3.11 takes no URL without a host.
        requirement = f"git+file://localhost{repository}"
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "--no-compile", f"schedwatch[mcp] @ {requirement}", cwd=folder)
    return folder / "venv/bin/schedwatch"


def test_diagnose_runs_from_a_fresh_install(installed, tmp_path):
    printed = run(installed, "diagnose", "--cluster", "prod", "--format", "json", *CASE, cwd=tmp_path)
    assert printed
    assert {each["id"]: each for each in map(json.loads, printed.splitlines())} == diagnose("prod", CASE)


def test_whatif_and_mcp_run_from_a_fresh_install(installed, tmp_path):
    saved = CHECKOUT / "examples" / "missing-label"
    words = ("-o", "json", "whatif", "--apply", tmp_path / "web.json", "--from", saved)
    (tmp_path / "web.json").write_text(json.dumps(manifest(cpu="1m")))
    printed = json.loads(run(installed.with_name("kubectl-schedwatch"), *words, cwd=tmp_path))
    asked = {"manifests": (tmp_path / "web.json").read_text(), "paths": ["."]}
    _, result = call(["--folder", saved], ("whatif", asked), program=[installed])
    assert (printed["fits"], data(result)["trials"][0]["summary"]) == (True, printed["summary"])


def test_the_runbooks_and_the_pages_files_are_installed(installed):
    (package,) = installed.parent.parent.glob("lib/*/site-packages/schedwatch")
    for folder in ("views/static", "views/templates"):
        names = [{path.name for path in (root / folder).iterdir()} for root in (package, CHECKOUT / "schedwatch")]
        assert names[0] == names[1]
    runbooks = [
        {path.parent.name for path in root.glob("pipeline/kinds/*/runbook.md")} for root in (package.parent, CHECKOUT)
    ]
    assert runbooks[0] == runbooks[1] != set()


@pytest.mark.kafka
def test_collect_and_process_run_from_a_fresh_install(installed, kafka, children, tmp_path):
    stream = Stream(kafka.address, children)
    options = {"env": stream.env | {"PYTHONPATH": ""}, "cwd": tmp_path}
    worker = children.start(installed, "process", **options)
    assert children.start(installed, "collect", "--cluster", "prod", *CASE, **options).wait() == 0
    stream.wait_for_diagnoses(worker, diagnose("prod", CASE))
    assert worker.stop() == 0
    assert not list(tmp_path.iterdir())

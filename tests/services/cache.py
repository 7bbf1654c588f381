"""The cache outside the checkout that services are installed into, once for each version."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

# A benchmark that compares schedwatch with a Go program needs that program at its full speed.
_IS_OPTIMISED = os.environ.get("TEST_GO_OPTIMISED") == "1"
# Inlining and debug information are more than a third of the compiler's work, and the tests need neither.
# Packages are compiled side by side already, so one thread for each is cheaper.
_GO_FLAGS = () if _IS_OPTIMISED else ("-gcflags=all=-l -dwarf=false -c=1", "-ldflags=-s -w")
# The compiler collects its garbage only near this limit of memory, which few packages reach.
_GO_ENVIRONMENT = {"GOWORK": "off", "CGO_ENABLED": "0", "GOGC": "off", "GOMEMLIMIT": "2GiB"}


class MissingPrerequisite(Exception):
    """A program that a service needs is absent. The message says what to install."""


def require(program, advice):
    if not (path := shutil.which(program)):
        raise MissingPrerequisite(f"`{program}` is not on PATH: install {advice}")
    return path


def cache_folder():
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "schedwatch"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _locked(name):
    with (cache_folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(name, install):
    """The cache's folder `name`, which `install(folder)` fills if it is absent. It is never seen half filled."""
    target = cache_folder() / name
    with _locked(name):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=f"{name}.partial-") as scratch:
                staged = Path(scratch) / name
                staged.mkdir()
                install(staged)
                staged.rename(target)
            print(f"Installed {target}", file=sys.stderr)
    return target


def go_program(package, version, prepare=None):
    """The program built from this Go package."""
    name = package.rpartition("/")[2]
    # `go install` refuses modules that have replace directives; a tool of an empty module is built regardless.
    return go_build(name, version, package, ["-tool", f"{package}@v{version}"], prepare=prepare)


def go_build(name, version, package, wanted, *, prepare=None):
    """The program `name`, built in a new module.

    `wanted` are the arguments of `go get`. After that, `prepare(folder, go)` may change the module.
    """

    def build(folder):
        program = require("go", "Go 1.25 or later (https://go.dev/dl/)")

        def go(*arguments):
            return run(program, *arguments, cwd=folder, env=os.environ | _GO_ENVIRONMENT)

        go("mod", "init", "tools")
        go("get", *wanted)
        if prepare:
            prepare(folder, go)
        # Builds take turns. Side by side, each would compile the packages that they have in common.
        with _locked("go"):
            go("build", "-mod=mod", "-buildvcs=false", *_GO_FLAGS, "-o", name, package)

    return installed(f"{name}-{version}{'-optimised' if _IS_OPTIMISED else ''}", build) / name


def run(*command, cwd=None, env=None):
    """Run a program to its end and return its stdout. A failure shows what it printed."""
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"`{' '.join(words)}` failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return result.stdout

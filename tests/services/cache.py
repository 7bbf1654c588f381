"""The cache outside the checkout that services are installed into, once for each version."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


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


def installed(name, install):
    """The cache's folder `name`, which `install(folder)` fills if it is absent. It is never seen half filled."""
    target = cache_folder() / name
    with (cache_folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=f"{name}.partial-") as scratch:
                staged = Path(scratch) / name
                staged.mkdir()
                install(staged)
                staged.rename(target)
            print(f"Installed {target}", file=sys.stderr)
    return target


def go_program(package, version):
    """The program built from this Go package."""
    name = package.rpartition("/")[2]

    def build(folder):
        go = require("go", "Go 1.25 or later (https://go.dev/dl/)")
        # `go install` refuses modules that have replace directives; a tool of an empty module is built regardless.
        steps = ["mod init tools", f"get -tool {package}@v{version}", f"build -buildvcs=false -o {name} {package}"]
        for step in steps:
            run(go, *step.split(), cwd=folder, env=os.environ | {"GOWORK": "off"})

    return installed(f"{name}-{version}", build) / name


def run(*command, cwd=None, env=None):
    """Run a program to its end and return its stdout. A failure shows what it printed."""
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"`{' '.join(words)}` failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return result.stdout

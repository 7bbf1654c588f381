"""Child processes with their output in a file, ports for them, and waiting for what they do."""

import fcntl
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.services.cache import cache_folder

LOOPBACK = "127.0.0.1"
CHECKOUT = Path(__file__).parents[2]

# Below the ephemeral range, so that no outgoing connection takes the port of a service that is restarting.
_PORTS = range(15000, 32000)
_untried_ports = iter(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def wait_until(condition, what="the condition", *, timeout=90, interval=0.1):
    """Poll until `condition()` is truthy, and return it. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return result


def free_port():
    """A loopback port that nothing listens on, and that no concurrent test run will be given."""
    for port in _untried_ports:
        try:
            fcntl.lockf(_port_reservations(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            continue
        return port
    raise RuntimeError("no free port is left")


@functools.cache
def _port_reservations():
    """A file in which locking byte N reserves port N until this process ends."""
    return os.open(cache_folder() / "ports.lock", os.O_CREAT | os.O_WRONLY)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def clean_environment():
    """This process's environment, without the settings that would point a child at somebody's real systems."""
    private = ("SCHEDWATCH_", "OTEL_", "KUBECONFIG", "KUBERNETES_")
    return {name: value for name, value in os.environ.items() if not name.startswith(private)}


class Child:
    """A running program. Its stdout and stderr are appended to `log_path`."""

    def __init__(self, command, log_path, *, env=None, cwd=None):
        self.log_path = Path(log_path)
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=clean_environment() | (env or {}),
                cwd=cwd or self.log_path.parent,
            )

    @property
    def log(self):
        """What this run has written so far."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def wait_until(self, condition, what="the condition", *, timeout=90):
        """Like `wait_until`, but fails as soon as the child has exited, and shows the end of its log."""

        def describe():
            return f"{what}; {self.log_path} ends:\n{self.log[-4000:]}"

        def check():
            was_running = self.running
            if not (result := condition()) and not was_running:
                raise RuntimeError(f"exit status {self.process.returncode} while waiting for {describe()}")
            return result

        return wait_until(check, describe, timeout=timeout)

    def wait_for_log(self, text, *, timeout=90):
        self.wait_until(lambda: text in self.log, repr(text), timeout=timeout)

    def wait(self, *, timeout=90):
        """The exit status, once the child has ended by itself."""
        return self.process.wait(timeout)

    def stop(self, how=signal.SIGTERM, *, timeout=30):
        """Signal the child and return its exit status. One that does not end in time is killed."""
        self.process.send_signal(how)
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self):
        self.process.kill()
        return self.process.wait()


class Children:
    """The children of one test. Those still running at its end are killed."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self.started = []

    def start(self, *command, name="child", env=None, cwd=None):
        child = Child(command, self._folder / f"{name}-{len(self.started)}.log", env=env, cwd=cwd)
        self.started.append(child)
        return child

    def schedwatch(self, command, *arguments, env=None):
        """Start `schedwatch COMMAND ARGUMENTS...` from this checkout."""
        own = {"PYTHONPATH": str(CHECKOUT), "PYTHONUNBUFFERED": "1", "XDG_STATE_HOME": str(self._folder / "state")}
        env = own | (env or {})
        return self.start(sys.executable, "-m", "schedwatch", command, *arguments, name=command, env=env)

    def kill_all(self):
        for child in self.started:
            child.kill()


class Service:
    """A server that keeps its ports and its folder when it is stopped and started again."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.child = None

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        raise NotImplementedError

    def start(self):
        name = type(self).__name__.lower()
        self.child = Child(self.command(), self.folder / f"{name}.log")
        try:
            self.child.wait_until(self.is_ready, f"{name} to start", timeout=180)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.child.stop()

    def kill(self):
        self.child.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

"""A kubeconfig's exec plugin, run as kubectl runs it: it can ask the person at the terminal to log in."""

import asyncio
import logging
import os
import signal
from base64 import b64encode
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from connectors.sources.kubernetes.errors import LoginError
from pipeline.model.text import printable, shorten
from pipeline.parse.fields import Json, mappings

_UNATTENDED_SECONDS = 60.0
_LOGIN_SECONDS = 600.0
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_STDIN, _STDERR = 0, 2

logger = logging.getLogger(__name__)


class PluginAnswer(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    status: PluginAnswer


async def run_plugin(plugin: Json, cluster: Json) -> PluginAnswer:
    command, api_version = str(plugin.get("command") or ""), plugin.get("apiVersion")
    if not command or not api_version:
        raise LoginError("its exec plugin needs a command and an apiVersion")
    mode = plugin.get("interactiveMode")
    is_interactive = mode != "Never" and os.isatty(_STDIN)
    if mode == "Always" and not is_interactive:
        raise LoginError(f"{command} needs a terminal (interactiveMode is Always), and standard input is none")
    spec: Json = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = msgspec.json.encode({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec}).decode()
    own = {str(entry.get("name")): str(entry.get("value") or "") for entry in mappings(plugin.get("env"))}
    environment = {**os.environ, **own, "KUBERNETES_EXEC_INFO": request}
    try:
        output = await _run([command, *map(str, plugin.get("args") or ())], environment, is_interactive=is_interactive)
    except FileNotFoundError as error:
        raise LoginError(f"the program {command} is not installed. {plugin.get('installHint') or ''}") from error
    return _checked(output, command, api_version)


def _cluster_info(cluster: Json) -> Json:
    info = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if data := cluster.get("certificate-authority-data"):
        info["certificate-authority-data"] = data
    elif path := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = b64encode(Path(path).read_bytes()).decode()
    for extension in mappings(cluster.get("extensions")):
        if extension.get("name") == _PLUGIN_EXTENSION:
            info["config"] = extension.get("extension")
    return info


async def _run(command: list[str], environment: dict[str, str], *, is_interactive: bool) -> bytes:
    has_terminal = os.isatty(_STDIN) or os.isatty(_STDERR)
    process = await asyncio.create_subprocess_exec(
        *command,
        env=environment,
        stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=None if os.isatty(_STDERR) else asyncio.subprocess.PIPE,
        # A new session lets the plugin's children be killed too, but would take the terminal from the plugin.
        start_new_session=not has_terminal,
    )
    assert process.stdout
    seconds = _LOGIN_SECONDS if has_terminal else _UNATTENDED_SECONDS
    said: deque[str] = deque(maxlen=3)
    try:
        async with asyncio.timeout(seconds):
            output, _ = await asyncio.gather(process.stdout.read(), _show(process.stderr, command[0], said))
            status = await process.wait()
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError):
            (os.kill if has_terminal else os.killpg)(process.pid, signal.SIGKILL)
        # A child of the plugin may still have the pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 1.0)
        if isinstance(error, TimeoutError):
            raise LoginError(f"{command[0]} gave no answer within {seconds:g} s. {' '.join(said)}") from error
        raise
    if status:
        raise LoginError(f"{command[0]} ended with status {status}. {' '.join(said)}")
    return output


async def _show(stderr: asyncio.StreamReader | None, program: str, said: deque[str]) -> None:
    """Logs the plugin's messages at once, since it may wait for someone to open an address that it printed."""
    while stderr and (chunk := await stderr.read(4096)):
        if text := " ".join(printable(chunk.decode(errors="replace")).split()):
            logger.warning("%s: %s", program, text)
            said.append(shorten(text, 300))


def _checked(output: bytes, command: str, api_version: object) -> PluginAnswer:
    try:
        credential = msgspec.json.decode(output, type=_ExecCredential)
    except msgspec.DecodeError as error:
        raise LoginError(f"{command} did not print an ExecCredential: {error}") from error
    answer = credential.status
    if credential.api_version != api_version:
        raise LoginError(f"{command} answered as {credential.api_version}, and the kubeconfig asks for {api_version}")
    if not answer.token and not (answer.client_certificate_data and answer.client_key_data):
        raise LoginError(f"{command} gave neither a token nor a certificate with its key")
    return answer

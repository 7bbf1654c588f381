"""Which clusters are meant, by kubectl's rules: the flag, KUBECONFIG, ~/.kube/config, then the pod's own account."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from connectors.errors import UsageError
from pipeline.model.text import listing
from pipeline.parse.fields import Json, mapping, mappings

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Target(NamedTuple):
    """One cluster. With no context, it is the one that this pod runs in."""

    context: str | None = None
    files: tuple[Path, ...] = ()

    @property
    def in_cluster(self) -> bool:
        return self.context is None


def find_targets(kubeconfig: str | None, contexts: Sequence[str] = ()) -> list[Target]:
    """A target for each context, or for the current context if none is named. No request is made."""
    if kubeconfig:
        files: tuple[Path, ...] = (Path(kubeconfig).expanduser(),)
    else:
        sought = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        files = tuple(path for name in sought if name and (path := Path(name).expanduser()).exists())
        if not files and not contexts and os.environ.get("KUBERNETES_SERVICE_HOST"):
            return [Target()]
        if not files:
            raise UsageError(f"no kubeconfig at {listing(sought)}: give --kubeconfig FILE, or set KUBECONFIG")
    config = _merge(files)
    names = list(dict.fromkeys(contexts)) or [config["current-context"]]
    targets = [Target(name, files) for name in names]
    for target in targets:
        _select(config, target)
    return targets


def read_context(target: Target) -> Json:
    """A kubeconfig of this context alone. It is read afresh, as a login may have rewritten it."""
    return _select(_merge(target.files), target)


def file_of_user(target: Target, user: str) -> Path:
    """The first kubeconfig file that defines the user."""
    return next(file for file in target.files if user in _merge([file])["user"])


def _select(config: Json, target: Target) -> Json:
    where = listing(map(str, target.files))
    if target.context not in config["context"]:
        problem = f"no context named {target.context}" if target.context else "no current context"
        choice = f"choose with --context from {listing(config['context'], 12)}" if config["context"] else "it is empty"
        raise UsageError(f"{where} has {problem}: {choice}")
    context = config["context"][target.context]
    cluster, user = str(context.get("cluster")), str(context.get("user") or "")
    if not config["cluster"].get(cluster, {}).get("server"):
        raise UsageError(f"{where}: the cluster {cluster} of the context {target.context} has no server")
    if user and user not in config["user"]:
        raise UsageError(f"{where}: the user {user} of the context {target.context} is not defined")
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {**context, "cluster": cluster, "user": user}}],
        "clusters": [{"name": cluster, "cluster": config["cluster"][cluster]}],
        "users": [{"name": user, "user": config["user"].get(user, {})}],
    }


def _merge(files: Sequence[Path]) -> Json:
    """The first file to define a name wins.

    The client library's own merger lets the last current-context win, and quotes credentials in its errors.
    """
    merged: Json = {"current-context": "", "context": {}, "cluster": {}, "user": {}}
    for file in files:
        config = _read(file)
        merged["current-context"] = merged["current-context"] or str(config.get("current-context") or "")
        for kind in ("context", "cluster", "user"):
            for entry in mappings(config.get(kind + "s")):
                merged[kind].setdefault(str(entry.get("name")), _anchored(mapping(entry, kind), file.absolute().parent))
    return merged


def _anchored(entry: Json, folder: Path) -> Json:
    """Paths are relative to the file that names them."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / str(entry[key])) for key in _PATH_KEYS if key in entry}
    if os.sep in (command := str(mapping(entry, "exec").get("command"))):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    provider = mapping(mapping(entry, "auth-provider"), "config")
    if authority := provider.get("idp-certificate-authority"):
        provider["idp-certificate-authority"] = str(folder / str(authority))
    return entry


def _read(file: Path) -> Json:
    try:
        config: Any = yaml.safe_load(file.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from error
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may contain a secret.
        mark = getattr(error, "problem_mark", None)
        raise UsageError(f"{file}: not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
    if not isinstance(config, dict):
        raise UsageError(f"{file}: not a kubeconfig")
    return config

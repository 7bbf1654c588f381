"""The commands and manifests in fixes. Names come from clusters, so each is quoted, and none can become a flag."""

import shlex
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def kubectl(*words: str | None, namespace: str | None = None, **flags: str | bool | None) -> str:
    """A word or a flag that is not known is left out. The keyword `all_namespaces` is the flag `--all-namespaces`."""
    return _command("kubectl", words, flags | {"namespace": namespace})


@lru_cache(maxsize=4096)
def explain(namespace: str | None, pod: str | None, *, nodes: bool = False) -> str:
    target = "/".join(filter(None, (namespace, pod))) if pod else "NAMESPACE/POD"
    return _command("schedwatch", ("explain", target), {"nodes": nodes})


def key_command(cluster: str) -> str:
    return _command("schedwatch", ("key", cluster), {})


def _command(program: str, words: Iterable[str | None], flags: dict[str, str | bool | None]) -> str:
    # No name of a real object begins with a dash.
    names = [f"_{word[1:]}" if word[0] == "-" else word for word in words if word]
    given = {f"--{name.replace('_', '-')}": value for name, value in flags.items() if value}
    return shlex.join([program, *names, *(flag if it is True else f"{flag}={it}" for flag, it in given.items())])


def as_yaml(*documents: object, flow_style: bool | None = False) -> str:
    """With None for `flow_style`, a collection of plain values stands on one line."""
    import yaml  # Most runs write none, and this is slow.

    return yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=flow_style)

"""The commands and manifests in fixes. Names come from clusters, so each is quoted, and none can become a flag."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from msgspec import structs

from pipeline.model.diagnosis import Fix


@lru_cache(maxsize=4096)
def kubectl(*words: str | None, namespace: str | None = None, **flags: str | bool | None) -> str:
    """A word or a flag that is not known is left out. The keyword `all_namespaces` is the flag `--all-namespaces`."""
    return _command("kubectl", words, flags | {"namespace": namespace})


@lru_cache(maxsize=4096)
def explain(namespace: str | None, pod: str | None, *, nodes: bool = False) -> str:
    target = "/".join(filter(None, (namespace, pod))) if pod else "NAMESPACE/POD"
    return _command("schedwatch", ("explain", target), {"nodes": nodes})


_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_CONTEXT = "--context="


@lru_cache(maxsize=4096)
def in_context(command: str, context: str | None) -> str:
    """The command for this context alone, or for none. It may be several, joined by `&&` or `|`."""
    words: list[str] = []
    for is_joint, found in groupby(_WORD.findall(command), key=lambda word: word in ("&&", "|")):
        own = [word for word in found if not word.lstrip("'").startswith(_CONTEXT)]
        is_of_a_cluster = own[0] in ("kubectl", "oc") or own[:2] == ["schedwatch", "explain"]
        # A command with a kubeconfig of its own is run on a node, with another program's credentials.
        if context and not is_joint and is_of_a_cluster and not any("--kubeconfig" in word for word in own):
            own.append(shlex.quote(_CONTEXT + context))
        words += own
    return " ".join(words)


def fixes_in_context(fixes: Iterable[Fix], context: str | None) -> list[Fix]:
    return [structs.replace(fix, command=in_context(fix.command, context)) if fix.command else fix for fix in fixes]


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

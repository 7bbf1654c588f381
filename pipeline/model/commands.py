"""The commands and manifests in fixes. Names come from clusters, so each word is quoted."""

import shlex
from functools import lru_cache


@lru_cache(maxsize=4096)
def kubectl(*words: str | None, namespace: str | None = None) -> str:
    """A word that is not known is left out, as is the namespace."""
    return shlex.join(["kubectl", *filter(None, words), *([f"--namespace={namespace}"] if namespace else [])])


@lru_cache(maxsize=4096)
def explain(namespace: str | None, pod: str | None, *flags: str) -> str:
    target = "/".join(filter(None, (namespace, pod))) if pod else "NAMESPACE/POD"
    return shlex.join(["schedwatch", "explain", target, *flags])


def as_yaml(*documents: object, flow_style: bool | None = False) -> str:
    """With None for `flow_style`, a collection of plain values stands on one line."""
    import yaml  # Most runs write none, and this is slow.

    return yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=flow_style)

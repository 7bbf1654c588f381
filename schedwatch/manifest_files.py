"""Manifests as kubectl takes them. A gate must not pass a file that it read in part, so any fault is an error."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from connectors.errors import UsageError
from connectors.sources.files import READ_ERRORS, find_documents, read_texts
from pipeline.parse.fields import Json, mappings
from pipeline.parse.saved.chunks import NotReadable

_SUFFIXES = (".yaml", ".yml", ".json")
_LARGEST = 64 << 20


def read_manifests(paths: Iterable[str]) -> list[Json]:
    found = []
    for path in paths:
        folder = Path(path)
        files = (
            sorted(str(each) for each in folder.rglob("*") if each.suffix in _SUFFIXES) if folder.is_dir() else [path]
        )
        if any(Path(each).stem == "kustomization" for each in files):
            raise UsageError(f"{path} has a kustomization: give what `kustomize build` prints, with --apply -")
        if not (items := [item for file in files for item in manifests_in(_text_of(file), file)]):
            raise UsageError(f"{path} holds no manifest")
        found += items
    return found


def _text_of(path: str) -> str:
    pieces, size = [], 0
    try:
        for piece in (text for document in find_documents(path, lambda _: False) for text in read_texts(document)):
            pieces.append(piece)
            if (size := size + len(piece)) > _LARGEST:
                raise UsageError(f"{path} is larger than the limit of {_LARGEST >> 20} MiB")
    except (*READ_ERRORS, NotReadable) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    return "".join(pieces)


def manifests_in(text: str, name: str) -> Iterator[Json]:
    try:
        documents = list(yaml.load_all(text, _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        hint = ": run `helm template` on it first" if "{{" in text else ""
        raise UsageError(f"{name}{f':{mark.line + 1}' if mark else ''} is not valid YAML or JSON{hint}") from error
    for number, document in enumerate(filter(None, documents), 1):
        is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document
        for item in mappings(document["items"]) if is_list else [document]:
            if not (isinstance(item, dict) and isinstance(item.get("kind"), str)):
                raise UsageError(f"{name}: its document {number} is no Kubernetes object, since it has no kind")
            yield item


class _Loader(yaml.SafeLoader):
    """To Kubernetes a date is text, and so is a lone equals sign, which many CRDs have."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)

"""Saved input as named streams of text: files, folders, archives and standard input. Nothing is unpacked to disk."""

import io
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, NamedTuple

import webencodings

from connectors.sources.bundles import is_relevant
from pipeline.parse.payloads import otlp_file_as_json
from pipeline.parse.saved.chunks import NotReadable

LARGEST_UNPACKED = 16 << 30
# An archive's relevant members are kept in memory, so that they can be merged by time.
LARGEST_IN_MEMORY = 2 << 30
# A block stays in the processor's cache through every pass over it, and two blocks fit in one record.
_BLOCK = 120 << 10
_ARCHIVE = re.compile(r"(.+)\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz))?)", re.IGNORECASE)
READ_ERRORS = (OSError, EOFError, zlib.error, LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)


class Document(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    # Whether the user named the file, and so is told if it is of no use. Others were found in a folder or archive.
    is_named: bool


def find_documents(path: str, trusts: Callable[[str], bool]) -> Iterator[Document]:
    """`trusts` says whether a namespace's logs count. Raises one of READ_ERRORS, or NotReadable."""
    if path == "-":
        yield Document("stdin", lambda: nullcontext(sys.stdin.buffer), is_named=True)
    elif (root := Path(path)).is_dir():
        for file in sorted(file for file in root.rglob("*") if file.is_file()):
            if without_archive_suffix(file.name):
                yield from _members(file, trusts)
            elif is_relevant(file.relative_to(root).as_posix(), trusts, root.resolve().as_posix()):
                yield Document(str(file), partial(_open_file, file), is_named=False)
    elif without_archive_suffix(root.name):
        yield from _members(root, trusts)
    else:
        root.stat()
        yield Document(path, partial(_open_file, root), is_named=True)


def read_texts(document: Document) -> Iterator[str]:
    """The document's text in pieces. It may be compressed, and in UTF-8 or in UTF-16 with a byte order mark."""
    texts: Iterator[str] = webencodings.iter_decode(otlp_file_as_json(_unpacked(document)), "utf-8")[0]
    return texts


def _unpacked(document: Document) -> Iterator[bytes]:
    import xopen  # This import takes a fifth of the time of a small diagnosis, so it is made late.

    size = 0
    with document.open() as raw, xopen.xopen(raw, "rb", threads=0) as stream:
        while block := stream.read(_BLOCK):
            if (size := size + len(block)) > LARGEST_UNPACKED:
                raise NotReadable(f"unpacks to more than the limit of {LARGEST_UNPACKED >> 30} GiB")
            yield block


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def without_archive_suffix(name: str) -> str | None:
    """The name without its archive suffix, or None if it has none."""
    return archive[1] if (archive := _ARCHIVE.fullmatch(name)) else None


def _members(path: Path, trusts: Callable[[str], bool]) -> Iterator[Document]:
    kept = 0
    for name, size, read in _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path):
        if is_relevant(name, trusts):
            if (kept := kept + size) > LARGEST_IN_MEMORY:
                raise NotReadable(
                    f"has more relevant data than the limit of {LARGEST_IN_MEMORY >> 30} GiB; unpack it first"
                )
            yield Document(f"{path}/{name}", partial(io.BytesIO, read()), is_named=False)


def _zip_members(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename.replace("\\", "/"), member.file_size, partial(archive.read, member)


def _tar_members(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            if member.offset_data + member.size > LARGEST_UNPACKED:
                raise NotReadable(f"unpacks to more than the limit of {LARGEST_UNPACKED >> 30} GiB")
            if member.isfile() and (stream := archive.extractfile(member)):
                yield member.name.removeprefix("./"), member.size, stream.read

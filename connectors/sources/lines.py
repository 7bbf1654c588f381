"""Bytes that arrive in pieces, as whole lines."""


class LineSplitter:
    """A line is cut at `longest` bytes, so that one without an end cannot fill the memory."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._begun = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = (self._begun + chunk).split(b"\n")
        self._begun = rest[: self._longest]
        return [line[: self._longest] for line in lines]

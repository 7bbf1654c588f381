"""The bytes that shippers write, as JSON values."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import orjson

from pipeline.model.json_text import parse_json

LARGEST_PAYLOAD = 64 << 20
_GZIP_MARK = b"\x1f\x8b"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# The first field of OTLP's request for logs, in protobuf.
_OTLP_MARK = b"\n"
_LENGTH_BYTES = 4


class PayloadError(ValueError):
    """Says why the bytes cannot be decoded."""


def decode_payload(data: bytes) -> Any:
    """JSON, JSON Lines or OTLP's protobuf, with or without gzip. Other text comes back as it is."""
    data = (gunzip(data) if data.startswith(_GZIP_MARK) else data).removeprefix(_BYTE_ORDER_MARK)
    if data.startswith(_OTLP_MARK) and (request := _otlp_request(data)):
        return request
    try:
        return parse_json(data)
    except orjson.JSONDecodeError:
        pass
    if data.lstrip()[:1] not in (b"{", b"["):
        return data.decode(errors="replace")
    try:
        # A shipper passes on whatever bytes a log line had.
        return [parse_json(line.decode(errors="replace")) for line in data.splitlines() if line.strip()]
    except orjson.JSONDecodeError as error:
        raise PayloadError(f"not valid JSON ({error.msg})") from error


def gunzip(data: bytes) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(LARGEST_PAYLOAD + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise PayloadError(f"damaged gzip ({error})") from error
    if len(unpacked) > LARGEST_PAYLOAD:
        raise PayloadError(f"unpacks to more than the limit of {LARGEST_PAYLOAD >> 20} MiB")
    return unpacked


def otlp_file_as_json(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A file of OTLP protobuf becomes JSON Lines, and any other stays as it is.

    It is one request, or as the Collector's file exporter writes them: each after its length.
    """
    buffer = next(blocks, b"")
    if buffer[:1] == b"\0" and buffer[_LENGTH_BYTES : _LENGTH_BYTES + 1] == _OTLP_MARK:
        yield from _framed_requests(buffer, blocks)
        return
    # The tag of a second field, which every request has near its start, is a control byte that text lacks.
    if buffer.startswith(_OTLP_MARK) and b"\x12" in buffer[:4096]:
        while len(buffer) <= LARGEST_PAYLOAD and (block := next(blocks, None)):
            buffer += block
        buffer = orjson.dumps(request) if (request := _otlp_request(buffer)) else buffer
    yield from chain([buffer], blocks)


def _framed_requests(buffer: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    while buffer or (buffer := next(blocks, b"")):
        end = _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES])
        if len(buffer) < end <= LARGEST_PAYLOAD and (block := next(blocks, None)):
            buffer += block
        elif len(buffer) >= end and (request := _otlp_request(buffer[_LENGTH_BYTES:end])):
            yield orjson.dumps(request) + b"\n"
            buffer = buffer[end:]
        else:
            raise EOFError("an OTLP record is cut off or corrupt")


def _otlp_request(data: bytes) -> dict[str, Any] | None:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    try:
        request: dict[str, Any] = MessageToDict(ExportLogsServiceRequest.FromString(data))
    except DecodeError:
        return None
    return request or None

"""The records of log shippers, cloud exports and the API server, opened down to log lines and objects."""

import re
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import msgspec
import orjson

from pipeline.model.json_text import parse_json
from pipeline.model.patterns import lazy_pattern
from pipeline.model.times import epoch_time, parse_rfc3339
from pipeline.model.trust import WELL_KNOWN_NAMESPACES, is_trusted
from pipeline.parse.components import is_autoscaler_pod, is_other_unit, is_scheduler_container
from pipeline.parse.fields import Json, mapping, mappings, name_of, text_of
from pipeline.parse.objects import kind_of
from pipeline.parse.payloads import gunzip
from pipeline.parse.reporters.dispatch import read_other_programs_line

_DEEPEST = 8
_EKS_CLUSTER = lazy_pattern(r"/aws/eks/([^/]+)/cluster")
_POD_LOG_PATH = lazy_pattern(r"/pods/([^/_]+)_([^/_]+)_[^/]+/([^/]+)/(\d+)\.log")
_CONTAINER_LOG_PATH = lazy_pattern(r"/containers/([^/_]+)_([^/_]+)_([^/]+)-([0-9a-f]{8})[0-9a-f]{56}\.log")
_CLUSTER_KEYS = ("cluster", "cluster_name", "clusterName", "k8s.cluster.name")
_OF_OBJECTS = {"apiVersion", "metadata", "status", "spec", "reason"}
_OF_AGENTS = {"stream", "source_type", "@timestamp", "date"}


class Shipped(NamedTuple):
    # A log line, an object, or None for a sound record about something else.
    content: str | Json | None
    time: float | None = None
    replica: str = ""
    cluster: str | None = None
    is_partial: bool = False
    deleted: bool = False
    # The namespace of a pod that is named like a scheduler, and whose output was left out since it is not trusted.
    untrusted: str | None = None


class _Context(NamedTuple):
    cluster_field: str | None
    trusted: Collection[str]
    depth: int


def unpack(
    value: Any, cluster_field: str | None = None, trusted: Collection[str] = WELL_KNOWN_NAMESPACES
) -> Iterator[Shipped]:
    """The lines and objects in a value of a known shape. `cluster_field` wins over the shape's own cluster name."""
    return _unpack(value, _Context(cluster_field, trusted, 0))


def _unpack(value: Any, context: _Context) -> Iterator[Shipped]:
    if context.depth > _DEEPEST:
        return
    inner = _Context(context.cluster_field, context.trusted, context.depth + 1)
    if isinstance(value, list):
        for item in value:
            yield from _unpack(item, inner)
    # A shipper can merge a pod's JSON output into its record, which then has any shape that the pod likes.
    elif isinstance(value, dict) and (left_out := _left_out(_writer_of(value), context)):
        yield left_out
    elif isinstance(value, dict) and (opener := next((opener for fits, opener in _SHAPES if fits(value)), None)):
        chosen, named = _field(value, context.cluster_field), _named_cluster(value)
        for found in opener(value, inner):
            yield found._replace(cluster=chosen or found.cluster or named) if chosen or named else found


def _writer_of(record: Json) -> tuple[object, object]:
    """The namespace and the name of the pod whose output a shipper's record is, if it says."""
    if meta := mapping(record, "kubernetes"):
        return meta.get("namespace_name") or meta.get("pod_namespace"), meta.get("pod_name")
    if "container_name" in (labels := mapping(record, "resource", "labels")):
        return labels.get("namespace_name"), labels.get("pod_name")
    return _from_path(record.get("file"))[:2]


def _left_out(writer: tuple[object, object], context: _Context) -> Shipped | None:
    namespace, pod = map(name_of, writer)
    if is_trusted(namespace, context.trusted):
        return None
    is_named_so = is_scheduler_container(pod or "") or is_autoscaler_pod(pod or "")
    return Shipped(None, untrusted=namespace if is_named_so else None)


def _named_cluster(record: Json) -> str | None:
    return next(filter(None, (text_of(record[key]) for key in _CLUSTER_KEYS if key in record)), None)


def _field(record: Json, path: str | None) -> str | None:
    """The text at a dotted path, whose keys may have dots of their own."""
    if not path or path in record:
        return text_of(record[path]) or None if path else None
    nested = (key for key, value in record.items() if path.startswith(f"{key}.") and isinstance(value, dict))
    return next(filter(None, (_field(record[key], path[len(key) + 1 :]) for key in nested)), None)


def _time(*candidates: object) -> float | None:
    return next(filter(None, (parse_rfc3339(value) or epoch_time(value) for value in candidates)), None)


def _log(text: object, time: float | None, pod: object = "", container: object = "", run: object = "") -> Shipped:
    pod, container = text_of(pod), text_of(container)
    if not isinstance(text, str):
        return Shipped(None, time)
    is_other = (pod or container) and not is_scheduler_container(pod, container)
    if is_other and not (is_autoscaler_pod(pod) and read_other_programs_line(text)):
        return Shipped(None, time)
    return Shipped(text, time, f"{pod}#{run}" if pod and run else pod)


def _json_line(fields: Json) -> str:
    """A line of klog's JSON format that a shipper had parsed."""
    # orjson reads deeper nesting than it writes.
    return msgspec.json.encode({"ts": None, **fields}).decode()


def _from_path(path: object) -> tuple[str, str, str, str]:
    """The namespace, pod, container and run that a log file on a node belongs to."""
    if found := _CONTAINER_LOG_PATH.search(text_of(path)):
        return found[2], found[1], found[3], found[4]
    return (
        (found[1], found[2], found[3], found[4]) if (found := _POD_LOG_PATH.search(text_of(path))) else ("", "", "", "")
    )


def _list(record: Json, context: _Context) -> Iterator[Shipped]:
    kind = text_of(record.get("kind")).removesuffix("List")
    yield Shipped(None)
    for item in mappings(record["items"]):
        yield from _unpack({"kind": kind, **item} if kind else item, context)


def _watched(record: Json, context: _Context) -> Iterator[Shipped]:
    return (found._replace(deleted=record["type"] == "DELETED") for found in _unpack(record["object"], context))


def _node_agent(record: Json, _context: _Context) -> Iterator[Shipped]:
    """Docker's json-file, Fluent Bit and Vector."""
    meta = mapping(record, "kubernetes")
    time = _time(record.get("time"), record.get("timestamp"), record.get("@timestamp"), record.get("date"))
    text = record.get("log", record.get("message"))
    # Fluent Bit's merge_log lifts a JSON line's fields into the record. Karpenter's have a `message` of their own.
    if text is None:
        text = _json_line({key: value for key, value in record.items() if key != "kubernetes"})
    elif "log" not in record and record.keys() >= {"level", "logger"}:
        fields = {"level": None, "logger": None} | {key: value for key, value in record.items() if key != "kubernetes"}
        text = msgspec.json.encode(fields).decode()
    _, pod, container, run = _from_path(record.get("file"))
    run = text_of(meta.get("docker_id") or meta.get("container_id")).rpartition("/")[2][:8] or run
    found = _log(text, time, meta.get("pod_name", pod), meta.get("container_name", container), run)
    is_docker = record.keys() >= {"log", "stream", "time"} and not record.keys() & {"_p", "logtag", "kubernetes"}
    # Docker splits lines at 16 kB, and ends only the last piece with a newline.
    is_split = is_docker and isinstance(text, str) and len(text) >= 16_000 and not text.endswith("\n")
    # Fluent Bit's `_p` is ignored: its multiline parser has joined the pieces, and leaves the first piece's P.
    yield found._replace(is_partial=is_split or record.get("logtag") == "P", cluster=_named_cluster(meta))


def _journal(record: Json, _context: _Context) -> Iterator[Shipped]:
    """`journalctl -o json`, and Fluent Bit's systemd input."""
    text = record["MESSAGE"]
    # The journal writes text that has control characters as a list of bytes.
    if isinstance(text, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in text):
        text = bytes(text).decode(errors="replace")
    time = _time(record.get("__REALTIME_TIMESTAMP"), record.get("@timestamp"))
    unit = text_of(record.get("SYSLOG_IDENTIFIER") or record.get("_SYSTEMD_UNIT")).removesuffix(".service")
    is_wanted = not is_other_unit(unit) or (isinstance(text, str) and read_other_programs_line(text))
    found = _log(text if is_wanted else None, time)
    yield found._replace(replica=text_of(record.get("_HOSTNAME")))


def _cloudwatch(record: Json, _context: _Context) -> Iterator[Shipped]:
    cluster = _EKS_CLUSTER.match(text_of(record.get("logGroup")))
    yield Shipped(None)
    is_control = record.get("messageType") == "CONTROL_MESSAGE"
    for event in () if is_control else mappings(record.get("logEvents", record.get("events"))):
        stream = event.get("logStreamName") or record.get("logStream")
        yield _log(event.get("message"), _time(event.get("timestamp")), stream)._replace(cluster=cluster and cluster[1])


def _lambda_event(record: Json, context: _Context) -> Iterator[Shipped]:
    """CloudWatch's payload as Lambda gets it: gzip, in base64."""
    try:
        payload = parse_json(gunzip(b64decode(str(mapping(record, "awslogs").get("data")))))
    except ValueError:
        return
    yield from _unpack(payload, context)


def _cloud_logging(record: Json, context: _Context) -> Iterator[Shipped]:
    """GKE strips the klog header and moves its parts into fields."""
    labels, payload = mapping(record, "resource", "labels"), mapping(record, "jsonPayload")
    cluster = text_of(labels.get("cluster_name")) or None
    if kind_of(payload):
        yield from (found._replace(cluster=cluster) for found in _unpack(payload, context))
        return
    message, origin = payload.get("message", record.get("textPayload")), mapping(record, "sourceLocation")
    if isinstance(message, str) and origin.get("file"):
        fatal = "FATAL " if record.get("severity") == "CRITICAL" else ""
        message = f"{text_of(origin['file'])}:{origin.get('line', 0)}] {fatal}{message}"
    pod = labels.get("pod_name") or labels.get("component_name") or "events"
    container, location = labels.get("container_name"), labels.get("component_location")
    yield _log(message, _time(record.get("timestamp")), pod, container, location)._replace(cluster=cluster)


def _azure(record: Json, _context: _Context) -> Iterator[Shipped]:
    properties = record["properties"]
    if isinstance(properties, str):
        try:
            properties = parse_json(properties)
        except orjson.JSONDecodeError:
            return
    properties = mapping(properties)
    found = _log(properties.get("log"), _time(record.get("time")), properties.get("pod"), record.get("category"))
    yield found._replace(cluster=text_of(record.get("resourceId")).rpartition("/")[2].lower() or None)


def _otlp(record: Json, context: _Context) -> Iterator[Shipped]:
    yield Shipped(None)
    for resource_logs in mappings(record["resourceLogs"]):
        resource = _otlp_pairs(mapping(resource_logs, "resource").get("attributes"))
        for scope in mappings(resource_logs.get("scopeLogs")):
            for log in mappings(scope.get("logRecords")):
                attributes = resource | _otlp_pairs(log.get("attributes"))
                # A pod's own JSON can be parsed into the record's attributes, but not into its resource's.
                if left_out := _left_out(_otlp_writer(attributes | resource), context):
                    yield left_out
                    continue
                cluster = _field(attributes, context.cluster_field) or _named_cluster(attributes)
                for found in _otlp_record(log, attributes, context):
                    yield found._replace(cluster=cluster or found.cluster)


def _otlp_writer(attributes: Json) -> tuple[object, object]:
    """The receivers of events and objects name a namespace too, but no container."""
    if "k8s.container.name" in attributes and "k8s.namespace.name" in attributes:
        return attributes["k8s.namespace.name"], attributes.get("k8s.pod.name")
    return _from_path(attributes.get("log.file.path"))[:2]


def _otlp_record(log: Json, attributes: Json, context: _Context) -> Iterator[Shipped]:
    body = _otlp_value(log.get("body"))
    time = _time(log.get("timeUnixNano"), log.get("observedTimeUnixNano"))
    if "k8s.event.reason" in attributes:
        about = {"kind": attributes.get("k8s.object.kind"), "name": attributes.get("k8s.object.name")}
        event = {
            "kind": "Event",
            "involvedObject": about | {"namespace": attributes.get("k8s.namespace.name")},
            "reason": attributes["k8s.event.reason"],
            "message": body,
            "type": log.get("severityText"),
            "reportingComponent": attributes.get("k8s.event.reporting_controller"),
            "eventTime": time,
        }
        yield Shipped(event)
    elif isinstance(body, dict) and not body.keys() >= {"ts", "msg"}:
        yield from _unpack(body, context)
    else:
        _, pod, container, run = _from_path(attributes.get("log.file.path"))
        pod, container = attributes.get("k8s.pod.name", pod), attributes.get("k8s.container.name", container)
        text = _json_line(body) if isinstance(body, dict) else body
        yield _log(text, time, pod, container, attributes.get("k8s.container.restart_count", run))


def _otlp_pairs(pairs: object, depth: int = 0) -> Json:
    return {text_of(pair.get("key")): _otlp_value(pair.get("value"), depth + 1) for pair in mappings(pairs)}


def _otlp_value(value: object, depth: int = 0) -> Any:
    kind, content = next(iter(mapping(value).items()), ("", None))
    if depth > 4 * _DEEPEST:
        return None
    if kind == "kvlistValue":
        return _otlp_pairs(mapping(content).get("values"), depth)
    if kind == "arrayValue":
        return [_otlp_value(item, depth + 1) for item in mappings(mapping(content).get("values"))]
    # OTLP's JSON writes 64-bit integers as strings.
    return int(str(content)) if kind == "intValue" and re.fullmatch(r"-?[0-9]{1,18}", str(content)) else content


_Opener = Callable[[Json, _Context], Iterator[Shipped]]
_SHAPES: list[tuple[Callable[[Json], object], _Opener]] = [
    (lambda r: isinstance(r.get("items"), list) and ("kind" in r or r["items"]), _list),
    (lambda r: "object" in r and r.get("type") in ("ADDED", "MODIFIED", "DELETED"), _watched),
    (lambda r: kind_of(r) and r.keys() & _OF_OBJECTS, lambda r, _: iter([Shipped(r)])),
    (lambda r: kind_of({"status": r}), lambda r, _: iter([Shipped({"status": r})])),
    (lambda r: "resourceLogs" in r, _otlp),
    (lambda r: "logName" in r and "resource" in r, _cloud_logging),
    (lambda r: "logEvents" in r or any("ingestionTime" in e for e in mappings(r.get("events"))[:1]), _cloudwatch),
    (lambda r: r.get("events") == [] and r.keys() & {"nextToken", "searchedLogStreams"}, _cloudwatch),
    (lambda r: "MESSAGE" in r and r.keys() & {"__REALTIME_TIMESTAMP", "_HOSTNAME", "_SYSTEMD_UNIT"}, _journal),
    (lambda r: "awslogs" in r, _lambda_event),
    (lambda r: "properties" in r and "category" in r, _azure),
    (lambda r: isinstance(r.get("records"), list), lambda r, context: _unpack(r["records"], context)),
    (lambda r: "kubernetes" in r and r.keys() & {"log", "message", "msg"}, _node_agent),
    (lambda r: r.keys() & {"log", "message"} and r.keys() & _OF_AGENTS, _node_agent),
    (lambda r: "ts" in r and "msg" in r, lambda r, _: iter([Shipped(_json_line(r))])),
]

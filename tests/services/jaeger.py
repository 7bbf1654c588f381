"""Jaeger 2 with its traces in memory: OTLP in over HTTP and gRPC, and its query API out. This build has no UI."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from tests.services.cache import go_program
from tests.services.processes import LOOPBACK, Service, free_port, is_listening
from tests.services.queries import answers, get_json

# The module's version 1.75 holds Jaeger 2.12.
VERSION = "1.75.0"

_EPOCH = datetime.fromtimestamp(0, UTC)
_ELASTICSEARCH = "github.com/elastic/go-elasticsearch/v9"
_NO_TYPED_API = "package typedapi\n\ntype MethodAPI struct{}\n\nfunc NewMethodAPI(any) *MethodAPI { return nil }\n"


def install():
    return go_program("github.com/jaegertracing/jaeger/cmd/jaeger", VERSION, _leave_out_unused_packages)


def _leave_out_unused_packages(folder, go):
    """Elasticsearch's client imports its typed API, which is over 800 packages. Jaeger calls none of them."""
    original, copy = Path(go("list", "-m", "-f", "{{.Dir}}", _ELASTICSEARCH).strip()), folder / "elasticsearch"
    # Go's files and folders are read-only, and copytree() would make the copies so too.
    for pattern in ("go.mod", "*.go", "esapi/*.go", "internal/version/*.go"):
        for file in original.glob(pattern):
            (target := copy / file.relative_to(original)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    (copy / "typedapi").mkdir()
    (copy / "typedapi" / "api.go").write_text(_NO_TYPED_API)
    go("mod", "edit", f"-replace={_ELASTICSEARCH}=./elasticsearch")


@dataclass
class Span:
    id: str
    parent: str | None
    name: str
    start: datetime
    end: datetime
    attributes: dict
    resource: dict
    # Each event's attributes, with its name as "event" and its time as "time".
    events: list[dict]
    # The (trace id, span id) of each link.
    links: list[tuple[str, str]]


class Jaeger(Service):
    def __init__(self, folder):
        super().__init__(folder)
        self._program = install()
        self._ports = [free_port() for _ in range(4)]
        query, query_grpc, otlp_http, otlp_grpc = (f"{LOOPBACK}:{port}" for port in self._ports)
        self.url, self.otlp_http, self.otlp_grpc = (f"http://{address}" for address in (query, otlp_http, otlp_grpc))
        config = {
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
            "extensions": {
                "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 100_000}}}},
                "jaeger_query": {
                    "storage": {"traces": "memory"},
                    "http": {"endpoint": query},
                    "grpc": {"endpoint": query_grpc},
                },
            },
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": otlp_http}, "grpc": {"endpoint": otlp_grpc}}}},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
        }
        (self.folder / "jaeger.yml").write_text(yaml.safe_dump(config))

    def command(self):
        # The query service would otherwise export traces of itself to the default OTLP port.
        return ["env", "OTEL_TRACES_SAMPLER=always_off", self._program, "--config", self.folder / "jaeger.yml"]

    def is_ready(self):
        return all(map(is_listening, self._ports)) and answers(f"{self.url}/api/services")

    def spans(self, trace_id):
        return spans_of(self.url, trace_id)


def spans_of(url, trace_id):
    """A trace's spans, oldest first; none if Jaeger does not know it."""
    answer = get_json(f"{url}/api/traces/{trace_id}")
    spans = [_span(span, trace["processes"]) for trace in (answer or {}).get("data", []) for span in trace["spans"]]
    return sorted(spans, key=lambda span: (span.start, span.name))


def as_tree(spans):
    """One line for each span, indented beneath its parent."""

    def lines(span, depth):
        seconds = (span.end - span.start).total_seconds()
        yield f"{span.start:%H:%M:%S} {'  ' * depth}{span.name}" + (f" ({seconds:.0f} s)" if seconds else "")
        for child in spans:
            if child.parent == span.id:
                yield from lines(child, depth + 1)

    known = {span.id for span in spans}
    return [line for span in spans if span.parent not in known for line in lines(span, 0)]


def _span(span, processes):
    process = processes[span["processID"]]
    references = [(ref["refType"], ref["traceID"].zfill(32), ref["spanID"]) for ref in span["references"]]
    return Span(
        id=span["spanID"],
        parent=next((span_id for kind, _, span_id in references if kind == "CHILD_OF"), None),
        name=span["operationName"],
        start=_time(span["startTime"]),
        end=_time(span["startTime"] + span["duration"]),
        attributes=_pairs(span["tags"]),
        resource=_pairs(process["tags"]) | {"service.name": process["serviceName"]},
        events=[_pairs(event["fields"]) | {"time": _time(event["timestamp"])} for event in span["logs"]],
        links=[(trace_id, span_id) for kind, trace_id, span_id in references if kind != "CHILD_OF"],
    )


def _pairs(tags):
    return {tag["key"]: tag["value"] for tag in tags}


def _time(microseconds):
    return _EPOCH + timedelta(microseconds=microseconds)

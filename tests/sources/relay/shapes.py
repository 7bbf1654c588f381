"""A log line or an event as each shipper wraps it, written from their documentation."""

import gzip
import json
from base64 import b64encode
from datetime import UTC, datetime
from typing import NamedTuple

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

CLUSTER = "prod-a"


class Logged(NamedTuple):
    time: float
    text: str
    container: str = "kube-scheduler"
    run: int = 0

    @property
    def pod(self):
        return f"{self.container}-cp1"

    @property
    def stamp(self):
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z"

    @property
    def path(self):
        return f"/var/log/pods/kube-system_{self.pod}_0a1b/{self.container}/{self.run}.log"


def fluent_bit(line):
    meta = {"pod_name": line.pod, "container_name": line.container, "docker_id": str(line.run + 1) * 64}
    fields = {"@timestamp": line.time, "time": line.stamp, "stream": "stderr", "_p": "F", "log": line.text}
    return fields | {"kubernetes": meta, "cluster": CLUSTER}


def vector(line):
    meta = {"pod_name": line.pod, "container_name": line.container, "container_id": f"containerd://{line.run + 1}"}
    fields = {"timestamp": line.stamp, "message": line.text, "source_type": "kubernetes_logs", "file": line.path}
    return fields | {"kubernetes": meta, "cluster": CLUSTER}


def vector_file(line):
    message = f"{line.stamp} stderr F {line.text}"
    return {"timestamp": line.stamp, "message": message, "source_type": "file", "file": line.path, "cluster": CLUSTER}


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_any_value, value))}}
    return {} if value is None else {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def _pairs(values):
    return [{"key": key, "value": _any_value(value)} for key, value in values.items()]


def otlp(body, time, resource, attributes=None):
    record = {
        "timeUnixNano": f"{round(time * 1e6)}000",
        "body": _any_value(body),
        "attributes": _pairs(attributes or {}),
    }
    scoped = {"resource": {"attributes": _pairs({"k8s.cluster.name": CLUSTER} | resource)}}
    return {"resourceLogs": [scoped | {"scopeLogs": [{"logRecords": [record]}]}]}


def otlp_json(line):
    names = {"k8s.pod.name": line.pod, "k8s.container.name": line.container}
    return otlp(line.text, line.time, names | {"k8s.container.restart_count": str(line.run)})


def otlp_proto(line):
    return ParseDict(otlp_json(line), ExportLogsServiceRequest()).SerializeToString()


def eks(line):
    events = [{"id": "1", "timestamp": int(line.time * 1000), "message": line.text}]
    where = {"logGroup": f"/aws/eks/{CLUSTER}/cluster", "logStream": f"{line.container}-0a1b{line.run}"}
    return gzip.compress(json.dumps({"messageType": "DATA_MESSAGE", **where, "logEvents": events}).encode())


def eks_lambda(line):
    return {"awslogs": {"data": b64encode(eks(line)).decode()}}


def gke(line):
    header, _, message = line.text.partition("] ")
    file, _, number = header.split()[-1].partition(":")
    component = line.container.removeprefix("kube-")
    return {
        "logName": f"projects/acme/logs/container.googleapis.com%2F{component}",
        "timestamp": line.stamp,
        "severity": {"I": "INFO", "W": "WARNING", "E": "ERROR", "F": "CRITICAL"}[header[0]],
        "resource": {"labels": {"cluster_name": CLUSTER, "component_name": component}},
        "sourceLocation": {"file": file, "line": number},
        "jsonPayload": {"message": message, "pid": "11"},
    }


def aks(line):
    record = {
        "time": line._replace(time=int(line.time) + 40).stamp,
        "category": line.container,
        "resourceId": f"/SUBSCRIPTIONS/0/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/{CLUSTER.upper()}",
        "properties": {"log": f"{line.text}\n", "stream": "stderr", "pod": f"{line.pod}{line.run}"},
    }
    return {"records": [record]}


def fluent_bit_event(event, time):
    return {"@timestamp": time, "cluster": CLUSTER} | event


def event_exporter(event, time):
    return {key: value for key, value in event.items() if key not in ("kind", "apiVersion")} | {"clusterName": CLUSTER}


def k8sobjects(event, time):
    return otlp({"type": "ADDED", "object": event}, time, {}, {"k8s.resource.name": "events"})


def k8s_events(event, time):
    about = event["involvedObject"]
    attributes = {"k8s.event.reason": event["reason"], "k8s.namespace.name": about["namespace"]}
    return otlp(
        event["message"], time, {"k8s.object.kind": about["kind"], "k8s.object.name": about["name"]}, attributes
    )


def gke_event(event, time):
    return {
        "logName": "projects/acme/logs/events",
        "resource": {"labels": {"cluster_name": CLUSTER}},
        "jsonPayload": event,
    }


LOG_SHAPES = [fluent_bit, vector, vector_file, otlp_json, otlp_proto, eks, eks_lambda, gke, aks]
EVENT_SHAPES = [fluent_bit_event, event_exporter, k8sobjects, k8s_events, gke_event]


def as_bytes(record):
    return record if isinstance(record, bytes) else json.dumps(record).encode()

"""The `topics` and `worker` sections of the settings. docs/stream.md describes each key."""

from typing import Annotated

from msgspec import Meta, Struct

TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Count = Annotated[int, Meta(ge=1, le=32767)]
Duration = Annotated[float, Meta(gt=0, le=1_000_000)]


class TopicSettings(Struct, frozen=True, forbid_unknown_fields=True):
    telemetry: TopicName = "schedwatch.telemetry"
    diagnoses: TopicName = "schedwatch.diagnoses"
    snapshots: TopicName = "schedwatch.snapshots"
    # Unset, an existing topic is taken as it is, and a new one gets a default.
    partitions: Count | None = None
    replication: Count | None = None
    telemetry_retention_hours: Duration = 168.0
    diagnoses_retention_hours: Duration = 72.0

    def __post_init__(self) -> None:
        if len({self.telemetry, self.diagnoses, self.snapshots}) < 3:
            raise ValueError("the three topics need different names")


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # The engine counts no more than 10 s of silence for one tick.
    tick_seconds: Annotated[float, Meta(gt=0, le=10)] = 5.0
    snapshot_seconds: Duration = 10.0
    repeat_seconds: Duration = 300.0
    # The lower limit is the broker's default group.min.session.timeout.ms; the upper one is Faust's request timeout.
    session_timeout_seconds: Annotated[float, Meta(ge=6, le=90)] = 15.0
    # Each as PARTITION:OFFSET. The way past a record that stops the worker.
    skip_records: tuple[Annotated[str, Meta(pattern=r"^\d+:\d+$")], ...] = ()


class KafkaSecurity(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Brokers(Struct, frozen=True):
    """Where the cluster is, and how to be let in."""

    addresses: list[str]
    security: KafkaSecurity = KafkaSecurity()

    def __str__(self) -> str:
        return ", ".join(self.addresses)

"""The `shippers` section of the settings. docs/shippers.md describes each key."""

from typing import Annotated

from msgspec import Meta, Struct

from connectors.kafka.settings import Duration, KafkaSecurity, TopicName


class ShipperSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    topics: list[TopicName] = []
    # The brokers of those topics, if they are not schedwatch's own brokers.
    kafka: list[str] = []
    kafka_security: KafkaSecurity = KafkaSecurity()
    group: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "schedwatch.relay"
    cluster_field: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    delay_seconds: Annotated[float, Meta(ge=0, le=1800)] = 10.0
    silence_seconds: Duration | None = None

    def __post_init__(self) -> None:
        if self.kafka_security != KafkaSecurity() and not self.kafka:
            raise ValueError("kafka_security is for the brokers in shippers.kafka, and none is given")

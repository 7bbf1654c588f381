"""The settings `live`, described in docs/live.md, and `shippers`, in docs/shippers.md."""

from typing import Annotated

from msgspec import Meta, Struct

from connectors.kafka.settings import Duration, KafkaSecurity, TopicName

# NAMESPACE:LABEL-SELECTOR
PodSelector = Annotated[str, Meta(pattern=r"^[a-z0-9-]+:.+$")]


class LiveSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    api: bool = True
    name: str | None = None
    in_cluster: bool | None = None
    # The cluster's name for each context that is not called after its cluster.
    context_names: dict[str, str] = {}
    scheduler_pods: tuple[PodSelector, ...] = (
        "kube-system:component=kube-scheduler",
        "openshift-kube-scheduler:app=openshift-kube-scheduler",
    )
    descheduler_pods: tuple[PodSelector, ...] = (
        "kube-system:app.kubernetes.io/name=descheduler",
        "openshift-kube-descheduler-operator:app=descheduler",
    )
    log_files: list[str] = []
    scheduler_config: str | None = None
    explain: bool = True
    # The least time between two looks at what the cluster could lose. With 0 there are none.
    margin_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 900.0
    access_reviews: bool = True
    state_dir: str | None = None
    # The longest time between two records of `collect` while it has nothing to tell.
    idle_seconds: Annotated[float, Meta(ge=0, le=15)] = 5.0
    stall_seconds: Annotated[int, Meta(ge=1, le=600)] = 20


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

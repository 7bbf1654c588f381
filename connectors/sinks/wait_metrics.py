"""The metrics of waiting pods, for Prometheus. The names are public: docs/waits.md lists them."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Exemplar

from connectors.sinks.alerts import with_passed_labels
from pipeline.model.wait_figures import BOUNDS, WaitHistogram, cumulative, split_owner
from pipeline.waits.samples import Series, WaitSamples

_EDGES = (*(f"{bound}.0" for bound in BOUNDS), "+Inf")
# Prometheus gives every series the last two.
_RESERVED = dict.fromkeys(("cluster", "namespace", "cause", "le", "longer_than", "job", "instance"))


class WaitMetric(NamedTuple):
    # The field of WaitSamples that has it, or else a list of its margin and the field of each entry.
    field: str
    name: str
    type: str
    description: str


METRICS = (
    WaitMetric("placed", "schedwatch_pod_wait_seconds", "histogram", "The time from a pod's creation to its binding"),
    WaitMetric("deleted", "schedwatch_deleted_pod_wait_seconds", "histogram", "The same for pods deleted with no node"),
    WaitMetric("waiting_seconds", "schedwatch_pod_waiting_seconds", "counter", "The time that all pods have waited"),
    WaitMetric("waiting", "schedwatch_waiting_pods", "gauge", "Pods that wait now"),
    WaitMetric("longest", "schedwatch_longest_wait_seconds", "gauge", "How long the oldest of them has waited"),
    WaitMetric(
        "overdue", "schedwatch_overdue_pods", "gauge", "Those of them that have waited longer than so many seconds"
    ),
    WaitMetric("trials.pods", "schedwatch_margin_waiting_pods", "gauge", "Pods that would wait after this loss"),
    WaitMetric("trials.fits", "schedwatch_margin_fits", "gauge", "1 if none would, 0 if some would"),
    WaitMetric("pools.requested", "schedwatch_pool_requested_ratio", "gauge", "Of its CPU or memory, the higher"),
    WaitMetric("pools.of_limit", "schedwatch_pool_limit_ratio", "gauge", "Its size over its autoscaler's limit"),
)


def values_of(metric: WaitMetric, samples: WaitSamples) -> Iterator[tuple[dict[str, str], float | WaitHistogram]]:
    """Each with its labels, but for the cluster."""
    listed, _, figure = metric.field.rpartition(".")
    if listed:
        for each in getattr(samples.margin, listed, ()):
            if (found := getattr(each, figure)) is not None:
                yield (
                    {"pool": each.name} if listed == "pools" else {"loss": each.scope, "name": each.name},
                    float(found),
                )
        return
    values: Mapping[Series | tuple[Series, int], float | WaitHistogram] = getattr(samples, metric.field)
    for key, value in values.items():
        if isinstance(key, Series):
            yield _labels(key), value
        else:
            yield _labels(key[0]) | {"longer_than": str(key[1])}, value


@lru_cache(maxsize=16_384)
def _labels(series: Series) -> dict[str, str]:
    namespace, passed = split_owner(series.owner)
    return with_passed_labels(_RESERVED | {"namespace": namespace, "cause": series.cause}, passed)


class WaitCollector(Collector):
    def __init__(self, samples: Callable[[], list[WaitSamples]]) -> None:
        self._samples = samples

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        clusters = self._samples()
        for metric in METRICS:
            family = Metric(metric.name, metric.description, metric.type)
            for samples in clusters:
                for labels, value in values_of(metric, samples):
                    labels = {"cluster": samples.cluster} | labels
                    if isinstance(value, WaitHistogram):
                        _add_histogram(family, labels, value)
                    else:
                        family.add_sample(metric.name + "_total" * (metric.type == "counter"), labels, value)
            yield family


def _add_histogram(family: Metric, labels: dict[str, str], histogram: WaitHistogram) -> None:
    counts, slow = cumulative(histogram.counts), histogram.sample
    for edge, count in zip(_EDGES, counts, strict=True):
        exemplar = None
        if slow and slow.seconds <= float(edge):
            exemplar, slow = Exemplar({"trace_id": slow.trace_id}, slow.seconds, slow.time), None
        family.add_sample(f"{family.name}_bucket", labels | {"le": edge}, count, exemplar=exemplar)
    family.add_sample(f"{family.name}_count", labels, counts[-1])
    family.add_sample(f"{family.name}_sum", labels, histogram.seconds)

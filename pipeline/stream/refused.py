"""Counts and logs refused records, for every reader of a topic."""

import logging
from collections import Counter

from pipeline import metrics
from pipeline.stream.signing import RefusedRecord

logger = logging.getLogger(__name__)

_counts: Counter[str] = Counter()


def report_refused(topic: str, record: RefusedRecord) -> None:
    metrics.REFUSED_RECORDS.labels(topic).inc()
    _counts[topic] += 1
    if is_worth_logging(_counts[topic]):
        logger.error("%s: refused records of %r (%d so far): %s", topic, record.cluster, _counts[topic], record.why)


def is_worth_logging(count: int) -> bool:
    """A foreign producer on the topic must not flood the log."""
    return count <= 10 or count % 1000 == 0

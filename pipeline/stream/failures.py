"""Counts and logs the clusters that the engine has set aside. The engine itself may do neither."""

import logging

from pipeline import metrics
from pipeline.engine.clusters import SetAside

logger = logging.getLogger(__name__)


def report_set_aside(pending: list[SetAside]) -> None:
    """Reports each cluster, and empties the list."""
    for cluster, error in pending:
        metrics.SET_ASIDE.labels("cluster").inc()
        logger.error("dropped the state of the cluster %.200s, which starts afresh", cluster, exc_info=error)
    pending.clear()

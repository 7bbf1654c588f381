"""Everything that is read from one API server."""

import asyncio
from urllib.parse import urlsplit

from connectors.sources.kubernetes.explanations import Explanations
from connectors.sources.kubernetes.lookups import Lookups
from connectors.sources.kubernetes.margins import Margins
from connectors.sources.kubernetes.missed_pods import MissedPods
from connectors.sources.kubernetes.outages import OutageReports
from connectors.sources.kubernetes.pools import PoolReports
from connectors.sources.kubernetes.probe import Probe
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resource import Runnable
from connectors.sources.kubernetes.resources import RESOURCES, leases, nodes, pods
from connectors.sources.kubernetes.resources.subjectaccessreviews import AccessReviews
from connectors.sources.kubernetes.resumption import FirstReports
from connectors.sources.kubernetes.scheduler_pods import SchedulerPods
from pipeline.model.records import Part


class ApiSources:
    def __init__(self, cluster: ClusterAccess) -> None:
        settings = cluster.settings
        self._client, self._feeds = cluster.client, cluster.feeds
        self._reads_log_files = bool(settings.log_files)
        self.probe = Probe(cluster)
        # Heartbeats and outage reports ask these three readers what they know, so they are made by name.
        self.pods = pods.PendingPods(cluster, pods.RESOURCE)
        self.leases = leases.Leases(cluster, leases.RESOURCE)
        all_nodes = nodes.Nodes(cluster, nodes.RESOURCE)
        made = (pods.PendingPods, leases.Leases, nodes.Nodes)
        uses = [(use.reader, resource) for resource in RESOURCES for use in resource.uses if use.reader]
        others = [reader(cluster, resource) for reader, resource in uses if reader not in made]
        self._scheduler_pods = [SchedulerPods(cluster, selector, "scheduler") for selector in settings.scheduler_pods]
        deschedulers = [SchedulerPods(cluster, selector, "descheduler") for selector in settings.descheduler_pods]
        explanations = Explanations(cluster, all_nodes.tracker.history) if settings.explain else None
        # An inquiry finds out more about the parts that the readers have sent.
        self.inquiries: list[Explanations | PoolReports | OutageReports | AccessReviews | Lookups] = [
            OutageReports(cluster, all_nodes, explanations),
            Lookups(cluster),
            *([AccessReviews(cluster)] if settings.access_reviews else []),
        ]
        if explanations:
            self.inquiries[:0] = (explanations, PoolReports(cluster, all_nodes, explanations))
        self.first_reports = FirstReports(cluster, self.pods.feed)
        self._missed_pods = MissedPods(cluster, self.pods.feed)
        readers = [self.pods, self.leases, all_nodes, *others, *self._scheduler_pods, *deschedulers]
        self._sources: list[Runnable] = [
            self.probe,
            self._missed_pods,
            *([Margins(cluster, explanations)] if explanations else []),
            *readers,
            *self.inquiries,
            *cluster.informers.values(),
        ]

    @property
    def address(self) -> str | None:
        """The API server's host and port, as a scheduler's log names them."""
        return urlsplit(self._client.server).netloc.rpartition("@")[2] if self._client.server else None

    @property
    def scheduler_logs(self) -> list[str] | None:
        """The names of the scheduler's logs, or None if it may also run somewhere that is not followed."""
        known = [each.log_sources for each in self._scheduler_pods if each.log_sources is not None]
        if not known or self._reads_log_files or not all(each.feed.is_current for each in self._scheduler_pods):
            return None
        return sorted(source for by_pod in known for sources in by_pod.values() for source in sources)

    def see(self, parts: list[Part]) -> None:
        """Shows the inquiries what is about to be sent. It may add to that."""
        for inquiry in self.inquiries:
            inquiry.see(parts)
        self._missed_pods.see(parts)
        if not self.first_reports.are_whole:
            is_read = not any(feed.is_catching_up for feed in self._feeds.open)
            self.first_reports.amend(parts, is_settled=is_read and all(each.is_settled for each in self.inquiries))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for source in self._sources:
                tasks.create_task(source.run())

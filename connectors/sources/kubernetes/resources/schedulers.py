"""The configuration that OpenShift's scheduler is meant to run with."""

import asyncio
from contextlib import suppress

from connectors.sources.kubernetes.errors import NotFoundError
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resource import Resource, Use
from connectors.sources.live.intended import intended_configs
from pipeline.model.records import Part
from pipeline.model.times import HOUR, MINUTE
from pipeline.parse.fields import mapping, text_of
from pipeline.parse.statuses import selected_policy
from pipeline.parse.yaml_text import UnreadableYaml


class OpenShiftConfig:
    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        self._client = cluster.client
        self._resource = resource
        self._is_given = bool(cluster.settings.scheduler_config)
        self._feed = cluster.feeds.add("OpenShift's scheduler configuration", None)

    async def run(self) -> None:
        if self._is_given:
            self._feed.caught_up()
        else:
            await self._feed.keep_trying(self._follow)

    async def _follow(self) -> None:
        sent: list[Part] = []
        while True:
            try:
                path = await self._resource.served_path(self._client)
            except NotFoundError:
                pause = HOUR
            else:
                pause, configs = MINUTE, await self._read(f"{path}/{self._resource.name}")
                if configs != sent:
                    await self._feed.put(sent := configs)
            self._feed.caught_up()
            await asyncio.sleep(pause)

    async def _read(self, path: str) -> list[Part]:
        """The Policy that the Scheduler object names, or else what the operator has made of its profile."""
        with suppress(NotFoundError, UnreadableYaml):
            scheduler = await self._client.get(path)
            policy = text_of(mapping(scheduler, "spec", "policy").get("name"))
            namespace, name = ("openshift-config", policy) if policy else ("openshift-kube-scheduler", "config")
            config_map = await self._client.get(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
            texts = [text for text in mapping(config_map, "data").values() if isinstance(text, str)]
            configs = [config for text in texts for config in intended_configs(text, f"ConfigMap {namespace}/{name}")]
            return [*configs, *([selected_policy(policy, "schedulers", None)] if policy else [])]
        return []


_USE = Use("the intended configuration", OpenShiftConfig, ("get",))
RESOURCE = Resource("Scheduler", "/apis/config.openshift.io/*/schedulers", (_USE,), name="cluster")

"""Settings: a flag wins over a SCHEDWATCH_* variable, which wins over the --config file, which wins over the default.

A section's key `topics.partitions` is the variable SCHEDWATCH_TOPICS_PARTITIONS.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, inspect

from connectors.errors import UsageError
from connectors.kafka.settings import Brokers, KafkaSecurity, SigningSettings, TopicSettings, WorkerSettings
from connectors.sinks.settings import SinkSettings
from connectors.sources.settings import LiveSettings, ShipperSettings
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.site_rules import SiteRule, check_rules
from pipeline.model.trust import is_trusted
from pipeline.parse.klog import zone_named
from schedwatch.web.settings import WebSettings

_PREFIX = "SCHEDWATCH_"
# An empty value of these is most often a secret that was not filled in, and must not leave the page open.
_NEVER_EMPTY = [("web", "token"), ("web", "token_file")]


class Settings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    cluster: str | None = None
    labels: dict[str, str] = {}
    year: int | None = None
    tz: str = "UTC"
    pass_labels: list[str] = []
    thresholds: Policy = Policy()
    # Thresholds that differ from the fleet's, by cluster.
    clusters: dict[str, dict[str, Any]] = {}
    rules: tuple[SiteRule, ...] = ()
    expected_clusters: list[str] = []
    retired_clusters: list[str] = []
    kubeconfig: str | None = None
    contexts: list[str] = []
    live: LiveSettings = LiveSettings()
    shippers: ShipperSettings = ShipperSettings()
    kafka: list[str] = []
    kafka_security: KafkaSecurity = KafkaSecurity()
    signing: SigningSettings = SigningSettings()
    topics: TopicSettings = TopicSettings()
    worker: WorkerSettings = WorkerSettings()
    alertmanager: list[str] = []
    otlp: str | None = None
    webhook: list[str] = []
    sinks: SinkSettings = SinkSettings()
    listen: str | None = None
    web: WebSettings = WebSettings()

    def __post_init__(self) -> None:
        if self.thresholds.rules:
            raise ValueError("`rules` belongs at the top of the file, not under `thresholds`")
        check_rules(self.rules)
        zone_named(self.tz)

    @property
    def brokers(self) -> Brokers:
        return Brokers(self.kafka, self.kafka_security, self.topics.compression, self.signing)

    @property
    def trusted_namespaces(self) -> tuple[str, ...]:
        """Whoever names a namespace as a scheduler's trusts it."""
        own = self.policy.of(self.cluster or "").trusted_namespaces
        selectors = (*self.live.scheduler_pods, *self.live.descheduler_pods)
        named = dict.fromkeys(selector.partition(":")[0] for selector in selectors)
        return (*own, *(namespace for namespace in named if not is_trusted(namespace, own)))

    @property
    def policy(self) -> FleetPolicy:
        default = msgspec.structs.replace(self.thresholds, rules=self.rules)
        fleet = msgspec.structs.asdict(default)
        clusters = {}
        for name, own in self.clusters.items():
            try:
                clusters[name] = msgspec.convert(fleet | own, Policy, strict=False)
            except msgspec.ValidationError as error:
                raise UsageError(f"invalid setting of the cluster {name}: {_plainly(error)}") from error
        return FleetPolicy(default, clusters, frozenset(self.retired_clusters))


def load_settings(config: Path | None, **flags: object) -> Settings:
    """Flags are named by their setting, with `__` between section and key. One that is None or empty was not given."""
    config = config or (Path(path) if (path := os.environ.get(_PREFIX + "CONFIG")) else None)
    values = _read_file(config) if config else {}
    given = [(tuple(name.split("__")), value) for name, value in flags.items() if value not in (None, [], {})]
    for (*sections, key), value in [*_from_variables(inspect.type_info(Settings), os.environ), *given]:
        section = values
        for name in sections:
            if not isinstance(section.get(name) or {}, dict):
                raise UsageError(f"invalid setting: `{name}` must be a mapping")
            section[name] = section.get(name) or {}
            section = section[name]
        section[key] = value
    for name, key in _NEVER_EMPTY:
        if isinstance(held := values.get(name), dict) and key in held and not str(held[key] or "").strip():
            raise UsageError(f"invalid setting: `{name}.{key}` is empty: give it a value, or leave it out")
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"invalid setting: {_plainly(error)}") from error


def _plainly(error: msgspec.ValidationError) -> str:
    return str(error).replace("`$.", "`")


def parse_pairs(pairs: list[str] | None) -> dict[str, str]:
    """KEY=VALUE items as a mapping."""
    for pair in pairs or []:
        if "=" not in pair:
            raise UsageError(f"expected KEY=VALUE, got {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs or [])


def _read_file(path: Path) -> dict[str, Any]:
    import yaml

    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UsageError(f"{path}: expected a mapping of settings")
    return values


def _from_variables(
    kind: inspect.Type, environment: Mapping[str, str], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from _from_variables(field.type, environment, (*path, field.encode_name))
    elif (text := environment.get(_PREFIX + "_".join(path).upper())) is not None and (text or path in _NEVER_EMPTY):
        items = [item.strip() for item in text.split(",")]
        if isinstance(kind, inspect.DictType):
            yield path, parse_pairs(items)
        else:
            yield path, items if isinstance(kind, inspect.CollectionType) else text

"""The configuration that a scheduler is meant to run with."""

from pipeline.model.records import IntendedConfig
from pipeline.parse.objects import mapping, mappings, read_object
from pipeline.parse.yaml_text import load_yaml


def intended_configs(text: str, source: str) -> list[IntendedConfig]:
    """Raises UnreadableYaml."""
    parts = (part for document in load_yaml(text) for part in read_object(mapping(document), source))
    configs = [part for part in parts if isinstance(part, IntendedConfig)]
    for config in configs:
        for extender in mappings(config.document.get("extenders")):
            # It can hold a private key.
            extender.pop("tlsConfig", None)
    return configs

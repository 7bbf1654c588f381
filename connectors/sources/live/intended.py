"""The configuration that a scheduler is meant to run with."""

from pipeline.model.records import IntendedConfig
from pipeline.model.secrets import masked
from pipeline.parse.fields import mapping
from pipeline.parse.objects import read_object
from pipeline.parse.yaml_text import load_yaml


def intended_configs(text: str, source: str) -> list[IntendedConfig]:
    """Raises UnreadableYaml."""
    parts = (part for document in load_yaml(text) for part in read_object(mapping(document), source))
    # The engine masks the text that it parses, but quotes a configuration as it is.
    return [masked(part) for part in parts if isinstance(part, IntendedConfig)]

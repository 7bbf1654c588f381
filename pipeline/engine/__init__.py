"""The one deterministic engine: records in, diagnoses out. Time arrives in the records; no clock is read."""

from pipeline.engine.clusters import Engine, EngineState
from pipeline.engine.local import LocalEngine

__all__ = ["Engine", "EngineState", "LocalEngine"]

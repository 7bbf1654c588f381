"""The one deterministic engine: records in, diagnoses out. Time arrives in the records; no clock is read."""

from pipeline.engine.clusters import Engine
from pipeline.engine.local import LocalEngine
from pipeline.stored.format import EngineState

__all__ = ["Engine", "EngineState", "LocalEngine"]

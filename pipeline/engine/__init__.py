"""The one deterministic engine: records in, diagnoses out. Time arrives in the records; no clock is read."""

from pipeline.engine.fleet import Engine, EngineState

__all__ = ["Engine", "EngineState"]

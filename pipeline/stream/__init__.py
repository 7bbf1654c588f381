"""The Faust app that hosts the engine."""

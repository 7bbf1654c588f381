from tests.simulation.fixtures import cluster, fleet

__all__ = ["cluster", "fleet"]

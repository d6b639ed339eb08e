"""Reachability over lists of edges."""

import numpy as np


def distances_from(origins: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each node's number of edges from the nearest marked origin; infinite if none."""
    from scipy.sparse import csgraph, csr_array  # Slow to import, and few programs need it.

    graph = csr_array((np.ones(len(source)), (source, target)), shape=(len(origins),) * 2)
    return csgraph.dijkstra(graph, indices=np.flatnonzero(origins), unweighted=True, min_only=True)

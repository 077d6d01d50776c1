"""Drainage with fastscapelib. It only routes and adds up areas, where ours measures rivers too."""

from collections.abc import Callable

import fastscapelib as fs
import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines.fastscape import RESOLVERS


def router(tiles: NDArray[np.float32], spacing: float, resolver: str) -> Callable[[], object]:
    """The grid, the graph and the heights in float64 are all made before the clock starts."""
    grid = fs.RasterGrid(list(tiles.shape[1:]), [spacing] * 2, fs.NodeStatus.FIXED_VALUE)
    graph, surfaces = fs.FlowGraph(grid, RESOLVERS[resolver]()), tiles.astype(np.float64)

    # The graph does not keep its grid alive, and crashes without it.
    def route(grid: object = grid) -> object:
        return [(graph.update_routes(z), graph.accumulate(1.0)) for z in surfaces]

    return route

"""Erosion with fastscapelib, which the tests also take as their oracle."""

from collections.abc import Callable

import fastscapelib as fs
import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.generators.erosion.stream_power import Rates

Surface = NDArray[np.float64]

RESOLVERS = {
    "priority flood": lambda: [fs.PFloodSinkResolver(), fs.SingleFlowRouter()],
    "spanning tree": lambda: [fs.SingleFlowRouter(), fs.MSTSinkResolver()],
}


def stepper(
    shape: tuple[int, int], spacing: tuple[float, float], rates: Rates, resolver: str
) -> Callable[[Surface], Surface]:
    """One time step with fixed edges. It has no talus slope, so it does a little less than ours."""
    grid = fs.RasterGrid(list(shape), list(spacing), fs.NodeStatus.FIXED_VALUE)
    graph = fs.FlowGraph(grid, RESOLVERS[resolver]())
    rivers = fs.SPLEroder(graph, rates.incision, rates.concavity, 1, 1e-5)
    slopes = fs.DiffusionADIEroder(grid, rates.diffusion) if rates.diffusion else None
    uplift = np.pad(np.full(np.subtract(shape, 2), rates.uplift), 1)

    # The graph does not keep its grid alive, and crashes without it.
    def step(z: Surface, grid: object = grid) -> Surface:
        z = z + uplift
        graph.update_routes(z)
        z = z - rivers.erode(z, graph.accumulate(1.0), 1.0)
        return z - slopes.erode(z, 1.0) if slopes else z

    return step

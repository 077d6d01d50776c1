"""Midpoint displacement on a square, the scheme that diamond-square replaced."""

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.generators.lattice import refine
from terrain_pipeline.generators.seams import refine_apart
from terrain_pipeline.generators.squares import Squares


class Midpoint(Squares):
    """An edge's midpoint comes from its two ends, and a centre from four corners, plus offsets.

    A tile is the north-west window of the next grid of 2^n + 1 points a side. The offsets' range
    r starts at `relief` on that whole grid, and is multiplied by 2^-H at each level.
    """

    name = "midpoint"
    version = 1

    shared_edges: bool = True
    """If false, each square displaces its edges on its own, and a shared cell keeps the value of
    the square to its south-east. That leaves the classic seams along the coarse grid."""

    def check(self, geometry: Geometry) -> None:
        if self.boundary == "wrap" and not self.shared_edges:
            raise ValueError("boundary=wrap needs shared_edges, without which every edge is a seam")
        super().check(geometry)

    def _subdivide(self, out: Heights, batch: Batch, origin: tuple[int, ...], passes: int) -> None:
        offsets = self._offsets(batch, passes, out.shape[2])
        if self.shared_edges or not passes:
            wrap = self.boundary == "wrap"
            refine(out, origin, offsets.corners, offsets, diamonds=False, wrap=wrap)
        else:
            refine_apart(out, origin, offsets)

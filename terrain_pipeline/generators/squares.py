"""The options of the schemes that subdivide one square from its four corners."""

from typing import Annotated, Literal

import numpy as np

from terrain_pipeline.generators.base import Batch
from terrain_pipeline.generators.control_points import Corners
from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.generators.subdivision import (
    Noise,
    Offsets,
    Subdivision,
    grid_width,
    plan_offsets,
)
from terrain_pipeline.generators.surface import Surface
from terrain_pipeline.validation import AnyCase


class Squares(Surface, Subdivision):
    """A tile is the north-west window of the next grid of 2^n + 1 points a side."""

    local = True

    corners: Corners | None = None
    """Heights in metres of the NW, NE, SW and SE corners. By default they are drawn in +-r."""
    boundary: Annotated[Literal["clamp", "wrap"], AnyCase] = "clamp"
    """`clamp` averages the neighbours that exist on a border; `wrap` repeats without a seam."""
    noise: Noise = "uniform"
    """Offsets are `uniform` in +-r, or `gaussian` with a standard deviation of r."""

    def check(self, geometry: Geometry) -> None:
        side = 2**geometry.levels
        whole = geometry.size == (side + 1, side + 1)
        if self.corners is not None and not whole:
            raise self.misfit(geometry, "corners", side + 1)
        if self.boundary == "wrap":
            if not whole and geometry.size != (side, side):
                raise self.misfit(geometry, "boundary=wrap", f"{side} or {side + 1}")
            if self.corners is not None and len(set(self.corners)) > 1:
                raise ValueError("corners must all be equal with boundary=wrap, where they meet")

    def _offsets(self, batch: Batch, passes: int, columns: int) -> Offsets:
        offsets = plan_offsets(batch, passes, grid_width(batch.geometry), columns, self.noise)
        if self.corners is not None:
            offsets.corners[:] = np.reshape(self.corners, (2, 2))
        elif self.boundary == "wrap":
            offsets.corners[:] = offsets.corners[:, :1, :1]
        return offsets

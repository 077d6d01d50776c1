"""Perlin's gradient noise."""

from typing import Annotated, Literal

from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.generators.octaves import Octaves
from terrain_pipeline.validation import AnyCase


class Perlin(Octaves):
    """Octaves of random unit gradients on a square lattice, blended by 6t^5 - 15t^4 + 10t^3.

    An octave's length is its lattice's step, and it stays within +-relief (length /
    relief_length)^H. Gradients are hashed, not looked up, so the pattern does not repeat.
    """

    name = "perlin"
    version = 1
    triangular = False

    boundary: Annotated[Literal["clamp", "wrap"], AnyCase] = "clamp"
    """`clamp` just ends; `wrap` repeats without a seam. As in diamond_square, a wrapped side of
    2^n + 1 points ends with a copy of its first. Octaves are stretched to fit whole."""

    def _periods(self, geometry: Geometry) -> tuple[int, int]:
        if self.boundary != "wrap":
            return 0, 0
        rows, columns = (size - ((size - 1).bit_count() == 1) for size in geometry.size)
        return rows, columns

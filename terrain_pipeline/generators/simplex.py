"""Perlin's simplex noise."""

from terrain_pipeline.generators.octaves import Octaves


class Simplex(Octaves):
    """Octaves of random unit gradients on a lattice of triangles, each fading as (1/2 - d^2)^4.

    An octave's length is the side of the squares that are skewed into the triangles, and it stays
    within +-relief (length / relief_length)^H. The lattice is turned by 15 degrees from the usual
    one, so that its rows run east.
    """

    name = "simplex"
    version = 1
    triangular = True

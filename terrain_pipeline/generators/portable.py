"""Powers, logarithms and cosines from additions, multiplications and divisions alone.

The maths library's last bits vary with the CPU and the platform. These do not, so they may
define heights. They are within a few units in the last place of a float64.
"""

import math

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel

Floats = NDArray[np.float64]

_LN2 = 0.6931471805599453


@kernel
def exp2(x: float) -> float:
    """``2 ** x``, exact where x is whole."""
    whole = math.floor(x + 0.5)
    t = (x - whole) * _LN2
    series = 1.0
    for n in range(14, 0, -1):
        series = 1.0 + series * t * (1.0 / n)
    return math.ldexp(series, whole)


@kernel
def log2(x: float) -> float:
    """The binary logarithm of x > 0, exact at powers of two."""
    mantissa, exponent = math.frexp(x)
    if mantissa < 0.7071067811865476:
        mantissa, exponent = 2.0 * mantissa, exponent - 1
    t = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for n in range(21, 0, -2):
        series = 1.0 / n + series * t * t
    return exponent + 2.0 * t * series / _LN2


@kernel
def power(base: float, exponent: float) -> float:
    """``base ** exponent`` for base >= 0, where a base of 0 gives 0."""
    return exp2(exponent * log2(base)) if base > 0.0 else 0.0


@kernel
def power_table(bases: Floats, exponents: Floats, out: Floats) -> None:
    """Set ``out[i, j]`` to ``bases[i] ** exponents[j]``."""
    for i in range(bases.size):
        for j in range(exponents.size):
            out[i, j] = power(bases[i], exponents[j])


def cos_turns(turns: Floats) -> Floats:
    """``cos(2 pi turns)``."""
    angle = (0.25 - np.abs(turns - np.rint(turns))) * (2 * math.pi)
    series = np.ones_like(angle)
    for n in range(22, 0, -2):
        series = 1 - series * (angle * angle) / (n * (n + 1))
    cosine: Floats = angle * series
    return cosine

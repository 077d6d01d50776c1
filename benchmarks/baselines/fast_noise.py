"""Baseline: gradient noise by pyfastnoisesimd, which wraps the C++ library FastNoiseSIMD."""

from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

INSTALL = (
    'CPLUS_INCLUDE_PATH=$(python -c "import numpy; print(numpy.get_include())") '
    "uv pip install pyfastnoisesimd==0.4.2"
)


def installed() -> bool:
    return find_spec("pyfastnoisesimd") is not None


def tiles(
    kind: str, side: int, hurst: float, seeds: range, octaves: int
) -> list[NDArray[np.float32]]:
    """`side` must be a power of two: the library aborts the process at 2^n + 1."""
    vars(np).setdefault("product", np.prod)  # it calls a name that NumPy 2 has dropped
    import pyfastnoisesimd as fns

    noise = fns.Noise(numWorkers=1)
    noise.noiseType = fns.NoiseType[f"{kind.title()}Fractal"]
    noise.frequency = 1 / side
    noise.fractal.octaves, noise.fractal.lacunarity, noise.fractal.gain = octaves, 2.0, 2**-hurst
    made = []
    for seed in seeds:
        noise.seed = seed
        made.append(noise.genAsGrid([1, side, side]))
    return made

"""Exact fractional Brownian profiles, by Davies and Harte's circulant embedding of their steps."""

import numpy as np
from numpy import complex64, float32, int64
from numpy.typing import NDArray
from scipy import fft

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.fourier import FourierGenerator, as_amplitudes
from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.generators.noise import NO_WRAP, gaussian_rows, level_key
from terrain_pipeline.kernels import kernel

# Short profiles share an FFT. It is always given this many, so that no batch changes its bits.
_GROUP, _SHORT = 16, 2**12


class Fbm1d(FourierGenerator):
    """A fractional Brownian profile with exactly the right covariance, and dimension 2 - H.

    It starts at 0 m, and the RMS height difference is `relief` at `relief_length`.
    """

    name = "fbm_1d"
    version = 1
    ndim = 1

    def working_bytes(self, geometry: Geometry, hurst: float) -> int:
        return 80 * geometry.pixels

    def fill(self, out: Heights, batch: Batch, origin: tuple[int, int]) -> None:
        geometry = batch.geometry
        half = _half_period(geometry)
        group = _GROUP if half <= _SHORT else 1
        scales = batch.relief / geometry.relief_cells() ** batch.hurst
        for first in range(0, len(batch), group):
            some = slice(first, first + group)
            hursts = batch.hurst[some].tolist()
            tables = {h: self.amplitudes(_amplitudes, geometry, h) for h in set(hursts)}
            waves = np.zeros((group, half + 1), complex64)
            _waves(waves, np.array([tables[h] for h in hursts]), batch.seed[some])
            steps = fft.irfft(waves, norm="forward", overwrite_x=True)
            _accumulate(out[some], steps, scales[some])


def _half_period(geometry: Geometry) -> int:
    return int(fft.next_fast_len(geometry.size[0] - 1, real=True))


def _amplitudes(geometry: Geometry, hurst: float) -> Heights:
    half, a = _half_period(geometry), 2 * hurst
    # ((k + 1)^a - 2 k^a + (k - 1)^a) / 2, in a form that does not cancel at long lags.
    k = np.arange(2.0, half + 1)
    far = k**a * (np.expm1(a * np.log1p(1 / k)) + np.expm1(a * np.log1p(-1 / k))) / 2
    covariance = np.concatenate([[1, 2 ** (a - 1) - 1], far])
    del k, far
    return as_amplitudes(fft.dct(covariance, 1, overwrite_x=True), (2 * half,))


@kernel
def _waves(out: NDArray[complex64], amplitudes: Heights, seed: NDArray[np.int64]) -> None:
    real, imaginary = np.empty(out.shape[1], float32), np.empty(out.shape[1], float32)
    for t in range(len(seed)):
        gaussian_rows(real, imaginary, level_key(seed[t], 0), int64(0), int64(NO_WRAP))
        for j in range(out.shape[1]):
            out[t, j] = complex(amplitudes[t, j] * real[j], amplitudes[t, j] * imaginary[j])


@kernel
def _accumulate(out: Heights, steps: Heights, scales: NDArray[np.float64]) -> None:
    for t in range(len(out)):
        height = 0.0
        for j in range(out.shape[1]):
            out[t, j] = scales[t] * height
            height += steps[t, j]

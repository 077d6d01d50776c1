"""Fractional surfaces and profiles as a competent user writes them with NumPy and SciPy.

Each function does the work that depends on the size and H once, and returns a sampler. Surfaces
are in float32, with real transforms of fast lengths.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Sampler = Callable[[int], NDArray[np.floating]]


def _field(amplitude: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.floating]:
    rows, columns = amplitude.shape
    noise = rng.standard_normal((rows, 2 * columns), np.float32).view(np.complex64)
    noise *= amplitude
    return fft.irfft2(noise, overwrite_x=True)


def folded_synthesis(size: int, hurst: float, images: int = 2) -> Sampler:
    """Power-law Fourier synthesis with the power above Nyquist folded back, at 2^n or 2^n + 1."""
    period = size - size % 2
    fy, fx = fft.fftfreq(period)[:, None], fft.rfftfreq(period)
    tail = np.pi / hurst * ((2 * images + 1) ** 2 / np.pi) ** -hurst
    power = np.full((period, fx.size), tail)
    with np.errstate(divide="ignore"):
        for i in range(-images, images + 1):
            for j in range(-images, images + 1):
                power += ((fy + i) ** 2 + (fx + j) ** 2) ** (-1 - hurst)
    power[0, 0] = 0
    amplitude = np.sqrt(power).astype(np.float32)
    return lambda seed: np.pad(
        _field(amplitude, np.random.default_rng(seed)), (0, size - period), "wrap"
    )


def stein(size: int, hurst: float) -> Sampler:
    """Stein's circulant embedding, on the smallest fast torus that is enough."""
    a = 2 * hurst
    reach, b = (1, 0) if a <= 1.5 else (2, a * (2 - a) / 18)
    c2 = (a - b * (reach - 1) ** 2 * (reach + 2)) / 2
    c0 = b * (reach - 1) ** 3 + 1 - c2
    step = 1 / np.hypot(size - 1, size - 1)
    period = 2 * fft.next_fast_len(int(np.ceil((size - 1 + reach / step) / 2)), real=True)
    lags = np.arange(period) * step
    covariance = np.zeros((period, period))
    for y in (lags, period * step - lags):
        for x in (lags, period * step - lags):
            r = np.hypot(y[:, None], x)
            outer = b * (reach - r).clip(0) ** 3 / r.clip(1)
            covariance += np.where(r <= 1, c0 - r**a + c2 * r**2, outer)
    power = fft.rfft2(covariance).real.clip(0) * period**2
    power[:, 1:-1] /= 2
    amplitude = np.sqrt(power).astype(np.float32)
    ramp = (np.sqrt(2 * c2) * lags[:size]).astype(np.float32)

    def sample(seed: int) -> NDArray[np.floating]:
        rng = np.random.default_rng(seed)
        field = _field(amplitude, rng)[:size, :size]
        south, east = rng.standard_normal(2, np.float32)
        return field + (south * ramp[:, None] - field[0, 0]) + east * ramp

    return sample


def davies_harte(size: int, hurst: float) -> Sampler:
    """The cumulative sum of exact fractional Gaussian noise."""
    half = fft.next_fast_len(size - 1, real=True)
    covariance = np.diff(np.abs(np.arange(-1.0, half + 2)) ** (2 * hurst), 2) / 2
    power = fft.dct(covariance, 1).clip(0) * 2 * half
    power[1:-1] /= 2
    amplitude = np.sqrt(power)

    def sample(seed: int) -> NDArray[np.floating]:
        noise = np.random.default_rng(seed).standard_normal(2 * half + 2).view(np.complex128)
        return np.cumulative_sum(fft.irfft(amplitude * noise)[: size - 1], include_initial=True)

    return sample

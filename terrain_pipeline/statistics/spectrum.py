"""The radial power spectrum, and its slope corrected for aliasing.

The Laplacian of the heights is transformed, and its gain divided out afterwards. That removes any
plane, and flattens the spectrum so that little leaks from its strong end, through the Hann window
or round voids. The window also ties neighbouring frequencies together, so every second one holds
nearly all the information: adding the halves of each axis gives just those, for a quarter of the
work.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.aliasing import aliased_spectrum, aspect_of
from terrain_pipeline.statistics.differences import FINE
from terrain_pipeline.statistics.family import (
    Family,
    Floats,
    Grid,
    Heights,
    Piece,
    Statistic,
    Summary,
    Values,
)
from terrain_pipeline.statistics.hurst import EPSILON, MOMENTS
from terrain_pipeline.statistics.pieces import cuts
from terrain_pipeline.statistics.sums import add

# The H at which the slope of the aliased spectrum is tabulated.
_TABULATED = np.array([0.001, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0, 1.3, 2.0])
_TABULATED_MODES = 200
# Voids may scale a covariance up by this much. Beyond it, too few pairs of points are left.
_MAX_VOID_GAIN = 30.0
# A ring is lost where the noise from voids is more than this share of its power.
_MAX_VOID_NOISE = 0.3


class Rings(NamedTuple):
    """Half-octave rings over the transform, of the given `shape`, of a folded piece."""

    shape: tuple[int, int]
    runs: NDArray[np.int64]
    """The ring, the start and the stop of each run of the flat transform's real numbers."""
    weights: NDArray[np.float32]
    """What turns each squared number into its part of its ring's mean."""
    modes: Floats
    flat: Floats
    """Each ring's mean where the Laplacian is white noise of unit power."""
    logs: Floats
    """The log of each ring's central frequency."""
    model: Floats
    """The log of each ring's mean on fractional Brownian terrain, for each tabulated H."""


def frequencies(grid: Grid) -> Floats:
    """The rings' centres, in cycles per cell along the cell's longer side, from the lowest."""
    last = cuts(grid, RING_POWER.side)[-1]
    side = min(last.rows, last.columns) if grid.ndim == 2 else last.columns
    count = max(1, math.floor(2 * math.log2(side / 6) + 1e-9))
    return 0.5 * 2.0 ** (-(np.arange(count)[::-1] + 0.5) / 2)


@lru_cache(maxsize=16)
def _rings(rows: int, columns: int, aspect: float, ndim: int) -> Rings:
    grid = Grid(rows, columns, aspect, 1.0, ndim)
    last, centres = cuts(grid, RING_POWER.side)[-1], frequencies(grid)
    halves = [n // 2 + (n % 2 if n < full else 0) for n, full in zip(last[2:], (rows, columns))]
    height, width = (scipy.fft.next_fast_len(max(n, 1), real=True) for n in halves)
    fy, fx = np.broadcast_arrays(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    fy, fx = fy.ravel(), fx.ravel()
    radius = np.hypot(fy / aspect, fx) * max(aspect, 1)
    ring = np.searchsorted(np.append(centres / 2**0.25, 0.5) * (1 - 1e-9), radius) - 1
    ring[ring == len(centres)] = -1

    # The transform holds one of each pair of opposite frequencies, except in its first column.
    copies = np.where(fx == 0, 0.5, 1.0) * (ring >= 0)
    modes = np.bincount(ring + 1, copies, len(centres) + 1)[1:]
    gain = 16 * (np.sin(np.pi * fx) ** 2 + (np.sin(np.pi * fy) / aspect) ** 2) ** 2
    weights = np.divide(copies, gain * modes[ring], out=np.zeros_like(gain), where=ring >= 0)
    edges = np.flatnonzero(np.diff(ring, prepend=-2, append=-2))
    runs = np.stack([ring[edges[:-1]], 2 * edges[:-1], 2 * edges[1:]], axis=1)

    model = np.zeros((len(_TABULATED), len(centres)))
    for index in np.flatnonzero(modes):
        members = np.flatnonzero(ring == index)
        members = members[np.argsort(radius[members], kind="stable")]
        stride = -(-len(members) // _TABULATED_MODES)
        some = members[stride // 2 :: stride]
        power = aliased_spectrum(_TABULATED, fy[some], fx[some], aspect, ndim)
        model[:, index] = np.log(np.average(power, axis=1, weights=copies[some]))
    return Rings(
        (height, width),
        runs[runs[:, 0] >= 0].astype(np.int64),
        np.repeat(weights, 2).astype(np.float32),
        modes,
        np.bincount(ring + 1, weights, len(centres) + 1)[1:],
        np.log(centres),
        model,
    )


def _rings_of(grid: Grid) -> Rings:
    return _rings(grid.rows, grid.columns, aspect_of(grid, 64), grid.ndim)


@lru_cache(maxsize=16)
def _hann(points: int) -> NDArray[np.float32]:
    return np.hanning(max(points, 0) + 2)[1:-1].astype(np.float32)


def _ring_power(piece: Piece) -> Floats:
    """For each tile: the rings' power, then the window's energy and the power that voids spread."""
    tiles, grid = piece.owned(halo=2), piece.grid
    rings, down = _rings_of(grid), grid.ndim - 1
    windows = _hann(tiles.shape[1] - 2 * down), _hann(tiles.shape[2] - 2)
    bend = down / aspect_of(grid, 64) ** 2

    def transform(some: Heights) -> tuple[NDArray[Any], Floats]:
        folded, energy = np.zeros((len(some), *rings.shape), np.float32), np.zeros((len(some), 2))
        _fold(folded, energy, some, *windows, down, bend)
        return scipy.fft.rfft2(folded), energy

    spectra, energy = transform(tiles)
    out = np.zeros((len(tiles), len(rings.modes) + 2))
    _sum_rings(out, _as_reals(spectra), rings.runs, rings.weights)
    out[:, -2] = energy[:, 0]
    for t in np.flatnonzero(energy[:, 1] * energy[:, 0]):
        # A parabola along x has a Laplacian of 1, so these are the transforms of the windows.
        parabola = np.arange(tiles.shape[2]) ** 2 / 2 + np.zeros(tiles.shape[1:])
        probes = np.stack([parabola, np.where(np.isfinite(tiles[t]), parabola, np.nan)])
        probes = probes.astype(tiles.dtype)
        probes.flags.writeable = False
        power = np.abs(np.concatenate([transform(probes)[0], spectra[t : t + 1]])) ** 2
        whole, kept, covariance = scipy.fft.irfft2(power.astype(np.float64), rings.shape)
        share = kept[0, 0] / whole[0, 0]
        gain = np.minimum(share * whole / np.maximum(kept, 1e-6 * kept[0, 0]), _MAX_VOID_GAIN)
        power = scipy.fft.rfft2(covariance * gain).real.ravel() * rings.weights[::2]
        totals = np.concatenate([[0], np.cumsum(power)])
        ring, start, stop = rings.runs.T
        out[t, :-2] = np.bincount(ring, totals[stop // 2] - totals[start // 2], len(rings.modes))
        out[t, -1] = covariance[0, 0] * (1 - share)
    return out


def _as_reals(spectra: NDArray[Any]) -> NDArray[np.float32]:
    reals: NDArray[np.float32] = spectra.view(np.float32)
    return reals.reshape(len(reals), reals.shape[1] * reals.shape[2])


RING_POWER = Summary(_ring_power, halo=2)


def _describe(grid: Grid) -> dict[str, Statistic]:
    return {"spectral_slope": Statistic("exponent of the power spectrum, corrected for aliasing")}


def _finish(grid: Grid, power: Floats, fine: Floats, moments: Floats, epsilon: Floats) -> Values:
    rings, slope = _rings_of(grid), np.empty(len(power))
    _fit(slope, power, rings.modes, rings.flat, rings.logs, rings.model, _TABULATED, grid.ndim)
    return {"spectral_slope": slope}


FAMILY = Family(_describe, (RING_POWER, FINE, MOMENTS, EPSILON), _finish)


@kernel
def _fold(
    out: NDArray[np.float32],
    energy: Floats,
    tiles: Heights,
    window_y: NDArray[np.float32],
    window_x: NDArray[np.float32],
    down: int,
    bend: float,
) -> None:
    """Add each windowed Laplacian into `out`, wrapping round. Sum its window's energy and voids."""
    height, width = out.shape[1], out.shape[2]
    zero, infinity = np.float32(0), np.float32(np.inf)
    weight = tiles.dtype.type(bend)
    for t in range(len(tiles)):
        for i in range(len(window_y)):
            line = out[t, i % height]
            kept, voids = zero, zero
            for left in range(0, len(window_x), width):
                north, south = tiles[t, i, left + 1 :], tiles[t, i + 2 * down, left + 1 :]
                row, window = tiles[t, i + down, left:], window_x[left : left + width]
                for j in range(len(window)):
                    z = row[j + 1]
                    across, along = (row[j] - z) + (row[j + 2] - z), (north[j] - z) + (south[j] - z)
                    laplacian = np.float32(across + weight * along)
                    valid = abs(laplacian) < infinity
                    w = window[j] * window_y[i]
                    line[j] += laplacian * w if valid else zero
                    kept = add(kept, w * w if valid else zero)
                    voids = add(voids, zero if valid else w)
            energy[t, 0] += kept
            energy[t, 1] += voids


@kernel
def _sum_rings(
    out: Floats, spectra: NDArray[np.float32], runs: NDArray[np.int64], weights: NDArray[np.float32]
) -> None:
    for t in range(len(spectra)):
        for r in range(len(runs)):
            values, weight = spectra[t, runs[r, 1] : runs[r, 2]], weights[runs[r, 1] :]
            total = np.float32(0)
            for k in range(len(values)):
                total = add(total, values[k] * values[k] * weight[k])
            out[t, runs[r, 0]] += total


@kernel
def _fit(
    out: Floats,
    power: Floats,
    modes: Floats,
    flat: Floats,
    logs: Floats,
    model: Floats,
    hurst: Floats,
    ndim: int,
) -> None:
    """Fit a line to the rings, and find the H at which the same fit to the model agrees."""
    n = len(modes)
    for t in range(len(power)):
        first, weights, centre = n, 0.0, 0.0
        while first > 0 and modes[first - 1] > 0:
            noise = power[t, n + 1] * flat[first - 1] / math.sqrt(modes[first - 1])
            if not noise < _MAX_VOID_NOISE * power[t, first - 1]:
                break
            first -= 1
            weights += math.sqrt(modes[first])
            centre += math.sqrt(modes[first]) * logs[first]
        out[t] = np.nan
        if n - first < 2:
            continue
        centre /= weights
        measured, spread = 0.0, 0.0
        for r in range(first, n):
            lever = math.sqrt(modes[r]) * (centre - logs[r])
            # The log of a mean of m independent modes falls short by about 1 / 2m.
            measured += lever * (math.log(power[t, r]) + 0.55 / modes[r])
            spread += lever * (centre - logs[r])
        previous = 0.0
        for h in range(len(hurst)):
            expected = 0.0
            for r in range(first, n):
                expected += math.sqrt(modes[r]) * (centre - logs[r]) * model[h, r]
            out[t] = ndim + 2 * hurst[h] + (measured - expected) / spread
            if expected > measured:
                if h > 0:
                    back = (expected - measured) / (expected - previous)
                    out[t] = ndim + 2 * (hurst[h] - back * (hurst[h] - hurst[h - 1]))
                break
            previous = expected

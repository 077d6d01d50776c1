"""The power of the heights in half-octave rings of frequency.

The Laplacian of the heights is transformed, and its gain divided out afterwards. That removes any
plane, and flattens the spectrum so that little leaks from its strong end, through the Hann window
or round voids. The window also ties neighbouring frequencies together, so every second one holds
nearly all the information: adding the halves of each axis gives just those, for a quarter of the
work.
"""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.aliasing import aliased_spectrum, aspect_of
from terrain_pipeline.statistics.family import (
    Floats,
    Grid,
    Heights,
    Piece,
    Summary,
)
from terrain_pipeline.statistics.pieces import cuts
from terrain_pipeline.statistics.sums import add

# The H at which the aliased spectrum is tabulated.
TABULATED = np.array([1e-6, 0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1.2, 2])
_TABULATED_MODES = 200
# Voids may scale a covariance up by this much. Beyond it, too few pairs of points are left.
_MAX_VOID_GAIN = 30.0
# A ring is lost where the noise from voids is more than this share of its power.
_MAX_VOID_NOISE = 0.15
# The ratio of neighbouring rings' power where H is small, which is where voids do most harm.
_RING_STEP = 2.0
_ASPECT_STEPS = 64
ENERGY, LEAKED = -2, -1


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
    height, width = (
        scipy.fft.next_fast_len(max(n // 2, 1) if n == whole else n // 2 + 1, real=True)
        for n, whole in ((last.rows, rows), (last.columns, columns))
    )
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

    model = np.zeros((len(TABULATED), len(centres)))
    for index in np.flatnonzero(modes):
        members = np.flatnonzero(ring == index)
        members = members[np.argsort(radius[members], kind="stable")]
        stride = -(-len(members) // _TABULATED_MODES)
        some = members[stride // 2 :: stride]
        power = aliased_spectrum(TABULATED, fy[some], fx[some], aspect, ndim)
        model[:, index] = np.log(np.average(power, axis=1, weights=copies[some]))
    return Rings(
        (height, width),
        runs[runs[:, 0] >= 0].astype(np.int64),
        np.repeat(weights, 2).astype(np.float32),
        modes.astype(np.float64),
        np.bincount(ring + 1, weights, len(centres) + 1)[1:].astype(np.float64),
        np.log(centres),
        model,
    )


def rings_of(grid: Grid) -> Rings:
    return _rings(grid.rows, grid.columns, aspect_of(grid, _ASPECT_STEPS), grid.ndim)


@lru_cache(maxsize=16)
def _hann(points: int) -> NDArray[np.float32]:
    return np.hanning(max(points, 0) + 2)[1:-1].astype(np.float32)


_kept = threading.local()


def _zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Zeros in memory that this thread keeps: fresh pages would cost as much as the transform."""
    size = math.prod(shape)
    if len(getattr(_kept, "buffer", ())) <= size:
        _kept.buffer = np.empty(size + 1, np.float32)
    zeros: NDArray[np.float32] = _kept.buffer[:size].reshape(shape)
    zeros.fill(0)
    return zeros


def _ring_power(piece: Piece) -> Floats:
    """For each tile: the rings' power, then the window's energy and the power that voids spread."""
    tiles, grid = piece.owned(halo=2), piece.grid
    rings, down, count = rings_of(grid), grid.ndim - 1, len(tiles)
    windows = _hann(tiles.shape[1] - 2 * down), _hann(tiles.shape[2] - 2)
    folded, energy = _zeros((count, *rings.shape)), np.zeros((count, 2))
    _fold(folded, energy, tiles, *windows, down, down / aspect_of(grid, _ASPECT_STEPS) ** 2)
    spectra = scipy.fft.rfft2(folded)
    out = np.zeros((count, len(rings.modes) + 2))
    reals = spectra.view(np.float32).reshape(count, len(rings.weights))
    _sum_rings(out, reals, rings.runs, rings.weights)
    out[:, ENERGY] = energy[:, 0]
    for t in np.flatnonzero(energy[:, 0] * energy[:, 1]):
        gain = _void_gain(np.isfinite(tiles[t]), windows, rings.shape, down)
        covariance = scipy.fft.irfft2(np.abs(spectra[t].astype(complex)) ** 2, rings.shape)
        power = scipy.fft.rfft2(covariance * gain).real.ravel() * rings.weights[::2]
        totals = np.concatenate([[0], np.cumsum(power)])
        ring, start, stop = rings.runs.T
        out[t, :ENERGY] = np.bincount(
            ring, totals[stop // 2] - totals[start // 2], len(rings.modes)
        )
        # Power leaks at the voids' edges, and those are what takes the pairs a stencil apart.
        edges = max(gain[3 * down % len(gain), 0], gain[0, 3 % gain.shape[1]], 1)
        out[t, LEAKED] = covariance[0, 0] * (edges - 1) / math.sqrt(edges)
    return out


def _void_gain(
    finite: NDArray[np.bool_], windows: tuple[Heights, Heights], shape: tuple[int, int], down: int
) -> Floats:
    """What makes up, at each lag, for the pairs of points that voids take."""
    rows, columns = map(len, windows)
    valid = finite[:rows, 1:-1] & finite[2 * down :, 1:-1]
    for left in range(3):
        valid &= finite[down : down + rows, left : left + columns]
    lags = [np.rint(np.fft.fftfreq(n) * n).astype(np.intp) for n in shape]
    padded = ((1 + down) * shape[0], 2 * shape[1])

    def pairs(weights: Heights, size: tuple[int, ...]) -> Floats:
        sums: Floats = scipy.fft.irfftn(np.abs(scipy.fft.rfftn(weights, size)) ** 2, size)
        return sums

    left_over = pairs(valid * np.outer(*windows), padded)[np.ix_(*lags)]
    whole = np.outer(*(pairs(w, (n,))[h] for w, n, h in zip(windows, padded, lags, strict=True)))
    kept = float(left_over[0, 0] / whole[0, 0])
    return np.asarray(kept / np.maximum(left_over / whole, kept / _MAX_VOID_GAIN))


RING_POWER = Summary(_ring_power, halo=2)


def ring_power(grid: Grid, sums: Floats) -> Floats:
    """The rings' part of `sums`, which is NaN where the noise from voids drowns a ring."""
    rings, power = rings_of(grid), sums[:, :ENERGY]
    if not np.count_nonzero(sums[:, LEAKED]) and rings.modes.all():
        return power.copy()
    noise = sums[:, LEAKED, None] * (rings.flat / np.sqrt(rings.modes))
    # Noise is judged against the next ring up too, or only rings that it lifted would be kept.
    clear = noise <= _MAX_VOID_NOISE * power
    clear[:, :-1] &= noise[:, :-1] <= _MAX_VOID_NOISE * _RING_STEP * power[:, 1:]
    return np.where(clear, power, np.nan)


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

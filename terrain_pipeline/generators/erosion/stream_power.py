"""Rivers that cut, slopes that creep and cliffs that fall.

    dz/dt = U - K A^m S + D laplacian(z),    with S at most the talus slope

A is the area that drains through a point and S is its slope. Incision is solved implicitly from
the outlets upstream, which is stable at any time step (Braun and Willett, 2013).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from terrain_pipeline.generators.erosion.flow import (
    MAX_CELLS,
    Cells,
    reach,
    room_for,
    route,
    step_lengths,
)
from terrain_pipeline.generators.erosion.talus import collapse
from terrain_pipeline.generators.portable import Floats, power_table
from terrain_pipeline.kernels import in_place, kernel

# Explicit diffusion is stable up to 1/2, and damps the shortest wave without ringing up to this.
_DIFFUSION_NUMBER = 0.25


@dataclass(frozen=True)
class Rates:
    """What one time step does, in metres."""

    incision: float
    """K dt"""
    concavity: float = 0.5
    """m"""
    diffusion: float = 0.0
    """D dt"""
    talus: float = math.inf
    """The steepest slope, as rise over run."""
    uplift: float = 0.0
    """U dt"""
    largest_area: int = MAX_CELLS
    """A river that drains more cells than this cuts no faster."""


def advance(
    z: Floats, spacing: tuple[float, float], rates: Rates, scatters: Iterable[int | None]
) -> None:
    """Take a time step in place for each `scatter` of `route`.

    The surface is C-contiguous, and its edges stay as they are.
    """
    (dy, dx), lengths, room = spacing, step_lengths(spacing), room_for(z.size)
    discharge = _discharge(min(z.size, rates.largest_area), dy * dx, rates.concavity)
    down, across = rates.diffusion / (dy * dy), rates.diffusion / (dx * dx)
    parts = math.ceil((down + across) / _DIFFUSION_NUMBER)
    for scatter in scatters:
        if rates.uplift:
            z[1:-1, 1:-1] += rates.uplift
        flow = route(z, spacing, scatter, room)
        _incise(z.ravel(), *flow, z.shape[1], lengths, discharge, rates.incision)
        if rates.talus < math.inf:
            collapse(z, rates.talus * dy, rates.talus * dx)
        for _ in range(parts):
            _diffuse(z, z[:2].copy(), down / parts, across / parts)


@lru_cache(maxsize=4)
def _discharge(cells: int, cell_area: float, concavity: float) -> Floats:
    """A^m for each count of cells."""
    areas: Floats = np.arange(cells + 1, dtype=np.float64)
    areas *= cell_area
    if concavity == 0.5:
        return np.asarray(np.sqrt(areas, out=areas))
    table = np.empty((cells + 1, 1))
    power_table(areas, np.array([concavity]), table)
    return table.ravel()


@in_place
def _incise(
    z: Floats,
    receiver: Cells,
    order: Cells,
    area: Cells,
    width: int,
    lengths: Floats,
    discharge: Floats,
    incision: float,
) -> None:
    for index in range(len(z) - 1, -1, -1):
        cell = order[index]
        base, run = z[receiver[cell]], reach(cell, receiver[cell], width, lengths)
        if z[cell] > base:  # the floor of a lake is not cut
            kept = run / (run + incision * discharge[min(int(area[cell]), len(discharge) - 1)])
            z[cell] = base + (z[cell] - base) * kept


@kernel
def _diffuse(z: Floats, before: Floats, down: float, across: float) -> None:
    """In place. `before` starts as the first two rows, and keeps the last two as they were."""
    for i in range(1, len(z) - 1):
        north, row, south, new = before[(i - 1) & 1, 1:], before[i & 1], z[i + 1, 1:], z[i, 1:]
        for j in range(len(row)):
            row[j] = z[i, j]
        for j in range(len(row) - 2):
            here = row[j + 1]
            new[j] = (
                here
                + down * ((north[j] - here) + (south[j] - here))
                + across * ((row[j] - here) + (row[j + 2] - here))
            )

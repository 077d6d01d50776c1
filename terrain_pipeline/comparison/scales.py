"""The power law that a fit aims at: a landscape's H and roughness over its fractal scales."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import xarray as xr

from terrain_pipeline.comparison.ground import Ground
from terrain_pipeline.comparison.windows import sample_windows
from terrain_pipeline.statistics.family import Floats
from terrain_pipeline.statistics.local_hurst.ranges import TOLERANCE
from terrain_pipeline.statistics.scaling import scaling

# Where H drifts throughout, a fit takes this many steps of half an octave: three octaves.
_DRIFTING_STEPS = 5
_STACK_PIXELS, _STACK_TILES = 2**23, 64


@dataclass(frozen=True)
class PowerLaw:
    hurst: float
    """As measured, so it may lie outside 0 to 1."""
    scale_min: float
    scale_max: float
    steady: bool
    """Whether local H stays near `hurst` over the range."""
    length: float
    structure: float
    """The mean squared second difference at the distance `length`, in the range's finer part."""

    def at(self, distance: float) -> float:
        return float(self.structure * (distance / self.length) ** (2 * self.hurst))


def scaling_of(ground: Ground) -> xr.Dataset:
    """`scaling` of a surface, or that of a stack with its tiles pooled."""
    elevation = ground.elevation
    if math.prod(elevation.shape[:-2]) == 1:
        return scaling(elevation.squeeze(elevation.dims[:-2], drop=True)).compute()
    side = min(elevation.shape[-2:])
    tiles = sample_windows(elevation, side, max(2, min(_STACK_TILES, _STACK_PIXELS // side**2)))
    if not len(tiles):
        raise ValueError("every tile of the stack has voids or constant areas: fit one at a time")
    axes = {"y": -np.arange(side) * ground.spacing[0], "x": np.arange(side) * ground.spacing[1]}
    each = scaling(xr.DataArray(tiles.heights, axes, ("tile", "y", "x")))
    pooled = each.drop_vars("regime").median("tile")
    pooled["local_error"] = pooled["local_error"] / math.sqrt(len(tiles))
    agreed = (each["regime"] == "fractal").mean() > 0.5
    return pooled.assign(regime="fractal" if agreed else "curved")


def power_law(found: xr.Dataset) -> PowerLaw:
    """From the result of `scaling`. With no fractal range, it takes the nearest thing to one."""
    local, errors = found["local_hurst"].values, found["local_error"].values
    if not np.isfinite(local).any():
        raise ValueError(
            "the terrain is flat, empty or under 8 cells a side, so it has no H to fit"
        )
    if steady := found["regime"].item() == "fractal":
        hurst, low, high = (float(found[k]) for k in ("hurst_estimate", "scale_min", "scale_max"))
    else:
        starts = found["scale"].values / math.sqrt(2)
        octaves = _nearest_to_fractal(local, errors)
        hurst, low, high = local[octaves].mean(), starts[octaves[0]], 2 * starts[octaves[-1]]
    return PowerLaw(float(hurst), float(low), float(high), steady, *anchor(found, low, high))


def anchor(found: xr.Dataset, low: float, high: float) -> tuple[float, float]:
    """A distance in that range of the result of `scaling`, and the structure function there."""
    starts, local = found["scale"].values / math.sqrt(2), found["local_hurst"].values
    # Local H allows for the sensor, so going down by it from the top of the range does too.
    distances, measured = found["distance"].values, found["structure_function"].values
    lengths = [distances[np.abs(np.log(distances / high)).argmin()]]
    logs = [np.log(measured[distances == lengths[0]][0])]
    while lengths[-1] / 2 > 0.99 * low:
        lengths.append(lengths[-1] / 2)
        logs.append(logs[-1] - math.log(4) * local[np.abs(starts - lengths[-1]).argmin()])
    # Short lags are the better known, and set the slopes.
    length, structure = np.exp(np.average([np.log(lengths), logs], 1, 1 / np.array(lengths)))
    return float(length), float(structure)


def _nearest_to_fractal(local: Floats, errors: Floats) -> list[int]:
    """The finest octaves of the longest run in which local H is between 0 and 1."""
    known = np.isfinite(local) & (errors <= max(TOLERANCE, np.nanmin(errors)))
    possible = known & (local > 0) & (local < 1)
    runs = [list(run) for good, run in groupby(range(len(local)), lambda i: possible[i]) if good]
    return max(runs, key=len, default=np.flatnonzero(known).tolist())[:_DRIFTING_STEPS]

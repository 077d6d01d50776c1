"""Bring the bounds that a user gave into a raster's coordinates."""

import math

from terrain_pipeline.dem.options import NATIVE, DemOptions
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE, horizontal_crs

Box = tuple[float, float, float, float]


def bounds_in(crs: str | None, options: DemOptions) -> Box:
    """The least box in `crs` that holds `options.bounds`. Past the antimeridian, east is > 180."""
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    west, south, east, north = asked = options.bounds or ()
    target = None if crs is None else horizontal_crs(crs)
    if options.bounds_crs.lower() == NATIVE:
        given = target
    elif target is None or target.ellipsoid is None:
        raise ValueError(
            "bounds: the source has no CRS to place them by: give crs, or give them in its own "
            f"coordinates with bounds_crs {NATIVE}"
        )
    elif options.bounds_crs == LONGITUDE_LATITUDE and not _on_earth(
        target.ellipsoid.semi_major_metre
    ):
        given = target.geodetic_crs
    else:
        given = horizontal_crs(options.bounds_crs)

    if given is not None and given.is_geographic:
        if max(-south, north) > 90 or max(abs(west), abs(east)) > 360:
            raise ValueError(
                f"bounds: {list(asked)} are not degrees of west, south, east, north: "
                f"give bounds_crs, which may be {NATIVE}"
            )
    elif west > east:
        raise ValueError(f"bounds: west is beyond east in {list(asked)}")
    if given is not None and target is not None and not given.equals(target, True):
        try:
            transformer = Transformer.from_crs(given, target, always_xy=True)
            west, south, east, north = transformer.transform_bounds(west, south, east, north)
        except ProjError:
            west = math.nan
        if not math.isfinite(west + south + east + north):
            raise ValueError(f"bounds: {list(asked)} have no place in the CRS {target.name}")
    wraps = west > east and target is not None and target.is_geographic
    return west, south, east + 360 * wraps, north


def _on_earth(radius: float) -> bool:
    return 6.3e6 < radius < 6.4e6

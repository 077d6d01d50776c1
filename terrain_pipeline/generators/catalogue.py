"""The generators by name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from terrain_pipeline.generators.base import Generator
from terrain_pipeline.validation import lower_case, unknown

# Each class is in the module of its generator's name, which is imported on first use.
GENERATORS = {
    "fbm": "Fbm",
    "spectral": "Spectral",
    "fbm_exact": "FbmExact",
    "fbm_1d": "Fbm1d",
    "diamond_square": "DiamondSquare",
    "midpoint": "Midpoint",
    "midpoint_1d": "Midpoint1d",
    "control_grid": "ControlGrid",
    "perlin": "Perlin",
    "simplex": "Simplex",
    "landscape": "Landscape",
}


def generator_class(name: str) -> type[Generator]:
    key = lower_case(name)
    if not isinstance(key, str) or key not in GENERATORS:
        raise unknown("generator", name, GENERATORS)
    found: type[Generator] = getattr(import_module(f"{__package__}.{key}"), GENERATORS[key])
    return found


def make_generator(name: str, options: Mapping[str, Any]) -> Generator:
    """The generator of that name, with its options checked."""
    kind = generator_class(name)
    try:
        return kind.parse(options)
    except ValueError as error:
        raise ValueError(f"options of {kind.name}: {error}") from None

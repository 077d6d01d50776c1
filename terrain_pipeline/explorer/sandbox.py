"""The generators alone, which every other subject builds on."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from terrain_pipeline.explorer.controls import describe_generators
from terrain_pipeline.explorer.packets import Tile
from terrain_pipeline.explorer.recipe import Recipe
from terrain_pipeline.explorer.steps import synthetic_tile

Choice = Mapping[str, Any]
"""What the page asks for: a `recipe`, a dataset's `tile` by its labels, or the `real` terrain."""


class Sandbox:
    """Any terrain that the generators can make."""

    def describe(self) -> dict[str, Any]:
        """What the page builds its controls from."""
        return {"generators": describe_generators()}

    def recipe(self, choice: Choice) -> Recipe:
        return Recipe.parse(choice.get("recipe"))

    def tile(self, choice: Choice) -> Tile:
        return synthetic_tile(self.recipe(choice))

    def elevation(self, choice: Choice) -> tuple[str, xr.DataArray]:
        """A name for a download, and its heights."""
        recipe = self.recipe(choice)
        return recipe.name, recipe.elevation()

    def fit(self, generator: str) -> dict[str, Any]:
        raise ValueError("there is no real terrain to fit: start with `terrain explore DEM`")

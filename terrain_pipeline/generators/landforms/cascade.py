"""From the scale break down to the cell: in each octave, draw new points and let water work."""

from collections.abc import Callable

import numpy as np
from numpy import float32

from terrain_pipeline.generators.base import Heights
from terrain_pipeline.generators.landforms.drawing import draw
from terrain_pipeline.generators.landforms.fields import blurred, doubled, smooth_noise
from terrain_pipeline.generators.landforms.network import STYLE_LIMIT, STYLES
from terrain_pipeline.generators.landforms.surroundings import CENTRES, SIDES, survey
from terrain_pipeline.generators.landforms.texture import Texture
from terrain_pipeline.generators.landforms.weathering import drained, incised
from terrain_pipeline.generators.noise import subkey

Shape = tuple[int, int]

# Each lattice loses this many points along each edge, where a step starts with no history.
_MARGIN = 10
_STYLE_RADIUS = 2
# The steepest bank of a breach, in reliefs over one scale break.
_BANK = 0.5


def cascade(
    coarsest: Callable[[Shape], Heights], shape: Shape, texture: Texture, finest: int, key: int
) -> Heights:
    """A lattice of `shape` in the octave `finest`, below one that `coarsest` makes."""
    shapes = [shape]
    for _ in texture.octaves[finest:]:
        shapes.append((shapes[-1][0] // 2 + _MARGIN + 1, shapes[-1][1] // 2 + _MARGIN + 1))
    z = coarsest(shapes.pop())
    # The last is not the network's: it says whether crests or valleys are the sharper.
    styles = [smooth_noise(z.shape, _STYLE_RADIUS, subkey(key, 64 + k)) for k in range(STYLES + 1)]
    for octave in reversed(range(finest, len(texture.octaves))):
        octave_key = subkey(key, octave)
        z = _subdivided(z, np.array(styles[:-1]), texture, octave, octave_key)
        z = _weathered(z, doubled(styles[-1]), texture, octave, octave_key)
        rows, columns = shapes.pop()
        kept = np.s_[_MARGIN : _MARGIN + rows, _MARGIN : _MARGIN + columns]
        z = z[kept]
        if shapes:
            styles = [doubled(style)[kept] for style in styles]
    return _rounded(z, texture.precision)


def _rounded(z: Heights, precision: float) -> Heights:
    return np.rint(z / float32(precision)) * float32(precision) if precision else z


def _subdivided(
    coarse: Heights, styles: Heights, texture: Texture, octave: int, key: int
) -> Heights:
    styles = np.clip(styles, -STYLE_LIMIT, STYLE_LIMIT) * float32(texture.octaves[octave].variety)
    z = doubled(_rounded(coarse, texture.precision))
    for kind in (CENTRES, SIDES):
        z = draw(survey(z, kind, texture.aspect), styles, texture, octave, kind, subkey(key, kind))
    return z


def _weathered(z: Heights, lean: Heights, texture: Texture, octave: int, key: int) -> Heights:
    own, aspect = texture.octaves[octave], texture.aspect
    z = incised(z, aspect, own.incision, 2, subkey(key, 3))
    if own.sharpening or own.lopsidedness:
        fine = z - blurred(z, 1)
        z = (
            z
            + own.sharpening * fine
            + own.lopsidedness * lean * (abs(fine) - blurred(abs(fine), 1))
        )
    bank = _BANK * texture.relief / (texture.stride >> octave)
    return drained(z, aspect, own.filling, own.breaching, bank)

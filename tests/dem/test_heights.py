import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import terrain_pipeline as tp
from tests.dem.forms import FEET, US_FOOT, netcdf

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.mark.parametrize(
    ("declared", "factor", "offset"),
    [
        ({"set": {"scales": 0.5, "offsets": -100}}, 0.5, -100),
        ({"set": {"units": "ft"}}, 0.3048, 0),
        ({"set": {"units": "Feet", "scales": 2, "offsets": 10}}, 0.6096, 3.048),
        ({"crs": "EPSG:26910+6360"}, US_FOOT, 0),
        (FEET | {"crs": "EPSG:2286+5703"}, 1, 0),
    ],
)
def test_declared_scale_offset_and_unit_are_applied(heights, save, declared, factor, offset):
    assert_allclose(tp.read_dem(save(heights, **declared)), heights * factor + offset, rtol=3e-7)


@pytest.mark.parametrize("doubt", [FEET, {"set": {"units": "fathoms"}}])
def test_heights_of_doubtful_unit_ask_for_it(heights, save, doubt):
    path = save(heights, **doubt)
    with pytest.raises(ValueError, match="give z_unit"):
        tp.read_dem(path)
    assert_array_equal(tp.read_dem(path, z_unit="M"), heights)
    assert_array_equal(tp.read_dem(path, z_unit=2), 2 * heights)


@pytest.mark.parametrize(
    ("encoding", "colour", "height"),
    [("terrarium", (137, 219, 68), 2523.265625), ("Terrain-RGB", (1, 150, 136), 407.2)],
)
@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_colours_decode_to_heights(tmp_path, encoding, colour, height, mode):
    image = Image.new("RGBA", (4, 3), colour)
    image.putpixel((1, 0), (0, 0, 0, 0))
    (image.quantize() if mode == "P" else image).save(path := tmp_path / "tile.png")
    with pytest.raises(ValueError, match=r"colour image.*encoding"):
        tp.read_dem(path, spacing=30)
    with pytest.raises(ValueError, match="give spacing"):
        tp.read_dem(path, encoding=encoding)
    dem = tp.read_dem(path, encoding=encoding, spacing=30)
    assert_allclose(dem[0, :2], [height, np.nan], rtol=1e-7)


def test_every_level_of_a_heightmap_is_a_height(tmp_path):
    levels = np.array([[0, 65535, 9], [32767, 9999, 1], [2, 3, 4]], "<u2")
    Image.fromarray(levels).save(tmp_path / "map.png")
    levels.tofile(tmp_path / "map.r16")
    for name in ("map.png", "map.r16"):
        assert_array_equal(tp.read_dem(tmp_path / name, spacing=1, z_unit=0.5), levels / 2)


def test_one_of_several_grids_is_chosen_by_layer(heights, save, tmp_path):
    bands = save(np.stack([heights, heights + 1]))
    variables = netcdf(tmp_path / "two.nc", {"bed": (heights, {}), "ice": (heights + 1, {})})
    for path, layer in ((bands, 2), (variables, "ice")):
        with pytest.raises(ValueError, match="with layer"):
            tp.read_dem(path)
        assert_array_equal(tp.read_dem(path, layer=layer), heights + 1)

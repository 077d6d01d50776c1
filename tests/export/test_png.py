import numpy as np
import pytest
from PIL import Image

from terrain_pipeline.export.png import write_png


@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 7), "u2"), ((1, 1), "u1"), ((5, 7, 3), "u1"), ((7, 5, 4), "u1")]
)
def test_pillow_reads_the_same_pixels(tmp_path, shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    write_png(np.asfortranarray(pixels), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        image.verify()
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(image, pixels)

import numpy as np

import terrain_pipeline as tp
from terrain_pipeline.export.files import write


def test_raw_is_r16_under_unitys_name(tmp_path):
    tile = tp.generate("fbm", size=33)
    for name in ("a.raw", "a.r16"):
        write(tile, tmp_path / name)
    assert (tmp_path / "a.raw").read_bytes() == (tmp_path / "a.r16").read_bytes()
    assert np.array_equal(tp.read_dem(tmp_path / "a.raw"), tp.read_dem(tmp_path / "a.r16"))

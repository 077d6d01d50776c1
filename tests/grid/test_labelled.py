import subprocess
import sys

import numpy as np
import xarray as xr

from terrain_pipeline.grid.labelled import label


def test_label_gives_what_xarrays_own_constructor_does():
    heights, dims, attrs = np.ones((2, 3), np.float32), ("seed", "x"), {"units": "m"}
    coords = {
        "seed": (("seed",), np.array([1, 2**62 + 1]), {}),
        "x": (("x",), np.arange(3.0), attrs),
        "hurst": (("seed",), np.array([0.1, 0.2]), {}),
        "relief": ((), 5.0, attrs),
    }
    ours, theirs = (
        label(heights, dims, coords, attrs),
        xr.DataArray(heights, coords, dims, "elevation", attrs),
    )
    xr.testing.assert_identical(ours, theirs)
    xr.testing.assert_identical(ours.sel(x=1) + theirs, theirs.sel(x=1) + theirs)
    ours.attrs.clear(), ours.x.attrs.clear(), ours.relief.attrs.clear()
    assert attrs == {"units": "m"}


def test_reading_and_writing_a_grid_in_memory_import_no_dask_array(tmp_path):
    code = (
        "import sys, terrain_pipeline as tp; from terrain_pipeline.export.files import write;"
        "[write(tp.read_dem('sample:jacksboro'), 'a.' + e) for e in ('tif', 'npy', 'png')];"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "xarray" in modules
    assert "dask.array" not in modules

import numpy as np
import xarray as xr

import terrain_pipeline as tp


def test_lazy_heights_are_computed_together_with_other_dask_arrays():
    world, whole = (make("diamond_square", size=33) for make in (tp.world, tp.generate))
    both = xr.Dataset({"heights": world, "doubled": world * 2}).compute()
    np.testing.assert_array_equal(both.doubled, both.heights * 2)
    total = xr.apply_ufunc(np.add, world, world * 2, dask="parallelized")
    np.testing.assert_array_equal(total, whole + whole * 2)

"""No bit of a tile changes without a new version of its algorithm, nor with the CPU."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from terrain_pipeline.generators.catalogue import GENERATORS, generator_class
from tests.pinned.pins import PINS, current
from tests.sweeps import ROOT


@pytest.mark.parametrize("name", GENERATORS)
def test_seeded_tiles_are_as_pinned(name):
    pinned = json.loads(PINS.read_text())
    for key, found in current([name]).items():
        assert key in pinned, "pin the new version: python -m tests.pinned.pins"
        if tolerance := generator_class(name).tolerance:
            np.testing.assert_allclose(found, pinned[key], rtol=0, atol=tolerance * np.ptp(found))
        else:
            assert found == pinned[key], f"the tiles of {name} have changed: raise its version"


@pytest.mark.portability
def test_the_pins_hold_on_a_cpu_without_vector_extensions(tmp_path):
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    }
    line = [sys.executable, "-m", "pytest", "-q", "tests/pinned"]
    subprocess.run(line, cwd=ROOT, env=os.environ | plain, check=True)

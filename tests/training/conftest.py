import os
import shutil
from importlib import import_module

import pytest

from tests.sweeps import sweep


@pytest.fixture(scope="session")
def torch():
    """PyTorch is optional, except in CI, where a skip would hide that nothing was tested."""
    return import_module("torch") if os.environ.get("CI") else pytest.importorskip("torch")


@pytest.fixture(scope="session")
def grid(tmp_path_factory):
    """A run's folder: 2 generators x 3 H x 40 seeds."""
    generators = ["diamond_square", "fbm"]
    output = tmp_path_factory.mktemp("grid")
    return sweep(output, generators=generators, hurst=[0.2, 0.5, 0.8], seeds=40).folder.path


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A run's folder in which each of 20,000 seeds draws its H and relief: 5 shards, 2 chunks."""
    return sweep(
        tmp_path_factory.mktemp("drawn"),
        hurst={"uniform": [0.1, 0.9]},
        relief={"log_uniform": [10, 1000]},
        seeds={"start": 2**62, "count": 20_000},
        size=17,
    ).folder.path


@pytest.fixture
def copy(grid, tmp_path):
    """A store to damage."""
    return shutil.copytree(grid / "terrain.zarr", tmp_path / "terrain.zarr")

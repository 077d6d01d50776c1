import numpy as np
import pytest

import terrain_pipeline as tp
from terrain_pipeline.generators.catalogue import generator_class
from tests.sweeps import sweep
from tests.training.batches import assert_same, everything, joined

SETTINGS = {
    "generators": ["diamond_square", {"name": "fbm", "label": "true"}, "spectral"],
    "hurst": {"uniform": [0.1, 0.9]},
    "relief": {"log_uniform": [1, 100]},
    "statistics": ["hurst_estimate"],
    "spacing": [20, 30],
    "relief_length": 100,
}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("bare"), store_elevation=False, **SETTINGS).folder.path


def change_last_bit(monkeypatch, name):
    kind = generator_class(name)
    heights = kind.heights

    def other(self, batch, out=None):
        tiles = heights(self, batch, out)
        tiles.view(np.int32)[:, 3, 3] ^= 1
        return tiles

    monkeypatch.setattr(kind, "heights", other)


@pytest.mark.parametrize("options", [{}, {"generators": "true", "normalize": "dataset"}])
def test_regenerated_tiles_are_those_that_would_have_been_stored(bare, tmp_path, options):
    stored = sweep(tmp_path, **SETTINGS).folder.path
    assert_same(*(joined(tp.TerrainDataset(run, **options).batches(5)) for run in (bare, stored)))


def test_a_changed_algorithm_is_named_on_opening(bare, monkeypatch):
    kind = generator_class("fbm")
    version = kind.version
    monkeypatch.setattr(kind, "version", version + 1)
    with pytest.raises(ValueError, match=f"version {version} of fbm.*Install terrain-pipeline"):
        tp.TerrainDataset(bare)
    assert len(everything(tp.TerrainDataset(bare, generators="spectral"))["seed"]) == 6


@pytest.mark.parametrize("exact", [True, False])
def test_a_portable_generator_must_give_every_bit(bare, monkeypatch, exact):
    change_last_bit(monkeypatch, "fbm")
    with pytest.raises(OSError, match=r"generator=true, seed=1 .* does not match its checksum"):
        tp.TerrainDataset(bare, exact=exact)[7]


def test_another_machines_fft_is_refused_unless_the_user_accepts_it(bare, monkeypatch):
    expected = tp.TerrainDataset(bare)[-1]["elevation"]
    change_last_bit(monkeypatch, "spectral")
    with pytest.raises(OSError, match=r"spectral uses an FFT.*exact=False"):
        tp.TerrainDataset(bare)[-1]
    np.testing.assert_allclose(
        tp.TerrainDataset(bare, exact=False)[-1]["elevation"], expected, 1e-6
    )

import runpy
import sys

import numpy as np
import pytest
import yaml

import terrain_pipeline as tp
from tests.sweeps import ROOT, sweep
from tests.training.batches import everything


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = yaml.safe_load((ROOT / "config/examples/training.yaml").read_text())
    return sweep(tmp_path_factory.mktemp("example"), **config | {"seeds": 400}).folder.path


def test_the_amplitude_says_little_about_the_exponent(run):
    batch = everything(tp.TerrainDataset(run, generators="fbm"))
    tiles = batch["elevation"]
    for amplitude in (tiles.std(axis=(1, 2, 3)), np.diff(tiles).std(axis=(1, 2, 3))):
        assert np.corrcoef(np.log(amplitude), batch["hurst"])[0, 1] ** 2 < 0.12


def test_the_example_trains_and_prints_the_errors(run, torch, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_hurst.py", str(run), "--epochs", "1"])
    runpy.run_path(str(ROOT / "examples/train_hurst.py"), run_name="__main__")
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[1].split("`")[1] for row in rows] == ["diamond_square", "fbm", "hurst_estimate"]
    truth = everything(tp.TerrainDataset(run, "test", generators="fbm_exact"))
    error = np.sqrt(np.mean((truth["hurst_estimate"] - truth["hurst"]) ** 2))
    assert float(rows[2][3]) == pytest.approx(error, abs=6e-4)
    assert all(0 < float(row[3]) < 0.4 for row in rows)

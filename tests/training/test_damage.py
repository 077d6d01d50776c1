import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import terrain_pipeline as tp
from tests.sweeps import sweep
from tests.training.batches import assert_same, everything, flip_bit

SHARD = "elevation/c.1.2.0.0.0"
CHUNK_BYTES = 4 * 33**2 + 4
TILE, NAME = 205, "tile generator=fbm, hurst=0.8, seed=5 of"


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


DAMAGE = {
    "missing": lambda store: (store / SHARD).unlink(),
    "empty": lambda store: cut(store / SHARD, 0),
    "short": lambda store: cut(store / SHARD, 5 * CHUNK_BYTES + 100),
    "flipped": lambda store: flip_bit(store / SHARD, 5 * CHUNK_BYTES + 100),
    "swapped": lambda store: (store / "elevation/c.1.1.0.0.0").replace(store / SHARD),
}


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_is_an_error_that_names_the_tile(copy, damage, read_before):
    dataset = tp.TerrainDataset(copy)
    if read_before:
        everything(dataset)
    DAMAGE[damage](copy)
    with pytest.raises(OSError, match=NAME):
        dataset.__getitems__([0, TILE])
    assert dataset[0]["seed"] == 0


@pytest.mark.parametrize("key", [SHARD, "checksum/c.1.0.0", "hurst_estimate/c.1.0.0"])
@pytest.mark.parametrize("damage", [lambda path: flip_bit(path, -9), lambda path: cut(path, -1)])
def test_a_damaged_index_or_table_names_the_tile(copy, key, damage):
    damage(copy / key)
    with pytest.raises(OSError, match=NAME):
        tp.TerrainDataset(copy).__getitems__([0, TILE])


def test_a_flipped_bit_in_a_label_is_refused(copy):
    text = (copy / "zarr.json").read_bytes()
    flip_bit(copy / "zarr.json", text.index(b"[0.2, 0.5, 0.8]") + 3)
    with pytest.raises(OSError, match=r"provenance .* is damaged"):
        tp.TerrainDataset(copy)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_no_flipped_bit_of_a_shard_changes_what_is_read(tmp_path, compression):
    store = sweep(tmp_path, hurst=0.5, compression=compression).folder.store
    shard = store / "elevation/c.0.0.0.0.0"
    expected = everything(tp.TerrainDataset(store))

    @given(st.integers(0, 6 * CHUNK_BYTES))
    def check(place):
        flip_bit(shard, place)
        try:
            assert_same(everything(tp.TerrainDataset(store)), expected)
        except OSError as error:
            refused.append(str(error))
        finally:
            flip_bit(shard, place)

    refused = []
    check()
    assert len(refused) > 30
    assert all(message.startswith("tile generator=") for message in refused)


@pytest.mark.parametrize("reads", [0, 2])
@pytest.mark.parametrize("change", [{"relief": 7}, {"hurst": [0.7, 0.3]}, {"size": 17}])
def test_a_rebuilt_dataset_is_never_mixed_with_the_old(tmp_path, change, reads):
    dataset = tp.TerrainDataset(sweep(tmp_path).folder.path)
    for _ in range(reads):
        everything(dataset)
    sweep(tmp_path, replace=True, **change)
    for loader in (dataset, pickle.loads(pickle.dumps(dataset))):
        for index in range(len(loader)):
            with pytest.raises(OSError, match="was rebuilt since it was opened"):
                loader[index]


def test_a_loader_under_way_keeps_its_tiles_when_the_dataset_grows(tmp_path):
    dataset = tp.TerrainDataset(sweep(tmp_path).folder.path)
    before = [everything(dataset) for _ in range(2)][-1]
    sweep(tmp_path, seeds=20)
    assert_same(everything(dataset), before)

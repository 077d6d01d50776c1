import multiprocessing
from itertools import islice

import pytest

import terrain_pipeline as tp
from tests.training.batches import assert_same, everything, joined, names
from tests.training.test_damage import DAMAGE, NAME

WORKERS = {
    "none": {},
    "fork": {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120},
    "spawn": {"num_workers": 2, "multiprocessing_context": "spawn", "timeout": 120},
}


def stream(**options):
    return tp.TerrainStream("diamond_square", size=17, hurst={"uniform": [0.1, 0.9]}, **options)


@pytest.mark.parametrize("workers", WORKERS)
def test_each_epoch_visits_every_tile_once_cut_for_that_epoch(grid, torch, workers):
    dataset = tp.TerrainDataset(grid, "train", crop=16, augment=True)
    options = WORKERS[workers] | {"persistent_workers": workers != "none"}
    loader = torch.utils.data.DataLoader(dataset, 32, shuffle=True, **options)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        expected = everything(dataset)
        found = joined(loader)
        assert sorted(names(found)) == names(expected) != names(found)
        order = sorted(range(len(dataset)), key=names(found).__getitem__)
        assert_same({name: values[order] for name, values in found.items()}, expected)


def test_every_statistic_is_collated_to_a_tensor(grid, torch):
    dataset = tp.TerrainDataset(grid, statistics="all")
    batch = next(iter(torch.utils.data.DataLoader(dataset, 4)))
    assert {each.dtype for each in batch.values()} == {torch.float32, torch.int64, torch.bool}


def test_damage_reaches_the_parent_from_a_worker(copy, torch):
    DAMAGE["flipped"](copy)
    with pytest.raises(OSError, match=NAME):
        list(torch.utils.data.DataLoader(tp.TerrainDataset(copy), 64, **WORKERS["fork"]))


def test_a_rank_that_was_handed_the_dataset_has_its_own_epoch(grid):
    dataset = tp.TerrainDataset(grid, augment=True)
    rank = multiprocessing.get_context("fork").Process(target=dataset.set_epoch, args=(9,))
    rank.start()
    rank.join()
    assert (rank.exitcode, dataset.epoch) == (0, 0)


@pytest.mark.parametrize("workers", ["none", "fork"])
def test_a_resumed_stream_is_the_same_with_any_workers(torch, workers):
    expected = joined(islice(stream(rank=1, world_size=2).batches(8), 3, 8))
    resumed = stream(rank=1, world_size=2, start=3 * 8 * 2)
    loader = torch.utils.data.DataLoader(resumed, 8, **WORKERS[workers])
    assert_same(joined(islice(loader, 5)), expected)


@pytest.mark.parametrize(
    ("workers", "persistent"), [("none", False), ("fork", False), ("fork", True), ("spawn", True)]
)
def test_each_loop_over_a_stream_is_a_new_epoch_that_can_be_resumed(torch, workers, persistent):
    endless, seen = stream(start=8), []
    options = WORKERS[workers] | {"persistent_workers": persistent}
    loader = torch.utils.data.DataLoader(endless, 8, **options)
    for epoch, batches in enumerate([3, 1, 4]):
        found = joined(islice(loader, batches))
        assert endless.epoch == epoch
        alone = stream(epoch=epoch, start=0 if epoch else 8)
        assert_same(found, joined(islice(alone.batches(8), batches)))
        seen += found["seed"].tolist()
    assert len(set(seen)) == 64
    assert_same(next(endless.batches(8)), next(stream(epoch=2).batches(8)))


def test_a_short_last_batch_is_new_in_each_loop_too(torch):
    options = WORKERS["fork"] | {"persistent_workers": True}
    loader = torch.utils.data.DataLoader(stream(), 4, sampler=range(6), **options)
    assert len({seed for _ in range(3) for seed in joined(loader)["seed"]}) == 18


def test_a_shuffled_subset_of_a_stream_is_a_fixed_set(torch):
    subset, order = torch.utils.data.Subset(stream(), range(24)), torch.Generator().manual_seed(0)
    loader = torch.utils.data.DataLoader(subset, 8, shuffle=True, generator=order)
    for _ in range(5):
        assert set(joined(loader)["seed"]) == set(next(stream().batches(24))["seed"])


def test_a_held_out_stream_repeats_so_that_epochs_can_be_compared(torch):
    loader = torch.utils.data.DataLoader(stream(split="validation"), 8)
    assert_same(joined(islice(loader, 2)), joined(islice(loader, 2)))


def test_a_stream_held_by_an_iterable_dataset_is_new_in_each_loop(torch):
    class Wrapped(torch.utils.data.IterableDataset):
        endless = stream()

        def __iter__(self):
            return iter(self.endless)

    loader = torch.utils.data.DataLoader(Wrapped(), 8, **WORKERS["fork"])
    assert len({seed for _ in range(3) for seed in joined(islice(loader, 4))["seed"]}) == 96


def test_workers_that_iterate_over_a_wrapped_stream_do_not_overlap(torch):
    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(stream())

    found = joined(islice(torch.utils.data.DataLoader(Wrapped(), 8, **WORKERS["fork"]), 6))
    assert sorted(found["seed"]) == sorted(next(stream().batches(48))["seed"])

"""Run a plan as a dask graph, with a task for each piece of each block of tiles."""

import sys
from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from numpy.typing import NDArray

from terrain_pipeline.statistics.family import Floats, Statistic
from terrain_pipeline.statistics.plan import Plan, stack, unstack
from terrain_pipeline.threads import one_thread

# Up to this size, pieces may share chunks: even all of them held at once are only 512 MB.
_SHARED_CELLS = 2**27
# Beyond it, each piece makes its own, unless that takes this many times as many tasks.
_MAX_REPEATS = 16


def _summarise(window: NDArray[Any], plan: Plan, step: int) -> NDArray[np.object_]:
    """A block of objects that holds the step's result for a block of tiles."""
    with one_thread():
        result: list[Floats] = plan.summarise(step, stack(window))
    block = np.empty((1,) * (window.ndim - 2), object)
    block.flat[0] = (window.shape[:-2], result)
    return block


def _finish(*blocks: NDArray[Any], plan: Plan, record: np.dtype[Any]) -> NDArray[Any]:
    """A block of records that hold every statistic of a block of tiles."""
    shape = blocks[0].flat[0][0]
    values = unstack(plan.finish([block.flat[0][1] for block in blocks]), shape)
    records = np.empty(shape, record)
    for name in record.names or ():
        records[name] = values[name]
    return records


class _Apart:
    """A dask array that computes any part of itself on request, sharing nothing with others."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        return np.asarray(self.array[index].compute(scheduler="synchronous"))


def _may_repeat(tiles: Any, parts: list[Any]) -> bool:
    """Not if a cluster holds the chunks, or each piece needs them all, as ``z - z.mean()`` does."""
    if "distributed" in sys.modules and sys.modules["distributed"].futures_of(tiles):
        return False
    needed = parts[0].dask.cull(set(flatten(parts[0].__dask_keys__())))
    return len(needed) * len(parts) <= _MAX_REPEATS * len(tiles.dask)


def _windows(tiles: Any, plan: Plan) -> list[Any]:
    """The part of `tiles` for each step, with a whole piece in each chunk.

    Dask keeps a chunk until every piece that overlaps it is done, which for a large raster is
    most chunks at once. Reading a chunk a few times over keeps the memory flat.
    """
    parts = [tiles[..., *window] for window in plan.windows]
    chunks = (*tiles.chunks[:-2], -1, -1)
    if plan.grid.rows * plan.grid.columns <= _SHARED_CELLS or not _may_repeat(tiles, parts):
        return [part.rechunk(chunks) for part in parts]
    meta = np.empty((0,) * tiles.ndim, tiles.dtype)
    return [
        da.from_array(_Apart(p), chunks, f"apart-{p.name}", fancy=False, meta=meta) for p in parts
    ]


def run_lazily(tiles: Any, plan: Plan, described: Mapping[str, Statistic]) -> dict[str, Any]:
    """A dask array for each of the `described` statistics of the dask array `tiles`."""
    axes = tuple(range(tiles.ndim))
    leading = axes[:-2]
    blocks = []
    for step, part in enumerate(_windows(tiles, plan)):
        meta = np.empty((0,) * len(leading), object)
        summary = da.blockwise(
            _summarise, leading, part, axes, plan=plan, step=step, concatenate=True, meta=meta
        )
        blocks += [summary, leading]
    record = np.dtype([(name, s.dtype, s.shape) for name, s in described.items()])
    meta = np.empty((0,) * len(leading), record)
    records = da.blockwise(_finish, leading, *blocks, plan=plan, record=record, meta=meta)
    return {name: records[name] for name in described}

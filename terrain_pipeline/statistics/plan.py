"""The work of measuring tiles: summarise their pieces, merge the summaries, and finish."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.statistics.family import Family, Floats, Grid, Summary, Values
from terrain_pipeline.statistics.pieces import Cut, cuts
from terrain_pipeline.threads import spread

# The pixels in one thread's task: enough to hide Python's overhead, and few enough for the cache.
_TASK_PIXELS = 1_200_000
# Fewer take less time than starting threads.
_THREAD_PIXELS = 500_000


class Plan:
    """The work of measuring tiles on one grid: `summarise` each of `steps`, then `finish`."""

    def __init__(self, grid: Grid, families: Sequence[Family]) -> None:
        self.grid, self.families = grid, families
        by_cut: dict[Cut, list[Summary]] = {}
        for summary in dict.fromkeys(summary for each in families for summary in each.summaries):
            for cut in cuts(grid, summary.side):
                by_cut.setdefault(cut, []).append(summary)
        self.steps = list(by_cut.items())
        self.windows = [cut.window(max(s.halo for s in some)) for cut, some in self.steps]

    def summarise(self, step: int, window: NDArray[Any]) -> list[Floats]:
        """Reduce the part of some tiles, (n, y, x), that is at ``windows[step]``."""
        cut, summaries = self.steps[step]
        piece = cut.piece(window, self.grid)

        def reduce(summary: Summary) -> Floats:
            with np.errstate(all="ignore"):  # infinite heights are voids
                return summary.reduce(piece)

        if piece.heights.size < _THREAD_PIXELS:
            return [reduce(summary) for summary in summaries]
        return spread(reduce, summaries)

    def finish(self, results: Sequence[Sequence[Floats]]) -> Values:
        """Each statistic of each tile, from the results of every step."""
        parts: dict[Summary, list[Floats]] = {}
        for (_, summaries), result in zip(self.steps, results, strict=True):
            for summary, part in zip(summaries, result, strict=True):
                parts.setdefault(summary, []).append(part)
        values: Values = {}
        with np.errstate(all="ignore"):  # what is undefined is NaN
            merged = {s: p[0] if len(p) == 1 else s.merge(np.stack(p)) for s, p in parts.items()}
            for each in self.families:
                values.update(each.finish(self.grid, *(merged[s] for s in each.summaries)))
        return values

    def run(self, tiles: NDArray[Any]) -> Values:
        """Measure tiles (n, y, x) in memory, on all cores."""

        def batch(some: NDArray[Any]) -> Values:
            def step(index: int) -> list[Floats]:
                return self.summarise(index, some[:, *self.windows[index]])

            return self.finish(spread(step, range(len(self.steps))))

        count = max(1, _TASK_PIXELS // (self.grid.rows * self.grid.columns))
        if len(tiles) <= count:
            return batch(tiles)
        batches = spread(batch, np.array_split(tiles, -(-len(tiles) // count)))
        return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


def stack(tiles: NDArray[Any]) -> NDArray[Any]:
    """Tiles (..., y, x) as (n, y, x)."""
    return np.asarray(tiles).reshape(math.prod(tiles.shape[:-2]), *tiles.shape[-2:])


def unstack(values: Values, shape: tuple[int, ...]) -> Values:
    """The statistics of `stack`ed tiles, over the leading `shape` that they had."""
    return {name: value.reshape(shape + value.shape[1:]) for name, value in values.items()}

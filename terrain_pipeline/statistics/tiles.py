"""Statistics of plain arrays of tiles."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.statistics.catalogue import FURTHER, STANDARD, family
from terrain_pipeline.statistics.family import Family, Floats, Grid, Statistic, Summary, Values
from terrain_pipeline.statistics.pieces import Cut, cuts
from terrain_pipeline.threads import spread
from terrain_pipeline.validation import as_list, lower_case, unknown

__all__ = ["Plan", "Statistic", "describe", "measure_tiles", "select"]

_SETS = {"standard": STANDARD, "all": STANDARD + FURTHER}
# The pixels in one thread's task: enough to hide Python's overhead, and few enough for the cache.
_TASK_PIXELS = 1_200_000


@cache
def _names(module: str, ndim: int) -> tuple[str, ...]:
    return tuple(family(module).describe(Grid.of((2,) * ndim, (1.0,))))


def _members(group: str, ndim: int) -> list[str]:
    return [name for module in _SETS[group] for name in _names(module, ndim)]


def select(statistics: str | Sequence[str], ndim: int) -> tuple[str, ...]:
    """The statistics meant by ``standard``, ``all`` or names, in a canonical order."""
    known = _members("standard", ndim)
    wanted: set[str] = set()
    for asked in as_list(statistics):
        name = lower_case(asked)
        if name != "standard" and name not in known:
            known = _members("all", ndim)
        if isinstance(name, str) and name in _SETS:
            wanted.update(_members(name, ndim))
        elif name in known:
            wanted.add(name)
        elif name in _members("all", 2):
            raise ValueError(f"the statistic {name!r} needs a surface, not a profile: leave it out")
        else:
            raise unknown("statistic", asked, [*_SETS, *known])
    if not wanted:
        raise ValueError("no statistic is named: give standard, all, or a list of names")
    return tuple(name for name in known if name in wanted)


def _families(names: Iterable[str], ndim: int) -> list[Family]:
    missing, found = set(names), []
    for module in _SETS["all"]:
        if missing and missing.intersection(_names(module, ndim)):
            missing.difference_update(_names(module, ndim))
            found.append(family(module))
    if missing:
        raise unknown("statistic", min(missing), _members("all", ndim))
    return found


def describe(
    names: Sequence[str], shape: Sequence[int], spacing: Sequence[float]
) -> dict[str, Statistic]:
    """How each statistic of a tile of that shape is labelled and stored."""
    grid = Grid.of(tuple(shape), tuple(spacing))
    found = {k: v for each in _families(names, grid.ndim) for k, v in each.describe(grid).items()}
    return {name: found[name] for name in names}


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


@lru_cache(maxsize=64)
def plan(names: tuple[str, ...], grid: Grid) -> Plan:
    return Plan(grid, _families(names, grid.ndim))


def measure_tiles(tiles: NDArray[Any], spacing: Sequence[float], names: Sequence[str]) -> Values:
    """Each named statistic of tiles (n, y, x) or profiles (n, x), with a tile along axis 0.

    A tile's numbers never depend on its batch or on the threads. Callers that are one of many
    workers already should call this inside `threads.one_thread`.
    """
    grid = Grid.of(tiles.shape[1:], tuple(spacing))
    values = plan(tuple(names), grid).run(tiles.reshape(len(tiles), grid.rows, grid.columns))
    return {name: values[name] for name in names}

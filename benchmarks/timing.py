"""Fair timing: contenders take turns, and each keeps its best time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. `ratio` is how many times better we are, and should reach `target`.

    "At most 3 times the baseline's cost" is a target of 1/3. A row with no target shows a limit.
    """

    job: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


@contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on so many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def race(
    *contenders: Callable[[], object],
    repeats: int = 7,
    cores: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Each contender's best seconds on `clock`, after a call to warm it."""
    best = [float("inf")] * len(contenders)
    with pinned(cores):
        for contender in contenders:
            contender()
        for _ in range(repeats):
            for index, contender in enumerate(contenders):
                start = clock()
                contender()
                best[index] = min(best[index], clock() - start)
    return best

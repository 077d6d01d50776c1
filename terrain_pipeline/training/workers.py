"""Which of many processes this is. PyTorch is asked only if the user has imported it."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from multiprocessing import RawValue
from multiprocessing.context import get_spawning_popen
from typing import Any

from terrain_pipeline.threads import one_thread
from terrain_pipeline.training.items import whole


def worker() -> tuple[int, int]:
    """This process's number among the workers of a `DataLoader`, and how many they are."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


def own_cores() -> AbstractContextManager[None]:
    """All cores for a process that is alone, and one for each of several workers."""
    return one_thread() if worker()[1] > 1 else nullcontext()


def checked_rank(rank: object, world_size: object) -> tuple[int, int]:
    number, count = whole("rank", rank), whole("world_size", world_size, 1)
    if number >= count:
        raise ValueError(f"rank: {number} is not below the world_size of {count}")
    return number, count


def launched_rank() -> tuple[int, int]:
    """The rank and world size of `torch.distributed`, or else those that `torchrun` exports."""
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return checked_rank(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return 0, 1


class Epoch:
    """A number that workers see change, even those that were started earlier and persist."""

    def __init__(self, value: int = 0) -> None:
        self._cell, self._owner = RawValue("q", value), os.getpid()

    def get(self) -> int:
        return int(self._cell.value)

    def set(self, value: int) -> None:
        if self._owner == os.getpid():
            self._cell.value = value
        else:  # a rank that was handed the dataset must not turn the epoch of the others
            self._cell, self._owner = RawValue("q", value), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        # Shared memory can be handed only to a process that is being started.
        return (
            (object.__new__, (Epoch,), vars(self))
            if get_spawning_popen()
            else (Epoch, (self.get(),))
        )

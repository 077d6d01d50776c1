"""Heights that can give any window for the cost of that window."""

from abc import ABC, abstractmethod

import numpy as np

from terrain_pipeline.dem.raster import Heights


class Surface(ABC):
    """A 2-D array whose heights are made when it is sliced."""

    ndim = 2
    dtype = np.dtype(np.float32)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def read(self, rows: range, columns: range) -> Heights:
        """A new array of these rows and columns, of which there is at least one each."""

    def __getitem__(self, key: tuple[slice | int, slice | int]) -> Heights:
        picked = [range(size)[index] for size, index in zip(self.shape, key, strict=True)]
        shape = [len(some) for some in picked if isinstance(some, range)]
        if 0 in shape:
            return np.empty(shape, np.float32)
        ranges = (some if isinstance(some, range) else range(some, some + 1) for some in picked)
        return self.read(*ranges).reshape(shape)

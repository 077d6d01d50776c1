"""Heights that can give any window for the cost of that window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Read = Callable[..., NDArray[np.float32]]
"""Takes a range of at least one point for each dimension, and gives a new array of those."""


@dataclass(frozen=True)
class Window:
    """Part of a source: for each dimension, the points that it takes. Indexing reads them."""

    read: Read
    axes: tuple[range | int, ...]
    dtype = np.dtype(np.float32)

    @classmethod
    def whole(cls, read: Read, shape: Sequence[int]) -> Self:
        return cls(read, tuple(map(range, shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes if isinstance(axis, range))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def narrowed(self, key: tuple[Any, ...]) -> Self:
        picks = iter(key)
        axes = (
            axis[next(picks, slice(None))] if isinstance(axis, range) else axis
            for axis in self.axes
        )
        return replace(self, axes=tuple(axes))

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[np.float32]:
        part = self.narrowed(key)
        if 0 in part.shape:
            return np.empty(part.shape, np.float32)
        ranges = (axis if isinstance(axis, range) else range(axis, axis + 1) for axis in part.axes)
        return self.read(*ranges).reshape(part.shape)

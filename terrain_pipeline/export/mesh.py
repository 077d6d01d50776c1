"""Triangle meshes of plain arrays of heights, in metres, with x east, y north and z up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrain_pipeline.grid.hillshade import normals

Vectors = NDArray[np.float32]
Faces = NDArray[np.uint32]

# A solid's thickness under its lowest point, as a fraction of its longer side.
_BASE = 0.02


def grid_faces(rows: int, columns: int) -> Faces:
    """Two triangles for each square of a row-major grid, anticlockwise from above."""
    index = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)
    faces = np.empty((rows - 1, columns - 1, 6), np.uint32)
    for corner, offset in enumerate((0, columns, 1, 1, columns, columns + 1)):
        np.add(index[:-1, :-1], offset, out=faces[..., corner])
    return faces.reshape(-1, 3)


def grid_vertices(heights: ArrayLike, spacing: Sequence[float]) -> Vectors:
    """A point for each cell in row-major order. The south-west one is at x = y = 0."""
    rows, columns = np.shape(heights)
    vertices = np.empty((rows, columns, 3), np.float32)
    vertices[..., 0] = np.arange(columns) * spacing[1]
    vertices[..., 1] = np.arange(rows)[::-1, None] * spacing[0]
    vertices[..., 2] = heights
    return vertices.reshape(-1, 3)


def grid_normals(heights: ArrayLike, spacing: Sequence[float]) -> Vectors:
    """The upward unit normal at each of `grid_vertices`. Beside a void, it is taken as level."""
    vectors = np.stack(normals(heights, spacing), axis=-1).reshape(-1, 3)
    vectors[np.isnan(vectors[:, 0] + vectors[:, 1])] = 0, 0, 1
    return vectors


def face_normals(corners: Vectors) -> Vectors:
    """The unit normal of each anticlockwise triangle in (face, corner, axis); 0 if it is a line."""
    a, b, c = np.ascontiguousarray(corners.transpose(1, 2, 0), np.float64)
    (ux, uy, uz), (vx, vy, vz) = b - a, c - a
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    scale = 1 / np.sqrt(x * x + y * y + z * z + np.finfo(np.float64).tiny)
    return np.stack([x * scale, y * scale, z * scale], axis=1, dtype=np.float32)


def surface_faces(heights: ArrayLike) -> tuple[Faces, NDArray[np.bool_] | slice]:
    """The triangles that touch no void, and which of `grid_vertices` to keep for them."""
    valid = np.isfinite(heights)
    faces = grid_faces(*valid.shape)
    if valid.all():
        return faces, slice(None)
    faces = faces[valid.ravel()[faces].all(axis=1)]
    kept = np.zeros(valid.size, bool)
    kept[faces] = True
    return (np.cumsum(kept) - 1).astype(np.uint32)[faces], kept


def solid(heights: ArrayLike, spacing: Sequence[float]) -> tuple[Vectors, Faces]:
    """A watertight block with walls and a flat base. Voids are filled to the lowest height."""
    heights = np.asarray(heights, np.float32)
    valid = np.isfinite(heights)
    lowest = heights[valid].min()
    top = grid_vertices(np.where(valid, heights, lowest), spacing)
    index = np.arange(len(top)).reshape(heights.shape)
    # Anticlockwise from above: down the west side, then along the south, east and north.
    rim = np.concatenate([index[:-1, 0], index[-1, :-1], index[:0:-1, -1], index[0, :0:-1]])
    extent = top[rim, :2].max(axis=0)
    base = np.vstack([top[rim], [*extent / 2, 0]]).astype(np.float32)
    base[:, 2] = lowest - max(_BASE * extent.max(), 1e-5 * abs(lowest))

    below = len(top) + np.arange(len(rim))
    rim_next, below_next = np.roll(rim, -1), np.roll(below, -1)
    centre = np.full_like(below, len(top) + len(rim))
    closing = [(rim, below, below_next), (rim, below_next, rim_next), (centre, below_next, below)]
    faces = [grid_faces(*heights.shape), *(np.stack(corners, axis=1) for corners in closing)]
    return np.vstack([top, base]), np.vstack(faces, dtype=np.uint32, casting="unsafe")

"""glTF, OBJ and STL, in metres."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from terrain_pipeline.export import mesh
from terrain_pipeline.export.picture import height_colours
from terrain_pipeline.export.style import Style
from terrain_pipeline.grid.spacing import ground_spacing

# OBJ and STL are written so many rows at a time. trimesh would hold several copies of the file.
_BLOCK = 2**13
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def _stretched(elevation: xr.DataArray, style: Style) -> NDArray[np.float32]:
    heights: NDArray[np.float32] = elevation.values.astype(np.float32) * (style.exaggeration or 1)
    if not np.isfinite(heights).any():
        raise ValueError("every cell is a void, so there is no mesh to make: check the selection")
    return heights


def _y_up(vectors: mesh.Vectors) -> mesh.Vectors:
    """East, up and south: the right-handed axes of glTF, and by custom of OBJ."""
    return vectors[:, [0, 2, 1]] * np.array([1, 1, -1], np.float32)


def _surface(
    heights: NDArray[np.float32], spacing: tuple[float, ...]
) -> tuple[Any, mesh.Faces, Any]:
    faces, kept = mesh.surface_faces(heights)
    if not len(faces):
        raise ValueError("every triangle touches a void, so there is no mesh: write a raster")
    return _y_up(mesh.grid_vertices(heights, spacing)[kept]), faces, kept


def _matte(tree: dict[str, Any]) -> None:
    """glTF's default material is a metal, which viewers draw nearly black."""
    tree["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0}, "doubleSided": True}]
    tree["meshes"][0]["primitives"][0]["material"] = 0


def write_gltf(elevation: xr.DataArray, path: Path, style: Style) -> None:
    from trimesh import Trimesh

    elevation = elevation.compute()
    heights, spacing = _stretched(elevation, style), ground_spacing(elevation)
    vertices, faces, kept = _surface(heights, spacing)
    normals = _y_up(mesh.grid_normals(heights, spacing)[kept])
    colours = height_colours(elevation.values, sea_level=style.sea_level, linear=True)
    surface: Any = Trimesh(
        vertices, faces, None, normals, vertex_colors=colours.reshape(-1, 3)[kept], process=False
    )
    options = {"include_normals": True, "tree_postprocessor": _matte}
    if path.suffix.lower() == ".glb":
        path.write_bytes(surface.export(file_type="glb", **options))
    else:
        files = surface.export(file_type="gltf", embed_buffers=True, **options)
        path.write_bytes(files["model.gltf"])


def _blocks(rows: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))


def write_obj(elevation: xr.DataArray, path: Path, style: Style) -> None:
    spacing = ground_spacing(elevation)
    vertices, faces, _ = _surface(_stretched(elevation, style), spacing)
    # A hundred-thousandth of a cell, and a tenth of a millimetre at the least.
    digits = max(4, 5 - int(np.floor(np.log10(min(spacing)))))
    vertex, face = f"v{f' %.{digits}f' * 3}\n".encode(), b"f %d %d %d\n"
    with path.open("wb") as file:
        file.write(b"# metres; x east, y up, z south\n")
        for line, rows in ((vertex, vertices), (face, faces + 1)):
            for block in _blocks(rows):
                file.write(line * len(block) % tuple(block.ravel().tolist()))


def write_stl(elevation: xr.DataArray, path: Path, style: Style) -> None:
    vertices, faces = mesh.solid(_stretched(elevation, style), ground_spacing(elevation))
    with path.open("wb") as file:
        file.write(bytes(80) + len(faces).to_bytes(4, "little"))
        for block in _blocks(faces):
            facets = np.zeros(len(block), _STL_FACET)
            facets["corners"] = corners = vertices.take(block, axis=0)
            facets["normal"] = mesh.face_normals(corners)
            file.write(facets.data)

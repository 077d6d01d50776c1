"""The options of every command that writes terrain to a file, and lists of numbers."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from terrain_pipeline.cli.dem_options import split_list
from terrain_pipeline.cli.output import show

OUTPUT_HELP = (
    "The file, by its extension: .png or .jpg (a shaded relief), .tif, .nc, .npy, .zarr, .r16, "
    ".raw, "
    ".glb, .gltf, .obj or .stl; for a profile .png, .svg, .pdf, .csv, .nc, .npy or .zarr. "
    "A name such as 'h{hurst}_{seed}.tif' gives each tile a file."
)
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=OUTPUT_HELP)]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]
Heightmap = Annotated[
    bool,
    typer.Option("--heightmap", help="Write a .png as 16-bit heights, not as a shaded relief."),
]
Exaggeration = Annotated[
    float | None, typer.Option(metavar="FACTOR", help="Stretch a mesh or a picture upwards.")
]
SeaLevel = Annotated[
    float | None, typer.Option(metavar="M", help="Colour a picture or glTF blue up to this height.")
]

_MAX_RANGE = 10**7


def required(output: Path | None) -> Path:
    if output is None:
        raise ValueError("give the file to write with -o, such as -o terrain.png")
    return output


def numbers(key: str, text: str) -> list[float]:
    """The numbers in ``0.3,0.7`` or ``0..7``. Whole ones stay exact, however large."""
    found: list[float] = []
    for item in split_list(text):
        if ends := re.fullmatch(r"(\d+)\.\.(\d+)", item):
            if not 0 <= int(ends[2]) - int(ends[1]) < _MAX_RANGE:
                raise ValueError(f"{key}: {item} must ascend, by less than {_MAX_RANGE:,}")
            found += range(int(ends[1]), int(ends[2]) + 1)
            continue
        try:
            found.append(int(item) if item.isdecimal() else float(item))
        except ValueError:
            raise ValueError(
                f"{key}: {item!r} is not a number: give one, a list such as 1,2 or a range "
                "such as 0..7"
            ) from None
    return found


def show_files(files: Sequence[Path], as_json: bool) -> None:
    if as_json:
        show({"files": list(map(str, files))}, as_json)
    else:
        print(*files, sep="\n")

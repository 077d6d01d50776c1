"""The options of every command that writes terrain to a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from terrain_pipeline.cli.output import show

OUTPUT_HELP = (
    "The file, by its extension: .png or .jpg (a shaded relief), .tif, .nc, .npy, .zarr, .r16, "
    ".raw, .glb, .gltf, .obj or .stl; for a profile .png, .svg, .pdf, .csv, .nc, .npy or .zarr. "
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


def required(output: Path | None) -> Path:
    if output is None:
        raise ValueError("give the file to write with -o, such as -o terrain.png")
    return output


def show_files(files: Sequence[Path], as_json: bool) -> None:
    if as_json:
        show({"files": list(map(str, files))}, as_json)
    else:
        print(*files, sep="\n")

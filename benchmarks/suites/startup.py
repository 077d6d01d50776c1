"""Whole commands on two cores, beside the imports that they cannot do without."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import cost, program, scratch
from benchmarks.timing import Row

TERRAIN, PYTHON = program("terrain"), (sys.executable, "-c")
# The first kernel to load brings in most of numba.
IMPORTS = "import numba, xarray; numba.core.registry.cpu_target.target_context.refresh()"


def _best(folder: Path, *line: object, repeats: int = 2) -> float:
    return min(cost(*line, cwd=folder).seconds for _ in range(repeats))


def rows() -> Iterator[Row]:
    with scratch() as folder:
        bare = _best(folder, *PYTHON, "pass", repeats=10)
        asked = _best(folder, TERRAIN, "--help", repeats=5)
        yield Row("`terrain --help`", asked, "a bare Python start", bare, 1 / 20)

        floor = "importing numba and xarray", _best(folder, *PYTHON, IMPORTS)
        line = TERRAIN, "generate", "fbm", "--size", "200,300", "--force", "-o", "small.npy"
        cached = "env", f"NUMBA_CACHE_DIR={folder / 'cache'}", *line
        first, second = _best(folder, *cached, repeats=1), _best(folder, *cached)
        yield Row("`terrain generate fbm`, 200 x 300, first use, which compiles", first, *floor)
        yield Row("`terrain generate fbm`, 200 x 300", second, *floor)

        commands = {
            "`terrain generate fbm`, 4097² as GeoTIFF": "generate fbm --size 4097 -o a.tif --force",
            "`terrain measure`, GeoTIFF of 4097²": "measure a.tif",
        }
        for job, words in commands.items():
            yield Row(job, _best(folder, TERRAIN, *words.split()), *floor)

        ours = _best(folder, TERRAIN, "export", "a.tif", "-o", "b.tif", "--force")
        theirs = _best(folder, program("rio"), "convert", "a.tif", "c.tif", "--overwrite")
        yield Row("`terrain export`, GeoTIFF of 4097²", ours, "`rio convert`", theirs)

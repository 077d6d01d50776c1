"""Numbers in text files. GDAL parses them at half the speed, and reads a word as a height of 0."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import urlopen

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from terrain_pipeline.dem.locations import is_url, short_name
from terrain_pipeline.dem.raster import damaged

# Besides those that pandas knows, such as NaN, NA, null and #N/A.
_VOIDS = ["NAN", "-NAN", "Nan", "na", "Null"]


@contextmanager
def unpacked(location: str) -> Iterator[Any]:
    """The bytes of a file or URL, or of the one file in it if it is a ``.gz`` or ``.zip``."""
    name = short_name(location)
    try:
        with ExitStack() as stack:
            if is_url(location):
                file = stack.enter_context(urlopen(location, timeout=60))
            else:
                file = stack.enter_context(Path(location).open("rb"))
            if name.lower().endswith(".gz"):
                file = gzip.GzipFile(fileobj=file)
            elif name.lower().endswith(".zip"):
                archive = zipfile.ZipFile(io.BytesIO(file.read()) if is_url(location) else file)
                members = [member for member in archive.infolist() if not member.is_dir()]
                if len(members) != 1:
                    raise ValueError(f"{name} holds {len(members)} files: unpack the one to read")
                file = archive.open(members[0])
            yield file
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(name, error) from None
    except (URLError, HTTPException) as error:
        cause = error if isinstance(error, URLError) else type(error).__name__  # it may be private
        raise OSError(f"could not fetch {name} ({cause}): check the URL, or download it") from None


def parse_columns(
    content: bytes, name: str, columns: list[int], **layout: Any
) -> list[NDArray[np.float64]]:
    """These columns of a table, with NaN for voids. `layout` is as `pandas.read_csv` takes it."""
    try:
        table = pd.read_csv(
            io.BytesIO(content),
            header=None,
            dtype=dict.fromkeys(columns, np.float64),
            na_values=_VOIDS,
            encoding_errors="replace",
            **layout,
        )
    except pd.errors.EmptyDataError:
        return []
    except ValueError as error:
        if not (word := re.search(r"to float: (.*)", str(error))):
            raise damaged(name, str(error).strip()) from None
        raise OSError(
            f"{name} has {word[1]:.40} among its numbers: replace it with a number, or with NaN "
            "for a void"
        ) from None
    if max(columns) >= table.shape[1]:
        raise damaged(name, "its first row lacks a column")
    return [table[column].to_numpy() for column in columns]

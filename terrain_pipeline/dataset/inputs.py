"""A sweep's real terrain as inputs: known by checksum, and recorded without anything private."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from terrain_pipeline.dem.locations import is_url
from terrain_pipeline.dem.options import DemOptions

Checksums = dict[str, dict[str, str]]
"""By label, the SHA-256 of each local file of a source."""


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        kind = ValueError if isinstance(error, ValueError) else OSError
        raise kind(f"real: {label}: {error}") from None


def _shareable_source(source: str) -> str:
    if is_url(source):
        url = urlsplit(source)
        return urlunsplit((url.scheme, url.netloc.rpartition("@")[2], url.path, "", ""))
    path = Path(source)
    return path.name if path.is_absolute() or ".." in path.parts or source[0] == "~" else source


def shareable(options: DemOptions) -> dict[str, Any]:
    """`options` with no password, no signature, and no folder outside the working one."""
    values = options.model_dump(mode="json", exclude_defaults=True)
    if isinstance(options.source, str):
        return values | {"source": _shareable_source(options.source)}
    return values | {"source": list(map(_shareable_source, options.source))}


def _files(options: DemOptions) -> list[Path]:
    from terrain_pipeline.dem.sources import source_files

    return source_files(options)


def checksums(real: Mapping[str, DemOptions]) -> Checksums:
    found: Checksums = {label: {} for label in real}
    for label, options in real.items():
        with _naming(label):
            for path in _files(options):
                name = path.name + f" ({len(found[label])})" * (path.name in found[label])
                with path.open("rb") as file:
                    found[label][name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def check_readable(real: Mapping[str, DemOptions]) -> None:
    """Refuse a source that lacks an option or is no raster, from its headers alone."""
    from terrain_pipeline.dem.sources import open_rasters

    for label, options in real.items():
        with _naming(label):
            open_rasters(options)


def available(real: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a provenance's sources whose files are here."""
    here = {}
    for label, options in real.items():
        with suppress(OSError):
            if _files(DemOptions.parse(options)):
                here[label] = options
    return here

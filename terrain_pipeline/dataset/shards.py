"""Zarr v3 shards of float32 tiles, written and read a tile at a time.

A shard is its chunks, then an (offset, length) pair of uint64 for each, and every chunk and the
index end in their CRC-32C. Streaming that straight from the generator's buffer is several times
faster than a general writer, and gives the bytes that zarr-python gives.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import xxhash
from numpy.typing import NDArray

ABSENT = 2**64 - 1
CRC_BYTES = 4


def blosc_settings(compression: str) -> dict[str, Any]:
    """The configuration of Zarr's blosc codec. Shuffling gathers the floats' exponents."""
    return {"cname": compression, "clevel": 1, "shuffle": "shuffle", "typesize": 4, "blocksize": 0}


def tile_checksums(tiles: NDArray[np.float32]) -> NDArray[np.uint64]:
    """The XXH3-64 hash of each tile's bytes."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, tiles), np.uint64, len(tiles))


def _crc(data: Any) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(CRC_BYTES, "little")


def _compress(tile: NDArray[np.float32], compression: str) -> NDArray[np.uint8]:
    from numcodecs import blosc

    blosc.use_threads = False  # its threads would order the blocks differently on each run
    level = blosc_settings(compression)["clevel"]
    return np.frombuffer(blosc.compress(tile, compression.encode(), level, blosc.SHUFFLE), np.uint8)


def write_shard(
    path: Path, batches: Iterable[NDArray[np.float32]], capacity: int, compression: str
) -> None:
    """Write the tiles of `batches`, in order, as a shard with room for `capacity`."""
    lengths: list[int] = []
    with path.open("wb", buffering=0) as file:
        for tiles in batches:
            chunks = (
                list(tiles) if compression == "none" else [_compress(t, compression) for t in tiles]
            )
            lengths += [chunk.nbytes + CRC_BYTES for chunk in chunks]
            _write_all(file.fileno(), [piece for chunk in chunks for piece in (chunk, _crc(chunk))])
            _write_behind(file.fileno())
        index = np.full((capacity, 2), ABSENT, "<u8")
        index[: len(lengths), 0] = np.cumsum([0, *lengths[:-1]])
        index[: len(lengths), 1] = lengths
        _write_all(file.fileno(), [index, _crc(index)])
        os.fsync(file.fileno())
        _write_behind(file.fileno())


def _write_behind(descriptor: int) -> None:
    """Send what is written on to the disk, and free the memory of what has arrived.

    The disk then works while the next tiles are made, and a sweep cycles through a few pages of
    the system's cache instead of claiming them all.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _write_all(descriptor: int, pieces: list[Any]) -> None:
    limit = os.sysconf("SC_IOV_MAX")
    for start in range(0, len(pieces), limit):
        some = pieces[start : start + limit]
        written = os.writev(descriptor, some)
        if written < sum(memoryview(piece).nbytes for piece in some):
            rest = memoryview(b"".join(some))[written:]
            while rest:  # a full disk first cuts a write short, and raises on the next
                rest = rest[os.write(descriptor, rest) :]


def index_bytes(capacity: int) -> int:
    return 16 * capacity + CRC_BYTES


def decode_index(tail: bytes, capacity: int) -> NDArray[np.uint64]:
    """The (offset, length) of each chunk, from the last `index_bytes` of a shard."""
    if len(tail) != index_bytes(capacity) or _crc(tail[:-CRC_BYTES]) != tail[-CRC_BYTES:]:
        raise OSError("its shard is cut short, or its index is damaged")
    return np.frombuffer(tail, "<u8", 2 * capacity).reshape(capacity, 2)


def decode_tile(chunk: bytes, compression: str, checksum: int) -> NDArray[np.float32]:
    """A chunk's heights, flat, which must have the tile's `checksum`."""
    data = np.frombuffer(chunk, np.uint8)[:-CRC_BYTES]
    if _crc(data) != chunk[-CRC_BYTES:] or not data.size:
        raise OSError("its bytes are damaged")
    if compression != "none":
        from numcodecs import blosc

        data = np.frombuffer(blosc.decompress(data), np.uint8)
    if xxhash.xxh3_64_intdigest(data.data) != checksum:
        raise OSError("it does not match its checksum")
    return data.view("<f4")


class Shard:
    """An open local shard. Any damage is an `OSError`."""

    def __init__(self, path: Path, capacity: int, compression: str) -> None:
        try:
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:
            raise OSError("its shard is missing") from None
        self._compression = compression
        try:
            length = index_bytes(capacity)
            start = max(0, os.fstat(self._file.fileno()).st_size - length)
            self.index = decode_index(os.pread(self._file.fileno(), length, start), capacity)
        except OSError:
            self._file.close()
            raise

    def __enter__(self) -> "Shard":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def tile(self, slot: int, checksum: int) -> NDArray[np.float32]:
        offset, length = self.index[slot].tolist()
        if offset == ABSENT:
            raise OSError("its shard does not hold it")
        return decode_tile(
            os.pread(self._file.fileno(), length, offset), self._compression, checksum
        )


def damaged_slots(
    path: Path, capacity: int, compression: str, checksums: NDArray[np.uint64]
) -> dict[int, str]:
    """The tiles of a shard that are not the ones with these `checksums`, each with the cause."""
    causes = {}
    try:
        with Shard(path, capacity, compression) as shard:
            if (shard.index[len(checksums) :] != ABSENT).any():
                raise OSError("its shard holds tiles that are not the dataset's")
            for slot, checksum in enumerate(checksums.tolist()):
                try:
                    shard.tile(slot, checksum)
                except OSError as error:
                    causes[slot] = str(error)
    except OSError as error:
        return dict.fromkeys(range(len(checksums)), str(error))
    return causes

"""The folder of a sweep's results, and the pipeline's own state in it.

::

    terrain.zarr, statistics.csv, report.html, README.md
    .terrain/lock                  held by the run in progress
    .terrain/written/NAME.HASH     the documents that the pipeline wrote
    .terrain/previous.zarr/        the earlier dataset, between the two renames
    .terrain/work/next.zarr/       the dataset being built
    .terrain/work/parts/HASH       the records of each finished part
    .terrain/work/runs/TOKEN/      one run's frozen plan, and its files in the making
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout

from terrain_pipeline.dataset.store import METADATA, STORE_NAME, Store

DOCUMENTS = ("statistics.csv", "README.md", "report.html")
# File browsers leave these wherever they have been.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def acquire(path: Path, guarded: Path) -> FileLock:
    """Take the lock at `path`, which the system frees when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(f"another run is writing to {guarded}: wait for it to end") from None
    return lock


@contextmanager
def replacing(target: Path, scratch: Path) -> Iterator[Path]:
    """A new path in `scratch`, which takes the place of `target` if the block ends well."""
    temporary = scratch / f"{uuid.uuid4().hex}.tmp"
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def link(source: Path, target: Path, scratch: Path) -> None:
    """Give `target` the bytes of `source`, in no more space where there are hard links."""
    with replacing(target, scratch) as temporary:
        try:
            temporary.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, temporary)


def _content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]


def foreign(path: Path) -> ValueError:
    return ValueError(
        f"{path} was not written by the pipeline, or was edited since, and this run would "
        "replace it: move it, or choose another name or output"
    )


def check_store_is_ours(store: Path, known: set[str]) -> None:
    """Refuse a store that holds anything but the files with the keys `known`."""
    if store.is_symlink():
        raise ValueError(f"{store} is a link, which a run cannot replace: link its folder instead")
    for folder, _, names in os.walk(store):
        prefix = "" if folder == str(store) else f"{Path(folder).relative_to(store)}/"
        for name in names:
            if prefix + name not in known and name not in _LITTER:
                raise foreign(Path(folder, name))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / STORE_NAME
        self.state = path / ".terrain"
        self.lock = self.state / "lock"
        self.written = self.state / "written"
        self.previous = self.state / "previous.zarr"
        self.work = self.state / "work"
        self.next = self.work / "next.zarr"
        self.parts = self.work / "parts"
        self.runs = self.work / "runs"
        self._trash = self.state / "trash"

    def published(self) -> Store | None:
        """The latest whole dataset, even if a crash left it between the two renames."""
        for path in (self.store, self.previous):
            if os.path.lexists(path):
                if not (path / METADATA).exists():
                    raise foreign(path)
                return Store(path)
        return None

    def discard(self, path: Path) -> None:
        """Delete a folder of our own, with no moment at which only part of it is in place."""
        self._trash.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            path.rename(self._trash / uuid.uuid4().hex)
        shutil.rmtree(self._trash, ignore_errors=True)

    def recover(self) -> None:
        """Put right whatever a crash left. Call it with the lock held."""
        # Without its folder, a job that outlived its run cannot rename anything into place.
        self.discard(self.runs)
        if self.previous.exists() and not self.store.exists():
            self.previous.rename(self.store)
        self.discard(self.previous)

    @property
    def untidy(self) -> bool:
        return any(path.exists() for path in (self.work, self.previous, self._trash))

    def check_documents(self) -> None:
        for name in DOCUMENTS:
            path = self.path / name
            if os.path.lexists(path) and not (path.is_file() and self._mark(name, path).exists()):
                raise foreign(path)

    def _mark(self, name: str, content: Path) -> Path:
        return self.written / f"{name}.{_content_hash(content)}"

    @contextmanager
    def document(self, name: str) -> Iterator[Path]:
        """A path to write a document to. It appears whole, and known as the pipeline's own."""
        with replacing(self.path / name, self.runs) as temporary:
            yield temporary
            mark = self._mark(name, temporary)
            self.written.mkdir(exist_ok=True)
            mark.touch()
            for path in (temporary, self.written):
                sync(path)
        for other in self.written.glob(f"{name}.*"):
            if other != mark:
                other.unlink()

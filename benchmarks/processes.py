"""Time whole commands, with their peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import pinned


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder under TMPDIR, which should be on a real disk."""
    with tempfile.TemporaryDirectory(prefix="terrain-benchmark-") as folder:
        yield Path(folder)


def cost(*line: object, cwd: Path, cores: int = 2) -> Cost:
    """Run a command on so many cores, with nothing left over for the disk to write."""
    os.sync()
    with pinned(cores), tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, line)), cwd=cwd, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)

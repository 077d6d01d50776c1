"""Time whole commands, with their peak memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import pinned

# A child's peak memory counts that of its parent, so a small process starts the command.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6)
"""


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
    with pinned(cores):
        launcher = [sys.executable, "-S", "-c", _LAUNCH, *map(str, line)]
        done = subprocess.run(launcher, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*map(float, done.stdout.split()))

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import terrain_pipeline as tp

# Runs the command from the copy in the working folder, and prints how often numba compiled.
COUNTING = """
import atexit, pathlib
from numba.core import event
from terrain_pipeline.cli import main
assert pathlib.Path.cwd() in pathlib.Path(main.__file__).parents
event.register("numba:compile", compiled := event.RecordingListener())
atexit.register(lambda: print(len(compiled.buffer)))
main.main()
"""


@pytest.fixture
def install(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(tp.__file__).parent, tmp_path / "terrain_pipeline", ignore=ignore)


def make_read_only(install):
    """A file in the place of each cache folder stops even root, who ignores permissions."""
    for module in list(install.rglob("__init__.py")):
        module.with_name("__pycache__").touch()


def compilations(install, seed):
    folder, home = install.parent, str(install.with_name("home"))
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home}
    environment.pop("NUMBA_CACHE_DIR", None)
    line = ["generate", "midpoint_1d", "--seed", str(seed), "-o", f"{seed}.npy"]
    printed = subprocess.check_output(
        [sys.executable, "-c", COUNTING, *line], cwd=folder, env=environment
    )
    expected = tp.generate("midpoint_1d", seed=seed)
    np.testing.assert_array_equal(np.load(folder / f"{seed}.npy"), expected)
    return int(printed.split()[-1])


@pytest.mark.parametrize("read_only", [False, True])
def test_a_second_generate_compiles_nothing(install, read_only):
    if read_only:
        make_read_only(install)
    assert compilations(install, seed=1) > 0
    assert compilations(install, seed=2) == 0
    assert any(install.rglob("*.nbi")) != read_only


def test_generate_works_with_nowhere_to_keep_compiled_code(install):
    make_read_only(install)
    install.with_name("home").touch()
    assert compilations(install, seed=1) > 0

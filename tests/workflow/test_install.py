"""The package works away from its checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.sweeps import ROOT

pytestmark = pytest.mark.install


def run(*line, cwd):
    return subprocess.run(line, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_builds_the_demo_in_any_folder(tmp_path, origin):
    uv = shutil.which("uv")
    if origin == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    source = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--no-config", "--python", "env", source, cwd=tmp_path)

    terrain = tmp_path / "env/bin/terrain"
    run(terrain, "run", cwd=tmp_path)
    run(terrain, "verify", "results/demo", "--regenerate", "20", cwd=tmp_path)
    found = json.loads(run(terrain, "inspect", "results/demo", "--json", cwd=tmp_path))
    assert found["tiles"] == 320
    head = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    assert found["provenance"]["git"] == (
        {"commit": head, "modified": False} if origin == "git" else None
    )

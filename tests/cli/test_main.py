import pytest

from tests.sweeps import execute

NUMERICAL = {"numpy", "numba", "scipy", "xarray", "dask", "zarr", "pandas", "snakemake", "pydantic"}


def test_help_imports_no_numerical_library(tmp_path):
    done = execute("terrain", "--help", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & NUMERICAL
    for name in (
        "run",
        "generate",
        "measure",
        "compare",
        "fit",
        "inspect",
        "verify",
        "export",
        "explore",
    ):
        assert f"\n  {name} " in done.stdout


@pytest.mark.parametrize("name", ["inspect", "verify", "measure", "compare", "fit", "run"])
def test_a_missing_file_is_a_message_and_a_failure(tmp_path, name):
    done = execute("terrain", name, "absent.zarr", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "absent.zarr" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr

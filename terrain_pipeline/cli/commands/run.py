"""``terrain run``: the Snakemake workflow, from any folder."""

import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

import terrain_pipeline

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


def _workflow_root() -> Path:
    """The wheel holds the workflow inside the package, and a checkout holds it alongside."""
    package = Path(terrain_pipeline.__file__).parent
    return package if (package / "workflow").is_dir() else package.parent


def run(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG_OR_DATASET]",
            help="A YAML config, or a dataset to reproduce. By default, the demo.",
        ),
    ] = None,
    cores: Annotated[
        str | None,
        typer.Option("--cores", "-c", help="A number, or all. By default, all that there are."),
    ] = None,
    config: Annotated[
        list[str] | None,
        typer.Option("--config", "-C", metavar="KEY=VALUE ...", help="Replace a top-level key."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "-n", help="Say what would be made, and stop.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to SLURM.")] = False,
) -> None:
    """Build the dataset of a config, or reproduce one from its provenance.

    Any other options go to Snakemake.
    """
    from snakemake.cli import main as snakemake

    words = [*([] if source is None else [source]), *context.args]
    first_option = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    settings = list(config or [])
    sources: list[str] = []
    for word in words[:first_option]:
        (settings if "=" in word and not Path(word).exists() else sources).append(word)
    if len(sources) > 1:
        raise ValueError(f"give one config or dataset, not {len(sources)}: {', '.join(sources)}")
    cores = cores if cores or slurm else "all"  # to SLURM it limits the sum over all jobs
    if cores and cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise ValueError(f"--cores must be a whole number from 1, or all, not {cores!r}")
    for setting in settings:
        if "=" not in setting:
            raise ValueError(f"--config takes key=value, not {setting!r}")
    for before, word in pairwise(words[first_option:]):
        if not sources and word.endswith((".yaml", ".yml", ".zarr")) and "file" not in before:
            raise ValueError(f"put {word} before Snakemake's options: terrain run {word} ...")
    # Snakemake's --directory would change what a relative path means.
    settings += [f"from={json.dumps(str(Path(p).absolute()), ensure_ascii=False)}" for p in sources]

    root = _workflow_root()
    arguments = ["--snakefile", root / "workflow/Snakefile"]
    arguments += ["--cores", cores] if cores else []
    arguments += ["--workflow-profile", root / "profiles/default"]
    arguments += ["--dry-run"] if dry_run else []
    arguments += ["--profile", root / "workflow/profiles/slurm"] if slurm else []
    arguments += ["--config", *settings] if settings else []
    sys.exit(snakemake([*map(str, arguments), *words[first_option:]]))

import sys
from contextlib import contextmanager
from pathlib import Path

from snakemake.logging import logger

from terrain_pipeline.dataset import jobs
from terrain_pipeline.dataset.config_files import load_config
from terrain_pipeline.dataset.run import Run
from terrain_pipeline.dataset.store import Store

CONTROLLER = workflow.is_main_process
DEMO = Path(workflow.snakefile).parents[2] / "config/config.yaml"


@contextmanager
def step(output=()):
    """Bad input and a full disk are messages, not tracebacks. `output` flags success."""
    try:
        yield
        for flag in output:
            Path(flag).touch()
    except (ValueError, OSError) as error:
        raise WorkflowError(str(error)) from None


def requested_run():
    # Snakemake's own `config` merges nested keys and drops repeated ones, so it is not used.
    overrides = dict(workflow.config_settings.config)
    given = [str(overrides.pop("from"))] if "from" in overrides else []
    sources = [*given, *workflow.config_settings.configfiles] or [DEMO]
    original = Store(sources[0]) if Path(sources[0]).is_dir() else None
    dry = workflow.output_settings.dryrun
    return Run(load_config(sources, overrides), logger.info, dry, original)


if CONTROLLER:
    try:
        RUN = requested_run()
    except (ValueError, OSError) as error:
        sys.exit(f"terrain: {error}")
    # Nodes have no use for the config file, which may be edited or gone by the time they start.
    workflow.overwrite_configfiles.clear()

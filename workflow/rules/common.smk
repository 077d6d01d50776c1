import sys
from contextlib import contextmanager
from pathlib import Path

from snakemake.logging import logger

from terrain_pipeline.dataset import jobs
from terrain_pipeline.dataset.config_files import load_config
from terrain_pipeline.dataset.run import Run, build_alone

CONTROLLER = workflow.is_main_process
DEMO = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parents[1] / "config/config.yaml"


@contextmanager
def plain_errors():
    """Bad input and a full disk are messages, not tracebacks."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise WorkflowError(str(error)) from None


def block_name(wildcards):
    return wildcards.generator, wildcards.hurst, wildcards.block


def build_block(wildcards, threads):
    with plain_errors():
        if CONTROLLER:
            RUN.build(block_name(wildcards))
        else:
            build_alone(Path(wildcards.run), block_name(wildcards), threads)


def job_memory(wildcards, threads):
    return jobs.memory_mb(jobs_plan(wildcards), threads)


def job_minutes(wildcards, threads, attempt):
    plan = jobs_plan(wildcards)
    return attempt * jobs.runtime_minutes(plan, plan.blocks[block_name(wildcards)], threads)


def jobs_plan(wildcards):
    return RUN.plan if CONTROLLER else jobs.thaw(Path(wildcards.run).resolve())[0].plan


if CONTROLLER:
    # Snakemake's own `config` merges nested keys and drops repeated ones, so it is not used.
    overrides = dict(workflow.config_settings.config)
    given = [overrides.pop("from")] if "from" in overrides else []
    sources = [*given, *workflow.config_settings.configfiles] or [DEMO]
    try:
        RUN = Run(load_config(sources, overrides), logger.info, dry=workflow.dryrun)
    except (ValueError, OSError) as error:
        sys.exit(f"terrain: {error}")
    # Nodes have no use for the config file, which may be edited or gone by the time they start.
    workflow.overwrite_configfiles.clear()

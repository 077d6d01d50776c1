"""Run a job's parts on dask. A job knows only its run's frozen plan, never the config file."""

import json
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import psutil

from terrain_pipeline.dataset.folder import Folder
from terrain_pipeline.dataset.parts import BATCH_PIXELS, build_part
from terrain_pipeline.dataset.plan import Block, BlockName, Part, Plan
from terrain_pipeline.dataset.reuse import Reuse
from terrain_pipeline.dataset.store import Store
from terrain_pipeline.threads import one_thread, usable_cores

_PLAN_FILE = "plan.json"
# Files are made here and renamed into place. The next run deletes it, and Snakemake, which makes
# the folders of outputs, never brings it back: so a job that outlives its run can place nothing.
SCRATCH = "scratch"

# Bounds that hold for the costliest generator with all the statistics.
_PROCESS_BYTES = 600 * 2**20
_WORKING_BYTES_PER_PIXEL = 160
_SECONDS_PER_PIXEL = 5e-7
_CONNECT_SECONDS = 15

Report = Callable[[Part, int], None]
"""Told of each finished part, and of the tiles generated for it."""


def freeze(plan: Plan, run: Path) -> None:
    (run / _PLAN_FILE).write_text(json.dumps(plan.definition))


@lru_cache(maxsize=2)
def thaw(run: Path) -> tuple[Reuse, Folder]:
    """The plan of the run in this folder, with the dataset that it builds on."""
    try:
        definition = json.loads((run / _PLAN_FILE).read_bytes())
    except FileNotFoundError:
        raise OSError(
            f"{run} is not there: its run has ended, or this machine does not share the output"
        ) from None
    plan = Plan.of(definition)
    if plan.definition != definition:
        raise ValueError("this worker has another version of terrain-pipeline than the run has")
    folder = Folder(run.parents[3])
    return Reuse(plan, folder.terrain.published(Store)), folder


def _task(run: Path, part: Part) -> tuple[Part, int]:
    with one_thread():
        return part, build_part(*thaw(run), run / SCRATCH, part)


def _worker_bytes(plan: Plan) -> int:
    return _WORKING_BYTES_PER_PIXEL * max(plan.geometry.pixels, BATCH_PIXELS)


def affordable_workers(plan: Plan, cores: int) -> int:
    """As many as there are cores, unless the tiles are too large for the memory."""
    return max(1, min(cores, psutil.virtual_memory().available // _worker_bytes(plan)))


def memory_mb(plan: Plan, threads: int) -> int:
    """What to ask of a cluster for one job."""
    return (_PROCESS_BYTES + threads * _worker_bytes(plan)) // 10**6


def runtime_minutes(plan: Plan, name: BlockName, threads: int) -> int:
    """What to ask of a cluster for one job. A job that is cut off keeps its finished parts."""
    rounds = -(-len(plan.blocks[name].shards) // threads)
    tiles = min(plan.layout.shard_tiles, len(plan.layout.seeds))
    return 5 + int(rounds * tiles * max(plan.geometry.pixels, 1024) * _SECONDS_PER_PIXEL / 60)


def build_on_threads(run: Path, block: Block, pool: Executor, report: Report) -> None:
    import dask.threaded

    def task(part: Part) -> None:
        report(*_task(run, part))

    graph = {f"part-{part.shard}": (partial(task, part),) for part in block.parts()}
    dask.threaded.get(graph, list(graph), pool=pool)


def build_alone(run: Path, name: BlockName, threads: int) -> None:
    """Build a block in a process of its own, as on a cluster's node."""
    with ThreadPoolExecutor(min(threads, usable_cores())) as pool:
        build_on_threads(run, thaw(run)[0].plan.blocks[name], pool, lambda *_: None)


def build_on_cluster(run: Path, block: Block, scheduler: str, report: Report) -> None:
    from distributed import Client, as_completed

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise OSError("scheduler: no dask scheduler answers at that address") from None
    with client:
        futures = client.map(partial(_task, run), list(block.parts()), key="part", pure=False)
        for future in as_completed(futures, loop=client.loop):
            report(*future.result())

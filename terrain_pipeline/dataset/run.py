"""One run of a sweep, from its survey to its last word. The workflow's rules call this."""

import secrets
import shlex
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from terrain_pipeline.dataset import jobs
from terrain_pipeline.dataset.config import Config
from terrain_pipeline.dataset.folder import Folder, acquire
from terrain_pipeline.dataset.plan import Part, Plan
from terrain_pipeline.dataset.progress import Progress
from terrain_pipeline.dataset.survey import check_space, size_text, survey
from terrain_pipeline.threads import usable_cores

BlockName = tuple[str, str, str]


def build_alone(run: Path, block: BlockName, threads: int) -> None:
    """Build a block in a process of its own, as on a cluster's node."""
    plan = jobs.thaw(run.resolve())[0].plan
    with ThreadPoolExecutor(min(threads, usable_cores())) as pool:
        jobs.build_on_threads(run.resolve(), plan.blocks[block], pool, lambda *_: None)


class Run(ExitStack):
    """Creating one reads, and refuses what cannot be done. Nothing is written before `start`."""

    def __init__(self, config: Config, say: Callable[[str], None], dry: bool = False) -> None:
        super().__init__()
        self.config, self._say = config, say
        self.plan = Plan(config)
        self.folder = Folder(Path(config.output).expanduser() / config.name)
        self.scratch = self.folder.runs / secrets.token_hex(6)
        store = self.folder.published()
        self._surveyed = store and store.provenance
        self.survey = survey(self.plan, self.folder, store)
        self.must_publish = not self.survey.current or self.folder.untidy
        self._published = not self.must_publish
        self._interrupted = False

        say(self._outline())
        if self.must_publish:
            self.folder.check_documents()
        try:
            check_space(self.survey.to_write, self.folder.path)
        except ValueError as error:
            if not dry:
                raise
            say(f"A real run would be refused. {error}")

    def _outline(self) -> str:
        layout, survey = self.plan.layout, self.survey
        grid = " x ".join(f"{n:,} {dim}" for dim, n in zip(layout.dims, layout.shape, strict=True))
        whole = (
            f"{self.folder.path}: {layout.tiles:,} tiles of {' x '.join(map(str, layout.size))} "
            f"({grid}), {size_text(layout.tiles * self.plan.tile_bytes)}."
        )
        if survey.current:
            return f"{whole} The dataset is up to date."
        return f"{whole} To make: {survey.missing:,} tiles, {size_text(survey.to_write)}."

    def start(self, cores: int) -> None:
        """Take the output for this run alone, put right any crash, and freeze the plan."""
        folder = self.folder
        self.callback(acquire(folder.lock, folder.path).release)
        store = folder.published()
        if (store and store.provenance) != self._surveyed:
            raise ValueError(f"another run has just changed {folder.path}: run again")
        folder.check_documents()
        folder.recover()
        for path in (self.scratch, folder.parts, folder.next / "elevation"):
            path.mkdir(parents=True, exist_ok=True)
        jobs.freeze(self.plan, self.scratch)

        # The jobs share one pool, so any number of them keeps each core busy exactly once.
        workers = jobs.affordable_workers(self.plan, min(cores, usable_cores()))
        self._pool = self.enter_context(ThreadPoolExecutor(workers))
        ends = [(block.shards[0], block.shards[-1]) for block in self.survey.pending.values()]
        places = self.plan.layout.shard_places
        total = sum(places(last).stop - places(first).start for first, last in ends)
        self.progress = Progress(total, self._say)
        if threading.current_thread() is threading.main_thread():
            self.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt)
            )

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interrupted = True
        raise KeyboardInterrupt

    def _report(self, part: Part, generated: int) -> None:
        if self._interrupted:
            raise InterruptedError("interrupted: the same command will carry on from here")
        places = self.plan.layout.shard_places(part.shard)
        self.progress.advance(places.stop - places.start, generated)

    def build(self, name: BlockName) -> None:
        run, block = self.scratch.resolve(), self.plan.blocks[name]
        if self.config.scheduler:
            jobs.build_on_cluster(run, block, self.config.scheduler, self._report)
        else:
            jobs.build_on_threads(run, block, self._pool, self._report)

    def publish(self) -> None:
        from terrain_pipeline.dataset.publish import assemble, swap

        if not self.survey.current:
            assemble(*jobs.thaw(self.scratch.resolve()), self.scratch)
            swap(self.folder)
        self._published = True

    def finish(self) -> None:
        """Clear away the work, and say where the results are."""
        if not self._published:  # the user asked Snakemake for some earlier rule alone
            return
        self.folder.discard(self.folder.work)
        path = self.folder.path
        names = sorted(each.name for each in path.iterdir() if not each.name.startswith("."))
        made = f"Generated {self.progress.generated:,} tiles here. " * (self.progress.generated > 0)
        self._say(
            f"{made}The results are in {path}: {', '.join(names)}\n"
            f"  Python:  terrain_pipeline.open_dataset({str(path)!r})\n"
            f"  Shell:   terrain inspect {shlex.quote(str(path))}\n"
            f"  Browser: {(path / 'report.html').resolve().as_uri()}"
        )

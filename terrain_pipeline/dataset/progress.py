"""Tell the user how far a run has come."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta

# Lines, not a bar: Snakemake writes to the same terminal, and keeps them in its log.
_SECONDS_BETWEEN_LINES = 2.0


class Progress:
    def __init__(self, total: int, say: Callable[[str], None]) -> None:
        self._total, self._say = total, say
        self._done = 0
        self.generated = 0
        self._start = self._last = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, done: int, generated: int) -> None:
        with self._lock:
            self._done += done
            self.generated += generated
            now = time.monotonic()
            # In a long run the lines thin out, to one a minute.
            pause = min(60, max(_SECONDS_BETWEEN_LINES, (now - self._start) / 20))
            if now - self._last < pause and self._done < self._total:
                return
            self._last = now
            rate = self._done / max(now - self._start, 1e-6)
            left = timedelta(seconds=round((self._total - self._done) / rate))
            self._say(f"{self._done:,} of {self._total:,} tiles, {rate:,.0f} a second, {left} left")

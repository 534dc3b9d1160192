"""The watchdog. Faust can lose its consumer and live on, so a process that stops working must exit."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

STUCK = 70  # EX_SOFTWARE.
TICK_SECONDS = 1.0


class Watchdog:
    """Counts the seconds since each duty last showed progress, or had a good reason not to.

    It counts its own ticks rather than reading a clock, so a suspended process is not blamed for the pause.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._ticks = 0
        self._beats: dict[str, int] = {}

    def beat(self, duty: str) -> None:
        """Say that a duty is well. It is watched from its first beat on."""
        self._beats[duty] = self._ticks

    def forget(self, duty: str) -> None:
        self._beats.pop(duty, None)

    def excuse_all(self) -> None:
        """Say that the broker is away, which a restart of this process would not cure."""
        self._beats = dict.fromkeys(self._beats, self._ticks)

    def tick(self) -> None:
        self._ticks += 1

    def problem(self, patience: float = 0.5) -> str | None:
        """Name a duty that has been silent for this share of the limit."""
        for duty, beat in list(self._beats.items()):
            if (seconds := (self._ticks - beat) * TICK_SECONDS) > self._limit * patience:
                return f"{duty} has made no progress for {seconds:.0f} s"
        return None

    @contextmanager
    def armed(self) -> Iterator[None]:
        """Watch from a thread, which still runs when the event loop is what is stuck."""
        stop = threading.Event()
        threading.Thread(target=self._watch, args=[stop], name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(TICK_SECONDS):
            self.tick()
            if problem := self.problem(patience=1):
                log.critical("Exiting, because %s.", problem)
                os._exit(STUCK)  # An orderly stop would wait for whatever is stuck.

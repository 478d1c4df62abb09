"""When training has to stop: at a time, after a number of steps, or on a signal."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from graphattn.errors import check_count, check_positive

DEFAULT_MINUTES = 10.0
_ECHO_SECONDS = 1.0  # A launcher may pass on a signal that the process has also had directly.


@dataclass(frozen=True)
class Limit:
    """The time from ``start`` to ``end`` on ``clock``, and the steps that one learner may take."""

    start: float
    end: float
    steps: float = math.inf
    clock: Callable[[], float] = time.monotonic
    interrupted: threading.Event = field(default_factory=threading.Event)

    @property
    def seconds_left(self) -> float:
        return self.end - self.clock()

    def share(self, fraction: float) -> "Limit":
        """From now, for this fraction of the time that is left."""
        now = self.clock()
        return replace(self, start=now, end=now + fraction * (self.end - now))

    def sparing(self, seconds: float) -> "Limit":
        """From now, until this long before the end."""
        return replace(self, start=self.clock(), end=self.end - seconds)

    def used(self, steps: int = 0) -> float:
        """From 0 to 1: how much of the time or of the steps is gone, whichever is more."""
        now = self.clock()
        if self.interrupted.is_set() or now >= self.end:
            return 1.0
        return min(1.0, max((now - self.start) / (self.end - self.start), steps / self.steps))

    def reached(self, steps: int = 0) -> bool:
        return self.used(steps) == 1


def limit_of(
    minutes: float | None, steps: int | None, clock: Callable[[], float] = time.monotonic
) -> Limit:
    """From now. With ``steps`` there is no default time limit."""
    if minutes is None:
        minutes = DEFAULT_MINUTES if steps is None else math.inf
    else:
        check_positive("minutes", minutes)
    most = math.inf if steps is None else check_count("steps", steps)
    return Limit(clock(), clock() + 60 * minutes, most, clock)


@contextmanager
def noting_interrupts(interrupted: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM only sets ``interrupted``. A later one raises."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first = math.inf

    def note(*_: object) -> None:
        nonlocal first
        first = min(first, time.monotonic())
        if time.monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt
        interrupted.set()

    before = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler or signal.SIG_DFL)

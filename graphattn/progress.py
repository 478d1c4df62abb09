"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """One stage of the work. Use it in a ``with`` block."""

    def __init__(self, stage: str, shown: bool) -> None:
        self._stage, self._note, self._printed_note = stage, "", ""
        self._in_lines, self._next_line = shown and not sys.stderr.isatty(), 0.0
        self._bar = tqdm(
            desc=f"{stage:<10}",
            total=100,
            disable=not shown or self._in_lines,
            bar_format="{desc} {bar:20} {elapsed}{postfix}",
        )

    def update(self, done: float, note: str) -> None:
        """``done`` goes from 0 to 1."""
        self._note = note
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(int(100 * done) - self._bar.n)
        if time.monotonic() >= self._next_line:
            self._print_line()

    def _print_line(self) -> None:
        if self._in_lines and self._note != self._printed_note:
            print(f"{self._stage}: {self._note}", file=sys.stderr, flush=True)
            self._printed_note = self._note
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        self._print_line()


def counted(stage: str, steps: int) -> Iterator[int]:
    """``range(steps)``, with its progress shown."""
    with Progress(stage, shown=True) as progress:
        for step in range(steps):
            yield step
            progress.update((step + 1) / steps, f"step {step + 1:,} of {steps:,}")

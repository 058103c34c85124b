"""Shows how far a long call has come."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # a stage's label, the steps done, and all its steps

_LINES_IN_A_LOG = 10


class _Printer:
    """Rewrites one line on a terminal. In a log, it writes a line for each tenth of a stage."""

    def __init__(self) -> None:
        self._label, self._tenths, self._start = "", -1, 0.0

    def __call__(self, label: str, done: int, total: int) -> None:
        if label != self._label:
            self._label, self._tenths, self._start = label, -1, time.monotonic()
        line = f"{label}: {done}/{total}, {time.monotonic() - self._start:.0f} s"
        tenths = _LINES_IN_A_LOG * done // max(total, 1)
        if sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="\n" * (done == total), file=sys.stderr, flush=True)
        elif tenths != self._tenths:
            print(line, file=sys.stderr, flush=True)
        self._tenths = tenths


def as_progress(progress: bool | Progress) -> Progress:
    if callable(progress):
        return progress
    return _Printer() if progress else lambda label, done, total: None

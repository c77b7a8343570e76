"""What a run says while it works: a bar on a terminal, plain lines in a log, nothing unless asked."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

SECONDS_BETWEEN_LINES = 20

log = logging.getLogger("charf")


@contextmanager
def messages_shown(shown: bool = True) -> Iterator[None]:
    """Send progress and messages to standard error. Warnings go there in any case."""
    handler = logging.StreamHandler()
    level, propagate = log.level, log.propagate
    log.setLevel(logging.INFO if shown else logging.WARNING)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def progress(label: str, total: int, unit: str = "variants") -> Iterator[Callable[[int], None]]:
    """Yield a function that any thread calls with the amount of work it has just finished."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        layout = "{l_bar}{bar}| " + ("{n_fmt}/{total_fmt} {unit}, " if unit else "") + "{elapsed}, {remaining} left"
        bar = tqdm(desc=label, total=total, unit=unit, unit_scale=True, bar_format=layout, smoothing=0)
        with bar, logging_redirect_tqdm([log]):
            yield _serialised(bar.update)
    else:
        lines = _Lines(label, total, unit)
        yield _serialised(lines.update)
        log.info("%s: done in %.1f s", label, time.monotonic() - lines.started)


@contextmanager
def share_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that is called with the share of the work done so far."""
    lock, shown = threading.Lock(), 0

    def report(share: float) -> None:
        nonlocal shown
        with lock:
            step = max(0, min(100, int(100 * share)) - shown)
            shown += step
        advance(step)

    with progress(label, 100, "") as advance:
        yield report
        report(1)


def _serialised(update: Callable[[int], object]) -> Callable[[int], None]:
    lock = threading.Lock()

    def advance(amount: int) -> None:
        with lock:
            update(amount)

    return advance


class _Lines:
    def __init__(self, label: str, total: int, unit: str) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = 0
        self.started = self.last_line = time.monotonic()

    def update(self, amount: int) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self.last_line >= SECONDS_BETWEEN_LINES and 0 < self.done < self.total:
            self.last_line = now
            left = timedelta(seconds=round((now - self.started) * (self.total / self.done - 1)))
            count = f" ({self.done:,} of {self.total:,} {self.unit})" if self.unit else ""
            log.info("%s: %d%%%s, %s left", self.label, 100 * self.done // self.total, count, left)

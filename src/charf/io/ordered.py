"""Parallel work on a stream whose results are needed in order."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from charf.cores import core_count, spread

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(work: Callable[[Item], Result], items: Iterable[Item], consume: Callable[[Result], None]) -> None:
    """Work on items in parallel, and consume the results one by one in the items' order.

    An item is drawn only when a core is free, so memory does not grow with their number.
    """
    numbered = enumerate(items)
    drawing, consuming = threading.Lock(), threading.Condition()
    finished: dict[int, Result] = {}
    due = 0
    failed = False

    def draw() -> tuple[int, Item] | None:
        with drawing:
            return None if failed else next(numbered, None)

    def serve(_: int) -> None:
        nonlocal due, failed
        try:
            while (drawn := draw()) is not None:
                result = work(drawn[1])
                with consuming:
                    finished[drawn[0]] = result
                    while due in finished and not failed:
                        consume(finished.pop(due))
                        due += 1
                    consuming.notify_all()
                    consuming.wait_for(lambda: failed or len(finished) < 2 * core_count())
        except BaseException:
            with consuming:
                failed = True
                consuming.notify_all()
            raise

    spread(serve, range(core_count()))

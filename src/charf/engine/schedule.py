"""Run a task per block under dask, on this process's cores."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import dask.threaded

from charf.cores import abandoning, core_count, one_core
from charf.engine.costs import blocks_at_once
from charf.methods.seam import Span
from charf.progress import progress

Result = TypeVar("Result")


def each_block(task: Callable[[Span], Result], spans: Sequence[Span], sample_count: int, label: str) -> list[Result]:
    """Results in the order of `spans`. Large blocks run fewer at a time, and `spread` to the other cores."""
    if not spans:
        return []
    at_once = blocks_at_once(max(map(len, spans)) * sample_count, core_count())
    with progress(label, sum(map(len, spans))) as advance:

        def run(span: Span) -> Result:
            with one_core():
                result = task(span)
            advance(len(span))
            return result

        # dask starts equal tasks by falling key, so the longest blocks go first and short ones fill the end.
        keys = [f"block-{len(span):09}-{index:09}" for index, span in enumerate(spans)]
        graph = {key: (functools.partial(run, span),) for key, span in zip(keys, spans, strict=True)}
        pool = ThreadPoolExecutor(at_once, thread_name_prefix="charf-block")
        try:
            return list(dask.threaded.get(graph, keys, pool=pool, chunksize=1))
        finally:
            with abandoning():
                pool.shutdown()

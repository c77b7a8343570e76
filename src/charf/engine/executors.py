"""A task for each block, on dask's threads, its processes or a cluster."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from charf.cores import abandoning, core_count, one_core, use_cores
from charf.engine.costs import blocks_at_once
from charf.errors import CharfError
from charf.progress import progress
from charf.settings.stages import Cluster

if TYPE_CHECKING:
    from charf.engine.cluster.client import Workers

Item = TypeVar("Item", bound=Sized)
Result = TypeVar("Result")

MOST_THREADED_CORES = 8  # a few percent of a block's time holds the GIL, which more threads would queue for
# A fork has the task, the libraries and the kernels already, and runs no script again. Only on Linux is it safe.
FORKS = sys.platform == "linux"
_PR_SET_PDEATHSIG = 1

_workers: ContextVar["Workers | None"] = ContextVar("workers", default=None)
_adopted: Any = None  # a child process's task


@contextmanager
def use_engine(threads: int, cluster: Cluster, folder: Path) -> Iterator[None]:
    """Keep `threads` cores busy, and send blocks to the cluster if one is named. A queue's jobs must see `folder`."""
    with use_cores(threads), ExitStack() as stack:
        if cluster.scheduler:
            from charf.engine.cluster.client import Workers

            stack.callback(_workers.reset, _workers.set(Workers(cluster.scheduler, cluster.workers, folder, stack)))
        yield


def on_cluster() -> bool:
    return _workers.get() is not None


def map_blocks(task: Callable[[Item], Result], spans: Sequence[Item], sample_count: int, label: str) -> list[Result]:
    """Results in the order of `spans`. Large blocks run fewer at a time, and `spread` to the other cores.

    The task can be pickled, changes nothing in memory that its caller needs, and does not call this function.
    """
    if not spans:
        return []
    block_calls, total = max(map(len, spans)) * sample_count, sum(map(len, spans))
    if workers := _workers.get():
        return workers.map(task, spans, block_calls, label)

    count = min(len(spans), blocks_at_once(block_calls, core_count()))
    if len(spans) == 1:  # nothing to schedule, and dask is slow to import
        with _trimmed(), one_core(), progress(label, total) as advance:
            result = task(spans[0])
            advance(total)
            return [result]
    may_fork = FORKS and not multiprocessing.current_process().daemon  # a caller's pool allows no children
    scheduler = _processes if may_fork and count > 1 and core_count() > MOST_THREADED_CORES else _threads
    # dask starts equal tasks by falling key, so the longest blocks go first and short ones fill the end.
    blocks = {f"block-{len(span):09}-{index:09}": span for index, span in enumerate(spans)}
    with _trimmed(), scheduler(one_core()(task), count) as (get, run), progress(label, total) as advance:
        graph = {key: (partial(run, span),) for key, span in blocks.items()}
        after_each = (None, None, None, lambda key, *_: advance(len(blocks[key])), None)
        return list(get(graph, list(graph), callbacks=[after_each], chunksize=1))


def isolated(work: Callable[[], Result], label: str) -> Result:
    """Run work in a process of its own, whose peak memory is that of nothing else."""
    context = multiprocessing.get_context("fork" if FORKS else "spawn")
    with ProcessPoolExecutor(1, context, _adopt, (work,)) as pool:
        process = pool.submit(os.getpid).result()
        try:
            return pool.submit(_run_adopted).result()
        except BrokenExecutor:
            raise CharfError(f"the process that ran {label} was killed, perhaps for want of memory") from None
        except (KeyboardInterrupt, SystemExit):
            os.kill(process, signal.SIGTERM)
            raise


@contextmanager
def _trimmed() -> Iterator[None]:
    """glibc keeps what one stage's threads freed, some 40 MB each, out of the reach of the next stage's."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", int)
    trim(0)
    yield
    trim(0)


@contextmanager
def _threads(task: Callable, count: int) -> Iterator[tuple[Callable, Callable]]:
    """Dask's scheduler, and the function that runs the task under it."""
    from dask.threaded import get

    with _ended_soon(ThreadPoolExecutor(count, thread_name_prefix="charf-block")) as pool:
        yield partial(get, pool=pool), task


@contextmanager
def _processes(task: Callable, count: int) -> Iterator[tuple[Callable, Callable]]:
    from dask.multiprocessing import RemoteException, get

    fork = multiprocessing.get_context("fork")
    with use_cores(core_count(), fork), _ended_soon(ProcessPoolExecutor(count, fork, _serve, (task,))) as pool:
        try:
            pool.submit(int).result()  # forks them all, before a progress bar starts its thread
            yield partial(get, pool=pool, optimize_graph=False), _run_adopted
        except RemoteException as error:  # whose message would hold a traceback
            raise error.exception from error
        except BrokenExecutor:
            raise CharfError("A worker was killed, probably for lack of memory. Use fewer threads.") from None


@contextmanager
def _ended_soon(pool: Executor) -> Iterator[Executor]:
    """After a failure, dask's own pools would finish their blocks or leave them running."""
    try:
        yield pool
    finally:
        with abandoning():
            pool.shutdown()


def _serve(task: Callable) -> None:
    _adopt(task)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a broken pool ends its processes so, and waits for them


def _adopt(task: Callable) -> None:
    global _adopted
    _adopted = task
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent ends the run; SIG_IGN would pass on to Beagle
    if FORKS:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # an orphan would hold the run's locks for ever


def _run_adopted(*arguments: Any) -> Any:
    return _adopted(*arguments)

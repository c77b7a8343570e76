"""Run work in a process of its own, which is the only way to learn its peak memory."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from charf.errors import CharfError

Result = TypeVar("Result")


def isolated(work: Callable[[], Result], label: str) -> Result:
    # A fork skips the imports, which take longer than a small evaluation. Only on Linux is it safe with BLAS.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, sender))
    process.start()
    sender.close()
    try:
        result, error = receiver.recv()
    except EOFError:
        raise CharfError(f"the process that ran {label} was killed, perhaps for want of memory") from None
    except BaseException:
        process.terminate()
        raise
    finally:
        receiver.close()
        process.join()
    if error:
        raise error
    return result


def _serve(work: Callable[[], object], sender: Connection) -> None:
    try:
        sender.send((work(), None))
    except (CharfError, OSError, MemoryError, KeyboardInterrupt) as error:
        sender.send((None, error))
    except Exception as error:
        sender.send((None, RuntimeError(f"{error!r}, with the traceback printed above")))
        raise


def cpu_seconds() -> float:
    """Of this process and the programs that it has waited for."""
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    return own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime


def peak_memory_mb() -> float:
    """Of this process or the largest program that it has waited for."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak / 2 ** (20 if sys.platform == "darwin" else 10)

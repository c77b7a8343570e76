"""Blocks on dask.distributed. Workers read the store and write their blocks on a file system that all share."""

import shlex
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask.config

from charf import __version__
from charf.cores import one_core, use_cores
from charf.engine.costs import memory_mb
from charf.engine.run import Run
from charf.errors import CharfError
from charf.methods.seam import Span
from charf.progress import log, progress
from charf.settings import QUEUES

try:
    import dask_jobqueue
    import distributed
except ImportError as missing:
    raise CharfError(f"A scheduler needs {missing.name}. Install charf with its `cluster` extra.") from None

JOB_CORES = 4  # unless dask-jobqueue's own configuration says otherwise
JOB_HOURS = 4
PAGES = "127.0.0.1:0"  # dask serves status pages even without a dashboard


def fill_on_cluster(run: Run, spans: Sequence[Span], scheduler: str, workers: int) -> None:
    paths = run.store_path.resolve(), run.folder.resolve()
    with connected(run, scheduler, min(workers, len(spans))) as client:
        if not client.nthreads():
            log.info("Waiting for dask workers")
        with progress("Imputing", sum(map(len, spans))) as advance:
            tasks = [client.submit(_fill, *paths, run.key, __version__, span, pure=False) for span in spans]
            try:
                for task in distributed.as_completed(tasks, loop=client.loop):
                    advance(task.result())
            except distributed.KilledWorker as error:
                raise CharfError(
                    "One block killed several dask workers in a row. Give them more memory and run again; "
                    "finished blocks are kept."
                ) from error


@contextmanager
def connected(run: Run, scheduler: str, workers: int) -> Iterator[Any]:
    with ExitStack() as stack:
        target = stack.enter_context(_queue_cluster(run, scheduler, workers)) if scheduler in QUEUES else scheduler
        try:
            client = stack.enter_context(distributed.Client(target, set_as_default=False))
        except OSError as error:
            raise CharfError(f"No dask scheduler answers at {scheduler}.") from error
        yield client


def queue_options(run: Run, queue: str) -> dict[str, Any]:
    """For dask-jobqueue, where its own configuration is silent."""
    configured = dask.config.get(f"jobqueue.{queue}")
    cores = configured["cores"] or JOB_CORES
    block_calls = max(map(len, run.cohort.spans)) * run.cohort.sample_count
    usual_walltime = dask.config.get(f"jobqueue.{queue}.walltime", config=dask.config.merge(*dask.config.defaults))
    walltime = f"{JOB_HOURS}:00" if queue == "lsf" else f"{JOB_HOURS}:00:00"
    scheduler = {"dashboard": False, "dashboard_address": PAGES}
    return {
        "cores": cores,
        "processes": configured["processes"] or 1,
        "memory": configured["memory"] or f"{2 * memory_mb(block_calls * cores, 1)}MB",  # dask pauses at 80%
        "walltime": walltime if configured["walltime"] == usual_walltime else configured["walltime"],
        "log_directory": configured["log-directory"] or str(run.folder.resolve() / "worker-logs"),
        "worker_extra_args": [*(configured["worker-extra-args"] or []), "--no-dashboard", "--dashboard-address", PAGES],
        "scheduler_options": scheduler | configured["scheduler-options"],
    }


@contextmanager
def _queue_cluster(run: Run, queue: str, workers: int) -> Iterator[Any]:
    if shlex.quote(folder := str(run.folder.resolve())) != folder:
        raise CharfError(f"dask-jobqueue cannot quote {folder} in a job script. Use a path without spaces or signs.")
    kind = getattr(dask_jobqueue, f"{queue.upper()}Cluster")
    with _private_key(Path(folder)) as security, kind(security=security, **queue_options(run, queue)) as cluster:
        try:
            cluster.sync(_submit, cluster, workers)
        except (RuntimeError, FileNotFoundError) as error:
            for job in cluster.workers.values():
                if not job.job_id:  # or the cluster refuses to close
                    job.status = distributed.Status.failed
            answer = " ".join(str(error).rpartition("stderr:")[2].split())
            raise CharfError(f"Jobs cannot be submitted to {queue}: {answer}") from None
        cluster.adapt(minimum_jobs=workers, maximum_jobs=workers)  # replaces jobs that end or are killed
        yield cluster


@contextmanager
def _private_key(folder: Path) -> Iterator[Any]:
    """The scheduler has to listen on the network and runs what it is sent, so it admits only this run's own key."""
    made = distributed.Security.temporary()
    with tempfile.NamedTemporaryFile("w", suffix=".pem", dir=folder) as file:  # readable by this user alone
        file.write(made.tls_worker_key + made.tls_worker_cert)
        file.flush()
        roles = {
            f"tls_{role}_{part}": file.name for role in ("client", "scheduler", "worker") for part in ("cert", "key")
        }
        yield distributed.Security(require_encryption=True, tls_ca_file=file.name, **roles)


async def _submit(cluster: Any, jobs: int) -> None:
    """`cluster.scale` would submit in the background, and leave the run waiting for ever on a refusal."""
    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    await cluster


_lock = threading.Lock()
_worker_runs: dict[tuple[Path, Path, str], Run] = {}
_worker_cores = ExitStack()
_worker_tasks = 0


def _fill(store: Path, folder: Path, key: str, version: str, span: Span) -> int:
    """One block, on a worker."""
    if version != __version__:
        raise CharfError(f"A dask worker has charf {__version__}, and this machine {version}. Install the same one.")
    with _worker_run(store, folder, key) as run, one_core():
        run.fill(span)
    return len(span)


@contextmanager
def _worker_run(store: Path, folder: Path, key: str) -> Iterator[Run]:
    """A worker's tasks share its cores and the open run."""
    global _worker_tasks
    with _lock:
        if (store, folder, key) not in _worker_runs:
            if not folder.exists():
                raise CharfError(f"A dask worker cannot see {folder}. Put the output on a shared file system.")
            run = Run(store, folder)
            if run.key != key:
                raise CharfError(f"{folder} was fitted again while its blocks were being imputed.")
            _worker_runs.clear()
            _worker_runs[store, folder, key] = run
        run = _worker_runs[store, folder, key]
        if not _worker_tasks:
            _worker_cores.enter_context(use_cores(distributed.get_worker().state.nthreads))
        _worker_tasks += 1
    try:
        yield run
    finally:
        with _lock:
            _worker_tasks -= 1
            if not _worker_tasks:
                _worker_cores.close()

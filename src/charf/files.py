"""Files and folders that appear under their final name only when whole, and that one run writes at a time."""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from charf.errors import CharfError
from charf.progress import log


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a draft path of the same name; the file or folder made there replaces `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    try:
        draft = scratch / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(scratch / f"{path.name}.replaced")
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write, as on a full disk, names no file
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Keep other runs from writing or reading `path`, and clear away the drafts of any that was killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path, fcntl.LOCK_EX) as held:
        try:
            for draft in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial") if held else ():
                shutil.rmtree(draft, ignore_errors=True)
            yield
        finally:
            _lock_of(path).unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Keep other runs from `writing` `path`."""
    path.stat()
    if os.access(path.resolve().parent, os.W_OK):
        with _locked(path, fcntl.LOCK_SH):
            yield
    else:
        yield


def _lock_of(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.lock")


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[bool]:
    """The kernel drops the lock when its process dies, so none goes stale. Yields whether locks work here."""
    while True:
        with _lock_of(path).open("a+") as lock:
            try:
                fcntl.flock(lock, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CharfError(f"{path} is in use by another charf run. Wait for it, or use another path.") from None
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                log.warning("The file system of %s has no locks. Start only one run on it at a time.", path)
                yield False
                return
            current = False
            with suppress(FileNotFoundError):  # the last writer may have removed the file that we opened
                current = os.path.samestat(os.fstat(lock.fileno()), _lock_of(path).stat())
            if current:
                yield True
                return

"""A run: one method fitted to one store, and the blocks that it has finished.

run.json          the input's fingerprint, the settings, the version and their key
model.pickle      what the method learnt from the whole cohort
fills-KEY.zarr    finished blocks; under its key, no block can be taken for one of other input or settings
"""

import functools
import hashlib
import json
import pickle
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

import charf
from charf import methods
from charf.engine.cohort import StoreCohort
from charf.errors import CharfError
from charf.files import published, reading, writing
from charf.io.fills import FillStore
from charf.io.store import Store
from charf.methods import MethodSettings
from charf.methods.seam import Model, Span
from charf.progress import log

FORMAT_VERSION = 1
RECORD = "run.json"
MODEL = "model.pickle"


class Run:
    """A fitted run. Open it with `opened`, unless its locks are held elsewhere."""

    def __init__(self, store_path: Path, folder: Path) -> None:
        self.store_path, self.folder = store_path, folder
        self.store = Store(store_path)
        record = _record(folder)
        if record is None:
            raise CharfError(f"{folder} holds no run. Make one with `charf fit`.")
        if record["format_version"] > FORMAT_VERSION:
            raise CharfError(f"{folder} was made by charf {record['version']}, and this older one cannot read it.")
        if record["fingerprint"] != self.store.fingerprint:
            raise CharfError(f"{folder} was fitted to other data than {store_path}. Run `charf fit` again.")
        self.key: str = record["key"]
        self.version: str = record["version"]
        self.settings = MethodSettings(**record["settings"])
        self.cohort = StoreCohort(self.store)
        self.fills = FillStore(folder / f"fills-{self.key}.zarr")

    @functools.cached_property
    def model(self) -> Model:
        if self.version != charf.__version__:
            raise CharfError(f"{self.folder} was fitted by charf {self.version}. Run `charf fit` again.")
        model: Model = pickle.loads((self.folder / MODEL).read_bytes())
        return model

    def unfinished(self, part: int = 1, parts: int = 1) -> list[Span]:
        return [span for span in part_of(self.cohort.spans, part, parts) if not self.fills.has(span.start, span.stop)]

    def require_finished(self) -> None:
        if left := len(self.unfinished()):
            raise CharfError(f"{left} of the blocks in {self.folder} are not imputed yet. Run `charf predict`.")

    def fill(self, span: Span) -> None:
        self.fills.write(span.start, span.stop, self.cohort.fill(self.model, span))


@contextmanager
def opened(store: Path, folder: Path) -> Iterator[Run]:
    """A run that no other process replaces while it is open."""
    with reading(store), reading(folder):
        yield Run(store, folder)


def fit(store_path: Path, folder: Path, settings: MethodSettings) -> None:
    """Make `folder` a run of these settings. One of the same input, settings and code is kept, with its blocks."""
    with reading(store_path), writing(folder):
        store = Store(store_path)
        record = {"fingerprint": store.fingerprint, "settings": asdict(settings), "version": charf.__version__}
        key = hashlib.sha256(json.dumps([record, _code_digest()]).encode()).hexdigest()[:20]
        previous = _record(folder)
        if previous is None and folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise CharfError(f"{folder} holds other files. Name a new folder for the run.")
        if previous is None or previous["key"] != key:
            (folder / MODEL).unlink(missing_ok=True)
            for stale in folder.glob("fills-*.zarr"):
                shutil.rmtree(stale)
            with published(folder / RECORD) as draft:
                draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "key": key, **record}, indent=2))
        if not (folder / MODEL).exists():
            log.info(f"Fitting {settings.method} to {store.sample_count:,} samples x {store.variant_count:,} variants")
            model = methods.fit(StoreCohort(store), settings)
            with published(folder / MODEL) as draft:
                draft.write_bytes(pickle.dumps(model))


def has_finished_blocks(folder: Path) -> bool:
    return any(folder.glob("fills-*.zarr/[0-9]*"))


def part_of(spans: Sequence[Span], part: int, parts: int) -> list[Span]:
    """The spans of one of several parts, counted from 1, that hold about as many variants each."""
    sizes = np.array([len(span) for span in spans], np.int64)
    owner = (2 * sizes.cumsum() - sizes) * parts // max(1, 2 * sizes.sum())
    return [span for span, its in zip(spans, owner, strict=True) if its == part - 1]


def _record(folder: Path) -> dict | None:
    return json.loads((folder / RECORD).read_text()) if (folder / RECORD).exists() else None


def _code_digest() -> str:
    """Installs from git change their code without changing their version."""
    sources = sorted(Path(charf.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()

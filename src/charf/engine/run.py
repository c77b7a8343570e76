"""A run: one method fitted to one store, and the blocks that it has finished.

run.json          the input's fingerprint, the settings, what is phased, the version, the code's digest and their key
model.npz         what the method learnt from the whole cohort
parents.npz       with a panel, the targets' parents in it
fills-KEY.zarr    finished blocks and windows; under its key, none can be taken for one of other input or settings
"""

import functools
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from charf import __version__, methods
from charf.cohort.markers import Cohort
from charf.cohort.panel import PanelParents
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.phase import Phase
from charf.cohort.spans import Span
from charf.engine.model_file import load_model, save_model
from charf.engine.panel import Targets, is_kept, keep
from charf.engine.panel_parents import panel_parents
from charf.engine.phase import phase_span
from charf.engine.predict import impute_span
from charf.errors import CharfError, check_format
from charf.files import check_outputs, clear_drafts, published, reading, remove, writing
from charf.hmm.panel import ImputedWindow
from charf.io.calls.phased import PhaseScope, can_be_phased
from charf.io.fills import FillStore
from charf.io.panel.folder import PanelSites
from charf.io.store import Store
from charf.methods import MethodSettings
from charf.methods.interface import Model
from charf.methods.mode import Mode
from charf.progress import log
from charf.provenance import CODE
from charf.settings.stages import Imputation

FORMAT_VERSION = 1
RECORD = "run.json"
MODEL = "model.npz"
PARENTS = "parents.npz"
FITTED = (MODEL, PARENTS, "model.pickle", "fills-*.zarr")  # the pickle of 0.1.0 is removed, never read


class Run:
    """A fitted run. Open it with `opened`, unless its locks are held elsewhere."""

    def __init__(self, store_path: Path, folder: Path) -> None:
        self.store_path, self.folder = store_path, folder
        self.store = Store(store_path)
        record = _record(folder)
        if record is None:
            cause = f"{folder / RECORD} is damaged" if (folder / RECORD).exists() else f"{folder} holds no run"
            raise CharfError(f"{cause}. Make one with `charf fit`.")
        check_format(record["format_version"], FORMAT_VERSION, folder)
        if record["fingerprint"] != self.store.fingerprint:
            raise CharfError(f"{folder} was fitted to other data than {store_path}. Run `charf fit` again.")
        self.key: str = record["key"]
        self.version: str = record["version"]
        self.code: str | None = record.get("code")
        self.settings = MethodSettings(**record["settings"])
        self.phase_scope = PhaseScope(**record.get("phase", {}))
        self.cohort = Cohort(self.store)
        self.targets = Targets(self.store) if self.store.has_panel else None
        self.fills = FillStore(folder / f"fills-{self.key}.zarr")

    @property
    def spans(self) -> list[Span]:
        return (self.targets or self.cohort).spans

    @property
    def files(self) -> list[Path]:
        """All that the run is made of or from, which no output may replace."""
        return [*store_files(self.store), self.folder / RECORD, *_fitted(self.folder)]

    def require_same_code(self) -> None:
        """Two programs' blocks are never mixed. A finished run needs no model, so any later program reads it."""
        if self.code != CODE:
            raise CharfError(
                f"{self.folder} was fitted by other code (charf {self.version}) than is to impute its blocks (charf "
                f"{__version__} in {Path(__file__).parents[1]}). Install the same code on every machine, and run "
                "`charf fit` again."
            )

    @functools.cached_property
    def model(self) -> Model:
        return self._load(MODEL)

    @functools.cached_property
    def parents(self) -> PanelParents:
        return self._load(PARENTS)

    def _load(self, name: str) -> Any:
        self.require_same_code()
        fitted = load_model(self.settings.method, self.key, self.folder / name)
        if fitted is None:
            raise CharfError(f"{self.folder / name} is missing or damaged. Run `charf fit` again.")
        return fitted

    def unfinished(self, part: int = 1, parts: int = 1) -> list[Span]:
        if self.code != CODE and self.fills.covers(0, self.store.variant_count):  # other code may cut other blocks
            return []
        return [span for span in part_of(self.spans, part, parts) if not self.fills.has(span.start, span.stop)]

    def drop_damaged(self, spans: Sequence[Span]) -> None:
        """Remove what a crash left of these blocks, so that they are imputed again."""
        clear_drafts(self.folder)
        clear_drafts(self.fills.path)
        for span in spans if self.code == CODE else ():
            self.fills.drop_if_damaged(span.start, span.stop)
            if self.targets and span.start in self.targets.windows and not is_kept(self._window_file(span.start)):
                self.fills.drop(span.start, span.stop)

    def require_finished(self) -> None:
        if left := len(self.unfinished()):
            raise CharfError(f"{left} of the blocks in {self.folder} are not imputed yet. Run `charf predict`.")

    @property
    def switch_error(self) -> float | None:
        """The share of neighbouring heterozygotes that is expected to be out of phase, if the run phased them all."""
        return self.fills.totals().switch_error if self.phase_scope.everything else None

    def restore(self, start: int) -> tuple[ImputedWindow, PanelSites] | None:
        """The window of the panel that starts at this variant, if one does."""
        if not self.targets or start not in self.targets.windows:
            return None
        return self.targets.restore(self.targets.windows[start], self._window_file(start))

    def _window_file(self, start: int) -> Path:
        return self.fills.path / f"window.{start}"

    def fill(self, span: Span) -> None:
        if self.targets and span.start in self.targets.windows:
            (fills, misfits), window = self.targets.fill(span, self.model, self.settings.seed, self.parents)
            keep(window, self._window_file(span.start))
            self.fills.write(span.start, span.stop, fills, misfits, window.phase)
            return
        imputed, scope, phase = impute_span(self.cohort, self.model, span), self.phase_scope, None
        if scope and can_be_phased(self.cohort, span):
            needed = scope.everything or np.isin(imputed.fills.sample, scope.samples, kind="table").any()
            phase = (
                phase_span(self.cohort, imputed.fills, span, self.settings.seed, self.model)
                if needed
                else Phase.empty()
            )
        self.fills.write(span.start, span.stop, imputed.fills, imputed.misfits, phase)


@contextmanager
def opened(store: Path, folder: Path) -> Iterator[Run]:
    """A run that no other process replaces while it is open."""
    with reading(store), reading(folder):
        yield Run(store, folder)


def fit(
    store_path: Path, folder: Path, settings: MethodSettings, inputs: Sequence[Path] = (), phase: bool = False
) -> None:
    """Make `folder` a run of these settings. One of the same input, settings and code is kept, with its blocks."""
    with reading(store_path):
        store = Store(store_path)
        check_outputs(outputs(folder), [*store_files(store), *inputs])
        with writing(folder):
            key = _start(folder, store, settings, PhaseScope.of(store, phase or store.has_panel))
            if store.has_panel and load_model(settings.method, key, folder / PARENTS) is None:
                with published(folder / PARENTS) as draft:
                    save_model(panel_parents(store, settings.seed), key, draft)
            if load_model(settings.method, key, folder / MODEL) is None:
                is_needed = not store.has_panel or any(map((targets := Targets(store)).needs_method, targets.own_spans))
                model = fitted_model(Cohort(store), settings, store.has_reads, phase or store.has_panel, is_needed)
                with published(folder / MODEL) as draft:
                    save_model(model, key, draft)


def fitted_model(
    cohort: Cohort, settings: MethodSettings, has_reads: bool = False, phase: bool = False, is_needed: bool = True
) -> Model:
    """A cohort with nothing to impute asks its model only for the phase that its pedigree tells."""
    source, follows_families = cohort.source, methods.METHODS[settings.method].follows_families
    if not follows_families and (source.parents != UNKNOWN).any():
        log.warning("%s does not use the pedigree. The default method does.", settings.method)
    is_whole = not has_reads and sum(source.ploidy_counts.values()) == source.sample_count * source.variant_count
    if is_whole or not is_needed:
        if not (phase and follows_families):
            return Mode()
        from charf.methods.blend.relatives import with_pedigree

        return with_pedigree(cohort, settings.seed) or Mode()
    log.info(
        "Fitting %s to %s samples x %s variants",
        settings.method,
        f"{source.sample_count:,}",
        f"{source.variant_count:,}",
    )
    return methods.fit(cohort, settings)


def outputs(folder: Path) -> list[Path]:
    """What `fit` may replace."""
    return [folder / RECORD, folder / MODEL, *_fitted(folder)]


def store_files(store: Store) -> list[Path]:
    """A store and the files that it was made from."""
    return [store.path, *filter(Path.exists, store.sources)]


def has_finished_blocks(folder: Path) -> bool:
    return any(folder.glob("fills-*.zarr/[0-9]*"))


def part_of(spans: Sequence[Span], part: int, parts: int) -> list[Span]:
    """The spans of one of several parts, counted from 1, that hold about as many variants each."""
    sizes = np.array([len(span) for span in spans], np.int64)
    owner = (2 * sizes.cumsum() - sizes) * parts // max(1, 2 * sizes.sum())
    return [span for span, its in zip(spans, owner, strict=True) if its == part - 1]


def _start(folder: Path, store: Store, settings: MethodSettings, scope: PhaseScope) -> str:
    """Clear away any other run, record this one, and return its key."""
    origin = {"fingerprint": store.fingerprint, "settings": asdict(settings), "version": __version__, "code": CODE}
    origin["phase"] = {"everything": scope.everything, "samples": list(scope.samples)}
    key = hashlib.sha256(json.dumps(origin).encode()).hexdigest()[:20]
    record = {"format_version": FORMAT_VERSION, "key": key, **origin}
    previous = _record(folder)
    if previous is None and any(folder.glob("[!.]*")) and not _is_damaged_run(folder):
        raise CharfError(f"{folder} holds other files. Name a new folder for the run.")
    clear_drafts(folder)
    if previous != record:
        for stale in _fitted(folder):
            remove(stale)
        with published(folder / RECORD) as draft:
            draft.write_text(json.dumps(record, indent=2))
    return key


def _fitted(folder: Path) -> list[Path]:
    return [path for pattern in FITTED for path in folder.glob(pattern)]


def _is_damaged_run(folder: Path) -> bool:
    """Other programs write a run.json or a model too."""
    names = {path.name for path in folder.glob("[!.]*")}
    return any(folder.glob("fills-*.zarr")) or (MODEL in names and names <= {RECORD, MODEL, PARENTS})


def _record(folder: Path) -> dict | None:
    """None if there is none, or it is damaged."""
    try:
        record = json.loads((folder / RECORD).read_text())
        if record["format_version"] <= FORMAT_VERSION:
            Imputation.checked(record["settings"])
            PhaseScope(**record.get("phase", {}))
        whole = re.fullmatch("[0-9a-f]+", record["key"]) and record["fingerprint"] and record["version"]
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None
    return record if whole else None

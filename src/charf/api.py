"""charf from Python."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, overload

import numpy as np

from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.source import MatrixSource
from charf.cohort.spans import Span
from charf.engine.executors import map_blocks, use_engine
from charf.engine.phase import phase_span
from charf.engine.predict import predict_span
from charf.engine.run import fitted_model
from charf.errors import CharfError
from charf.genotypes import MISSING
from charf.io.calls.ligation import Ligation, PhasedSpan, mapped_variants
from charf.io.calls.phased import can_be_phased, put_in_order
from charf.io.calls.sites import call_sites
from charf.methods.interface import Model
from charf.progress import log, messages_shown
from charf.settings.fields import one_of
from charf.settings.stages import Cluster, Cores, Imputation, Phasing, Ploidy, Preparation, Settings

if TYPE_CHECKING:
    from charf.io.summary import Summary

PathLike = str | os.PathLike[str]


class _MatrixSettings(Imputation, Phasing, Cores, Cluster):
    ploidy: Ploidy = 2
    returns: Annotated[str, one_of("calls", "dosages", "probabilities", "haplotypes")] = "calls"


@overload
def impute(source: PathLike | Sequence[PathLike], output: PathLike, **settings: Any) -> Summary: ...
@overload
def impute(source: Any, **settings: Any) -> Any: ...
def impute(source: Any, output: PathLike | None = None, *, progress: bool = False, **settings: Any) -> Any:
    """Fill the missing genotypes of files or of a matrix.

    `impute("in.vcf.gz", "out.vcf.gz")` does what `charf impute` does, and returns the counts of what it filled. It
    takes that command's flags as keywords, such as `method="charf"`, `threads=8` or `work="folder"`.

    `impute(matrix)` returns a filled copy of an array or a pandas frame. Rows are samples and columns are markers;
    a cell counts copies of one allele, from 0 to the ploidy, and NaN or -1 is missing. A sample or a marker with no
    call stays missing. Beside `threads`, `scheduler`, `workers` and the method's settings it takes:

    ploidy: 2 unless given.
    contig, position: one for each column, in any order. Without them the columns lie along one chromosome.
    pedigree: samples x 2, the row numbers of each one's sire and dam, with -1 for unknown; or, for a frame whose index
        names the samples, a pedigree file.
    returns: "calls", the likeliest counts; "dosages", the expected counts; "probabilities", an array of
        samples x markers x (ploidy + 1); or "haplotypes", the phased calls of diploids as an array of
        samples x markers x 2, with 1 for the counted allele and -1 for missing. `phase=True` means the last.

    Bad input or settings raise `CharfError`. `progress=True` reports on standard error.
    """
    sources: Any = source if isinstance(source, list | tuple) else [source]
    from_files = bool(sources) and all(isinstance(path, str | os.PathLike) for path in sources)
    if from_files and output is None:
        raise CharfError("Name the file to write: impute(source, output).")
    if not from_files and output is not None:
        raise CharfError("A matrix is returned, not written. Call impute(matrix) without an output.")
    with messages_shown(progress):
        if output is None:
            contig, position, pedigree = (settings.pop(name, None) for name in ("contig", "position", "pedigree"))
            return _impute_matrix(source, contig, position, pedigree, _MatrixSettings.checked(settings))
        from charf.pipeline import impute_files

        work = _work_folder(settings)
        return impute_files(list(map(_path, sources)), _path(output), Settings.checked(settings), work)


def panel(source: PathLike | Sequence[PathLike], output: PathLike, *, progress: bool = False, **settings: Any) -> Path:
    """Do what `charf panel` does, with its flags as keywords. Return the folder, for `impute(..., panel=folder)`."""
    from charf.pipeline import prepare_panel

    sources: Any = source if isinstance(source, list | tuple) else [source]
    work = _work_folder(settings)
    with messages_shown(progress):
        return prepare_panel(list(map(_path, sources)), _path(output), Preparation.checked(settings), work)


def _work_folder(settings: dict[str, Any]) -> Path | None:
    return _path(named) if (named := settings.pop("work", None)) else None


def _path(name: PathLike) -> Path:
    return Path(name).expanduser()


def _impute_matrix(matrix: Any, contig: Any, position: Any, pedigree: Any, settings: _MatrixSettings) -> Any:
    is_frame = hasattr(matrix, "columns")
    try:
        values = matrix.to_numpy(float, na_value=np.nan) if is_frame else np.asanyarray(matrix)
    except (TypeError, ValueError) as error:
        raise CharfError(f"The matrix must hold only numbers: {error}") from None
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    dosage = _dosage_of(values, settings.ploidy)
    order, contig, position = _genome_order(len(dosage), contig, position)
    names = list(map(str, matrix.index if is_frame else range(len(values))))
    parents = None if pedigree is None else _parents_of(names, pedigree)
    source = MatrixSource(dosage[order], settings.ploidy, contig, position, parents)
    cohort = Cohort(source)
    if settings.phase or settings.returns == "haplotypes":
        return _haplotypes(cohort, settings)[np.argsort(order)].transpose(1, 0, 2)
    if settings.returns == "calls":
        filled = values.copy()
    else:
        certain = np.eye(source.ploidy + 1) if settings.returns == "probabilities" else np.arange(source.ploidy + 1)
        filled = np.concatenate([certain, np.nan * certain[:1]], dtype=np.float32)[dosage.T]
    with use_engine(settings.threads, settings, Path()):
        model = fitted_model(cohort, settings.method_settings())
        results = map_blocks(
            partial(_fill_span, cohort, model, settings.returns), cohort.spans, source.sample_count, "Imputing"
        )
    for variant, sample, answers in results:
        filled[sample, order[variant]] = answers
    as_frame = is_frame and filled.ndim == 2
    return type(matrix)(filled, index=matrix.index, columns=matrix.columns) if as_frame else filled


def _fill_span(cohort: Cohort, model: Model, returns: str, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variant and the sample of each gap, and what it is filled with."""
    fills, source = predict_span(cohort, model, span), cohort.source
    alleles = source.read(span.start, span.stop).alleles
    if returns == "probabilities":
        return fills.variant, fills.sample, fills.probability.reshape(len(fills), alleles.shape[2] + 1)
    calls = call_sites(alleles, source.allele_count[span.start : span.stop], fills, span.start)
    called = calls.genotypes[fills.variant - span.start, fills.sample].sum(axis=1)
    return fills.variant, fills.sample, called if returns == "calls" else calls.dosage


def _haplotypes(cohort: Cohort, settings: _MatrixSettings) -> np.ndarray:
    """Markers x samples x 2."""
    if settings.returns != "haplotypes" and "returns" in settings.model_fields_set:
        raise CharfError(f"{settings.returns.capitalize()} have no phase. With phase=True, leave out `returns`.")
    if settings.ploidy != 2:
        raise CharfError(f"Only diploids are phased, and the ploidy is {settings.ploidy}.")
    with use_engine(settings.threads, settings, Path()):
        task = partial(_phase_span, cohort, fitted_model(cohort, settings.method_settings(), phase=True), settings.seed)
        results = map_blocks(task, cohort.spans, cohort.sample_count, "Phasing")
    ligation = Ligation(cohort, (span for _, span in results), has_phase=False, keep_sets=False)
    for genotypes, (start, stop, _) in results:
        put_in_order(genotypes, start, ligation.between(start, stop))
    if unmapped := np.count_nonzero(~mapped_variants(cohort)):
        log.warning("%s unmapped markers are not phased, since their order is unknown.", f"{unmapped:,}")
    return np.concatenate([genotypes for genotypes, _ in results])


def _phase_span(cohort: Cohort, model: Model, seed: int, span: Span) -> tuple[np.ndarray, PhasedSpan]:
    fills, source = predict_span(cohort, model, span), cohort.source
    alleles, allele_count = source.read(span.start, span.stop).alleles, source.allele_count[span.start : span.stop]
    genotypes = call_sites(alleles, allele_count, fills, span.start).genotypes.astype(np.int8)
    phase = phase_span(cohort, fills, span, seed, model) if can_be_phased(cohort, span) else None
    return genotypes, PhasedSpan(span.start, span.stop, phase)


def _dosage_of(values: np.ndarray, ploidy: int) -> np.ndarray:
    """Markers x samples, as methods take them."""
    if values.ndim != 2 or values.dtype.kind not in "iuf" or not values.size:
        raise CharfError(
            f"The matrix must be samples x markers of numbers, not {values.dtype} of shape {values.shape}."
        )
    absent = np.isnan(values)
    with np.errstate(invalid="ignore"):
        dosage = values.astype(np.int8)
    # Beside NaN, a -1 is more likely a genotype coded -1, 0, 1 than a second way to say missing.
    lowest = 0 if absent.any() else MISSING
    wrong = ~absent & ((dosage != values) | (dosage < lowest) | (dosage > ploidy))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise CharfError(
            f"Row {row}, column {column} holds {values[row, column]}. Cells must be whole numbers from 0 to the "
            f"ploidy, which is {ploidy}, with either NaN or -1 for missing."
        )
    dosage[absent] = MISSING
    return dosage.T


def _parents_of(samples: list[str], pedigree: Any) -> np.ndarray:
    from charf.io.formats.pedigree import PedigreeRows, read_pedigree
    from charf.io.parentage import parentage

    if isinstance(pedigree, str | os.PathLike):
        return parentage(samples, {}, read_pedigree(_path(pedigree), set(samples))).parents
    rows = np.asarray(pedigree)
    if rows.shape != (len(samples), 2) or not np.isin(rows, np.arange(UNKNOWN, len(samples))).all():
        raise CharfError(
            f"pedigree must be a file, or {len(samples)} x 2 row numbers of sires and dams, with -1 for unknown."
        )
    names = np.array([*(f"row {row}" for row in range(len(samples))), ""])
    named = np.column_stack([names[:-1], names[rows.astype(int)]]).tolist()
    return parentage(names[:-1].tolist(), {}, PedigreeRows(enumerate(named, 1), "The pedigree")).parents


def _genome_order(marker_count: int, contig: Any, position: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the markers, and their contigs and positions in it."""
    contig = np.ones(marker_count, int) if contig is None else np.asarray(contig).astype(str)
    position = np.arange(1, marker_count + 1) if position is None else np.asarray(position)
    for name, given in (("contig", contig), ("position", position)):
        if given.shape != (marker_count,):
            raise CharfError(f"{name} must have one value for each of the {marker_count} columns, not {given.size}.")
    if position.dtype.kind not in "iuf" or not np.isfinite(position).all():
        raise CharfError("position must hold a number for every column. Give unmapped markers 0.")
    _, first, index = np.unique(contig, return_index=True, return_inverse=True)
    order = np.lexsort((position, first[index]))
    return order, contig[order], position[order]

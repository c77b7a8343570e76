"""Where genotypes come from: a store, a matrix, or either of them with some calls hidden."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from charf.cohort.block import BLANK, PerCall
from charf.cohort.census import Census, fillable_calls
from charf.cohort.pedigree import UNKNOWN
from charf.genotypes import MISSING, PADDING, count_alleles, whole_calls

STREAM_VARIANTS = 64  # that share a stream of random numbers when calls are hidden
COUNTED_CALLS = 2_000_000  # of a matrix, at a time


@dataclass(frozen=True)
class Genotypes(PerCall):
    """The calls of the variants from `start` on."""

    start: int
    alleles: np.ndarray = field(metadata={BLANK: MISSING})  # a missing call has the ploidy that it is filled with
    fillable: np.ndarray = field(metadata={BLANK: True})  # whether the site and the sample have data to fill a gap
    phased: np.ndarray | None = field(default=None, metadata={BLANK: False})
    phase_set: np.ndarray | None = field(default=None, metadata={BLANK: 0})  # int32: PS, or 0 for the whole contig
    # uint8 for each allele, 255 in all at most. Without allele counts, those that the likelihoods or the depth imply.
    reads: np.ndarray | None = field(default=None, metadata={BLANK: 0})
    # uint8 phred for each genotype of the call, in VCF's order, then zeros. Flat unless the call lacks allele counts.
    # Both are only as wide as the variants that have any need, so another variant may have more alleles or genotypes.
    likelihood: np.ndarray | None = field(default=None, metadata={BLANK: 0})
    # Beside `reads`: the caller's own likelihoods put the call beyond doubt.
    settled: np.ndarray | None = field(default=None, metadata={BLANK: False})

    def __len__(self) -> int:
        return len(self.alleles)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self._changed(lambda values, _: values[rows]), start=self.start + rows.start)

    @cached_property
    def known(self) -> np.ndarray:
        return whole_calls(self.alleles)

    @cached_property
    def gaps(self) -> np.ndarray:
        """The missing and half calls that imputation fills."""
        return self.fillable & ~self.known

    @cached_property
    def depth(self) -> np.ndarray:
        if self.reads is None:
            return np.zeros(self.known.shape, np.uint8)
        return count_alleles(self.reads.view(np.int8)).view(np.uint8)

    @property
    def ploidy(self) -> np.ndarray:
        return count_alleles(self.alleles != PADDING)

    @property
    def heterozygous(self) -> np.ndarray:
        return self.known & (count_alleles(self.alleles == self.alleles[..., :1]) < self.ploidy)

    def alternate_share(self) -> np.ndarray:
        """The share of each call's alleles that is not REF, or NaN."""
        shares = np.full(self.known.shape, np.nan, np.float32)
        return np.divide(count_alleles(self.alleles > 0), self.ploidy, out=shares, where=self.known)


class GenotypeSource(Protocol):
    """Variants are sorted within each contig. A source can be pickled, and read from several threads."""

    sample_count: int
    variant_count: int
    ploidy_counts: dict[int, int]  # of the whole calls, and of the missing ones whose evidence tells it

    @property
    def parents(self) -> np.ndarray:
        """As in `Pedigree`, but unchecked."""

    @property
    def contigs(self) -> Sequence[str]: ...
    @property
    def variant_contig(self) -> np.ndarray: ...
    @property
    def variant_position(self) -> np.ndarray: ...
    @property
    def centimorgans(self) -> np.ndarray | None: ...
    @property
    def allele_count(self) -> np.ndarray: ...
    def read(self, start: int, stop: int) -> Genotypes: ...


class MatrixSource:
    """Dosages, variants x samples, in genome order. Without contigs and positions they lie along one chromosome."""

    centimorgans = None

    def __init__(
        self,
        dosage: np.ndarray,
        ploidy: int = 2,
        contig: np.ndarray | None = None,
        position: np.ndarray | None = None,
        parents: np.ndarray | None = None,
    ) -> None:
        self.dosage, self.ploidy = np.ascontiguousarray(dosage, np.int8), ploidy
        self.variant_count, self.sample_count = dosage.shape
        names = np.ones(len(dosage), int) if contig is None else np.asarray(contig)
        starts_contig = np.append(True, names[1:] != names[:-1])
        self.contigs, self.variant_contig = names[starts_contig].astype(str).tolist(), starts_contig.cumsum() - 1
        self.variant_position = np.arange(1, len(dosage) + 1) if position is None else np.asarray(position, np.int64)
        self.allele_count = np.full(len(dosage), 2)
        self.parents = np.full((self.sample_count, 2), UNKNOWN) if parents is None else parents
        known = self.dosage != MISSING
        self.ploidy_counts = {ploidy: int(np.count_nonzero(known))}
        census = Census(
            self.contigs, self.variant_contig, self.variant_position, known.sum(axis=0), np.zeros(self.sample_count)
        )
        for start in range(0, len(dosage), step := -(-COUNTED_CALLS // self.sample_count)):
            rows = slice(start, start + step)
            census.add(census.count(rows, self._alleles(rows), known[rows]))
        self._site_called, self._called = known.any(axis=1), census.called_samples()

    def read(self, start: int, stop: int) -> Genotypes:
        rows = slice(start, stop)
        return Genotypes(
            start,
            self._alleles(rows),
            fillable_calls(self._site_called[rows], self.variant_contig[rows], *self._called),
        )

    def _alleles(self, rows: slice) -> np.ndarray:
        spelt = np.vstack([np.tri(self.ploidy + 1, self.ploidy, -1), np.full(self.ploidy, MISSING)]).astype(np.int8)
        return spelt.take(self.dosage[rows], axis=0)


Pattern = Callable[[Genotypes, np.random.Generator], np.ndarray]


class HiddenSource:
    """A source without the known calls that a pattern marks, whatever the range in which they are read."""

    def __init__(self, source: GenotypeSource, pattern: Pattern, seed: Sequence[int]) -> None:
        self._source, self._pattern, self._seed = source, pattern, seed
        self.sample_count, self.variant_count, self.parents = source.sample_count, source.variant_count, source.parents
        self.contigs, self.ploidy_counts, self.allele_count = source.contigs, source.ploidy_counts, source.allele_count
        self.variant_contig, self.variant_position = source.variant_contig, source.variant_position
        self.centimorgans = source.centimorgans

    def read(self, start: int, stop: int) -> Genotypes:
        truth, hidden = self.reveal(start, stop)
        return truth.hide(hidden)

    def reveal(self, start: int, stop: int) -> tuple[Genotypes, np.ndarray]:
        """The true calls and the mask of the hidden ones, for scoring."""
        first, last = self._streams(start, stop)
        truth = self.truth(first, last)
        hidden = np.empty(truth.known.shape, bool)
        for row in range(0, last - first, STREAM_VARIANTS):
            rows = slice(row, row + STREAM_VARIANTS)
            hidden[rows] = self._pattern(truth[rows], np.random.default_rng([*self._seed, first + row]))
        hidden &= truth.known & truth.fillable
        emptied = np.flatnonzero((hidden == truth.known).all(axis=1))  # a site without calls is never filled
        hidden[emptied, hidden[emptied].argmax(axis=1)] = False
        rows = slice(start - first, stop - first)
        return truth[rows], hidden[rows]

    def truth(self, start: int, stop: int) -> Genotypes:
        return self._source.read(start, stop)

    def _streams(self, start: int, stop: int) -> tuple[int, int]:
        return start - start % STREAM_VARIANTS, min(self.variant_count, stop + -stop % STREAM_VARIANTS)

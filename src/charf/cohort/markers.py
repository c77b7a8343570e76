"""A source of genotypes as the blocks of markers that methods see, with all calls scaled to one ploidy."""

import copy
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from charf.cohort.block import Block, Samples, Sites
from charf.cohort.doubt import weigh_calls
from charf.cohort.reads.model import Library
from charf.cohort.source import Genotypes, GenotypeSource
from charf.cohort.spans import Span, plan_spans, sample_spans
from charf.genotypes import MISSING, PADDING, count_alleles
from charf.kernels.dosage import count_copies, count_in_pairs, flag_alleles

ERRONEOUS_READS = 0.01  # of a site, for any one allele
LIBRARY_CALLS, LIBRARY_VARIANTS, LIBRARY_SPANS = 200_000, (200, 4_000), 4
LIBRARY_READS = 1_200_000  # deep reads tell as much in fewer variants
LEAST_SHARE = 0.03  # of the observed calls, for a ploidy to be worked at


def working_ploidy(ploidy_counts: Mapping[int, int]) -> int:
    least = LEAST_SHARE * sum(ploidy_counts.values())
    return max([2, *(ploidy for ploidy, count in ploidy_counts.items() if count and count >= least)])


def scale_copies(copies: int, ploidy: int, working: int) -> int:
    """The nearest dosage at the working ploidy. A heterozygote stays one."""
    nearest = round(copies * working / ploidy)
    return nearest if copies in (0, ploidy) else min(max(nearest, 1), working - 1)


@functools.cache
def scaling_table(most_ploidy: int, working: int) -> np.ndarray:
    """`scale_copies` by ploidy and copies."""
    table = np.full((most_ploidy + 1, most_ploidy + 1), MISSING, np.int8)
    for ploidy in range(1, most_ploidy + 1):
        table[ploidy, : ploidy + 1] = [scale_copies(copies, ploidy, working) for copies in range(ploidy + 1)]
    return table


@functools.cache
def unscaling_matrix(working: int, ploidy: int) -> np.ndarray:
    """The probability of each count of copies at `ploidy` (columns), given a dosage at the working ploidy (rows)."""
    counts = np.arange(ploidy + 1)
    matrix = np.zeros((working + 1, ploidy + 1))
    for copies in range(ploidy + 1):
        matrix[scale_copies(copies, ploidy, working), copies] = math.comb(ploidy, copies)
    for dosage in np.flatnonzero(~matrix.any(axis=1)):  # no call scales to it: share it, keeping its mean
        matrix[dosage] = np.maximum(0, 1 - np.abs(counts - dosage * ploidy / working))
    return matrix / matrix.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Markers:
    """The markers of consecutive variants. Two alleles in use make one marker, and more make one each."""

    first: np.ndarray  # per variant, its first marker; then the number of markers
    other_allele: np.ndarray  # per variant, the allele that a lone marker does not count
    row: np.ndarray  # per marker, its variant
    allele: np.ndarray  # per marker, the allele that it counts

    @classmethod
    def of(
        cls, genotypes: np.ndarray, allele_count: np.ndarray, reads: np.ndarray | None = None, every: bool = False
    ) -> Self:
        """With `every`, all alleles count as in use."""
        counted = np.zeros((len(genotypes), max(2, int(allele_count.max(initial=0)))), bool)
        counted[allele_count <= 2, 1] = True
        other_allele = np.zeros(len(genotypes), np.int64)
        several = np.flatnonzero(allele_count > 2)
        if len(several):
            seen = np.arange(counted.shape[1]) < every * allele_count[several, None]
            flag_alleles(genotypes, several, seen)
            if reads is not None:
                seen[:, : reads.shape[2]] |= _has_carriers(reads[several])[:, : seen.shape[1]]
            for spare in (0, 1):  # a monomorphic variant still has two
                seen[seen.sum(axis=1) < 2, spare] = True
            two = np.flatnonzero(seen.sum(axis=1) == 2)
            other_allele[several[two]] = seen[two].argmax(axis=1)
            seen[two, other_allele[several[two]]] = False
            counted[several] = seen
        row, allele = np.divmod(np.flatnonzero(counted), counted.shape[1])
        return cls(np.searchsorted(row, np.arange(len(genotypes) + 1)), other_allele, row, allele)

    def alleles_in_use(self, rows: np.ndarray, marker_count: int) -> np.ndarray:
        """Variants x alleles in rising order, for variants that each have `marker_count` markers."""
        counted = self.allele[self.first[rows, None] + np.arange(marker_count)]
        return np.column_stack([self.other_allele[rows], counted]) if marker_count == 1 else counted


def _has_carriers(reads: np.ndarray) -> np.ndarray:
    """Variants x alleles: whether an allele has more reads than errors explain, in all or in one call."""
    totals, depth = reads.sum(axis=1), reads.sum(axis=2, keepdims=True, dtype=np.uint8)
    in_one = ((reads >= 2) & (reads > depth // 8)).any(axis=1)
    return in_one | (totals > 1 + ERRONEOUS_READS * totals.sum(axis=1, keepdims=True))


class Cohort:
    """It is read a block at a time, from any number of threads."""

    counts_every_allele = False

    def __init__(self, source: GenotypeSource) -> None:
        self.source, self.sample_count = source, source.sample_count
        self.ploidy = working_ploidy(source.ploidy_counts)

    @functools.cached_property
    def spans(self) -> list[Span]:
        source = self.source
        return plan_spans(source.variant_contig, source.variant_position, source.contigs, source.sample_count)

    @functools.cached_property
    def library(self) -> Library:
        """Learnt from the allele counts of biallelic variants here and there."""
        variants = int(np.clip(LIBRARY_CALLS // self.sample_count, *LIBRARY_VARIANTS))
        counts = [np.zeros((1, self.sample_count, 2), np.uint8)]
        for span in sample_spans(self.spans, variants, variants // LIBRARY_SPANS):
            if (calls := self.source.read(span.start, span.stop)).reads is not None:
                counted = (calls.ploidy == self.ploidy) & (self.source.allele_count[span.start : span.stop, None] == 2)
                counts.append(calls.reads[..., :2] * counted[..., None])
        joined = np.concatenate(counts)
        step = np.clip(joined.sum() // LIBRARY_READS, 1, max(1, 2 * len(joined) // LIBRARY_VARIANTS[0]))
        return Library.learn(joined[:: int(step)], self.ploidy)

    def with_library(self, library: Library | None) -> "Cohort":
        """With what a method has learnt of the reads in place of that."""
        if library is None:
            return self
        cohort = copy.copy(self)
        cohort.library = library
        return cohort

    def read(self, span: Span, halo: int = 0) -> Block:
        """Read one of `spans`, or any part of one."""
        return self.encode(span, self.source.read(*span.with_halo(halo)))[0].without_misfits()

    def encode(self, span: Span, genotypes: Genotypes) -> tuple[Block, Markers]:
        source, alleles = self.source, np.ascontiguousarray(genotypes.alleles)
        allele_count = source.allele_count[genotypes.start :][: len(alleles)]
        markers = Markers.of(alleles, allele_count, genotypes.reads, self.counts_every_allele)
        dosage = np.empty((len(markers.row), self.sample_count), np.int8)
        counted = markers.allele.astype(alleles.dtype)
        if self.ploidy == alleles.shape[2] == 2:
            count_in_pairs(alleles.reshape(len(alleles), 2 * self.sample_count), markers.row, counted, dosage)
        else:
            count_copies(alleles, markers.row, counted, scaling_table(alleles.shape[2], self.ploidy), dosage)
        phase = None
        if genotypes.phased is not None and self.ploidy == 2:
            in_second = alleles[markers.row, :, 0] != counted[:, None]
            phase = (1 + in_second.view(np.int8)) * (genotypes.phased[markers.row] & (dosage == 1))
        variant = markers.row + genotypes.start
        contig, position = (
            values[variant].astype(np.int64) for values in (source.variant_contig, source.variant_position)
        )
        sites = Sites(variant, contig, position, None if source.centimorgans is None else source.centimorgans[variant])
        samples = Samples(count_alleles(alleles[len(alleles) // 2] != PADDING))
        phase_set = None if phase is None or genotypes.phase_set is None else genotypes.phase_set[markers.row]
        block = Block(span, sites, samples, self.ploidy, dosage, phase, phase_set=phase_set)
        if genotypes.reads is not None or genotypes.likelihood is not None:
            scaled = scaling_table(alleles.shape[2], self.ploidy)
            block = weigh_calls(block, genotypes, markers.allele, source.allele_count[variant], scaled, self.library)
        return block, markers

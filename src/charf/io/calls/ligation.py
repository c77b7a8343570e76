"""Join the phase of spans into that of chromosomes, in one pass that holds two spans at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from charf.cohort.markers import Cohort, Markers
from charf.cohort.phase import Phase
from charf.cohort.source import Genotypes
from charf.cohort.spans import UNPLACED, Layout
from charf.kernels.ligation import EMPTY, ENDING, LINKED, Progress, follow_haplotypes

UNPHASED = -1  # in place of a phase set; 0 is the set of the phased calls without PS
LARGEST_NAME = 2**31 - 1  # PS is a 32-bit integer
FADING = 0.6  # of a heterozygote's vote in an overlap, for each sure one between it and the join


class PhasedSpan(NamedTuple):
    start: int
    stop: int
    phase: Phase | None  # None where there can be no phase


@dataclass(frozen=True)
class JoinedPhase:
    """As `Phase`, but with the same haplotype first throughout a phase set."""

    variant: np.ndarray
    allele: np.ndarray
    lead: np.ndarray
    phase_set: np.ndarray

    def between(self, start: int, stop: int) -> "JoinedPhase":
        markers = slice(*np.searchsorted(self.variant, [start, stop]))
        return JoinedPhase(*(values[markers] for values in vars(self).values()))


class Ligation:
    """With `keep_sets`, the input's phase sets keep their order and names. Otherwise they are turned and joined."""

    def __init__(self, cohort: Cohort, spans: Iterable[PhasedSpan], has_phase: bool, keep_sets: bool) -> None:
        self._source, self._has_phase, self._keep_sets = cohort.source, has_phase, keep_sets
        self._mapped, self._contig, count = mapped_variants(cohort), -1, cohort.sample_count
        self._progress = Progress(np.ones(count, np.int8), np.zeros(count, np.int32), np.full(count, EMPTY, np.int8))
        self._sets = np.empty(0, np.int64), np.empty(0, np.int8), np.empty(0, np.int32)  # the input's, on this contig
        self._joined, self._held, self._reached = self._join(spans), self._nothing(), 0

    def between(self, start: int, stop: int) -> JoinedPhase:
        """No range may start before the last one did."""
        parts = [self._held.between(start, self._reached)]
        while self._reached < stop:
            self._reached, haplotypes = next(self._joined)
            parts.append(haplotypes)
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        self._held = parts[0] if len(parts) == 1 else JoinedPhase(*map(np.concatenate, columns))
        return self._held.between(start, stop)

    def _nothing(self) -> JoinedPhase:
        shape, none = (0, self._source.sample_count), np.empty(0, np.int64)
        return JoinedPhase(none, none, np.empty(shape, np.int8), np.empty(shape, np.int32))

    def _join(self, spans: Iterable[PhasedSpan]) -> Iterator[tuple[int, JoinedPhase]]:
        for (_, _, before), (start, stop, phase) in pairwise(chain([PhasedSpan(0, 0, None)], spans)):
            if phase is None:
                yield stop, self._nothing()
                continue
            sign, _, status = self._progress
            vote, unlinked = _overlap_vote(before, phase, start) or (np.zeros(len(sign)), phase.unlinked)
            sign[vote < 0] *= -1
            status[(vote == 0) & (status == LINKED)] = ENDING
            known = np.flatnonzero(phase.sire_first)
            sign[known], status[known] = phase.sire_first[known], np.minimum(status[known], LINKED)
            yield stop, self._follow(phase, unlinked, start, stop)

    def _follow(self, phase: Phase, unlinked: np.ndarray, start: int, stop: int) -> JoinedPhase:
        source, variant, allele, lead = self._source, phase.variant, phase.allele, phase.lead
        calls = source.read(start, stop) if self._has_phase else None
        if calls and not len(variant):  # the input's phase is all there is
            markers = Markers.of(calls.alleles, source.allele_count[start:stop])
            variant, allele = start + markers.row, markers.allele
            lead, unlinked = (np.zeros((len(variant), source.sample_count), kind) for kind in (np.int8, bool))
        own = np.flatnonzero((start <= variant) & (variant < stop) & self._mapped[variant])
        if not len(own):
            return self._nothing()
        variant, allele, lead, unlinked = variant[own], allele[own], lead[own], unlinked[own]
        firsts = np.flatnonzero(np.diff(variant, prepend=-1))
        if len(firsts) < len(variant):  # a set cannot start between the alleles of one call
            by_variant, unlinked = np.logical_or.reduceat(unlinked, firsts), np.zeros_like(unlinked)
            unlinked[firsts] = by_variant
        contig, position = source.variant_contig[variant], source.variant_position[variant].astype(np.int64)
        starts_contig, self._contig = np.diff(contig, prepend=self._contig) != 0, contig[-1]
        names = ((position - 1) % LARGEST_NAME + 1).astype(np.int32)

        given, given_set = np.empty((0, 0), np.int8), np.empty((0, 0), np.int32)
        if calls:
            given = _given_order(calls, variant - start, allele)
            given_set = self._index_sets(calls, variant - start, given, starts_contig.cumsum())
        phase_set = np.empty(lead.shape, np.int32)
        names *= not self._keep_sets
        follow_haplotypes(
            lead, unlinked, starts_contig, names, given, given_set, *self._sets[1:], self._progress, phase_set
        )
        keys, signs, set_names = self._sets
        passed = int(starts_contig.sum()) * source.sample_count << 32
        self._sets = keys[keys >= passed] - passed, signs[keys >= passed], set_names[keys >= passed]
        return JoinedPhase(variant, allele, lead, phase_set)

    def _index_sets(self, calls: Genotypes, row: np.ndarray, given: np.ndarray, contig: np.ndarray) -> np.ndarray:
        """Add the span's sets to `_sets`, by contig within the span, sample and PS. Return each given call's place."""
        sample, marker = np.nonzero(given.T)
        keys = (contig[marker] * self._source.sample_count + sample) << 32
        if calls.phase_set is not None:
            keys |= calls.phase_set[row[marker], sample]
        changes = np.diff(keys, prepend=-1) != 0
        old_keys, old_signs, old_names = self._sets
        known = np.union1d(old_keys, keys[changes])
        signs, names = np.full(len(known), self._keep_sets, np.int8), (known & LARGEST_NAME).astype(np.int32)
        old = np.searchsorted(known, old_keys)
        signs[old], names[old] = old_signs, old_names
        self._sets, places = (known, signs, names), np.zeros(given.shape, np.int32)
        places[marker, sample] = np.searchsorted(known, keys[changes])[changes.cumsum() - 1]
        return places


def mapped_variants(cohort: Cohort) -> np.ndarray:
    """Those whose order is known. Unmapped ones may be too few for spans of their own."""
    source = cohort.source
    placed = np.array([not UNPLACED.fullmatch(name) for name in source.contigs])
    mapped = placed[source.variant_contig] & (source.variant_position > 0)
    for span in cohort.spans:
        mapped[span.start : span.stop] &= span.layout is not Layout.UNMAPPED
    return mapped


def _given_order(calls: Genotypes, row: np.ndarray, allele: np.ndarray) -> np.ndarray:
    """Markers x samples: 1 or -1 where the input has the allele on the first or the second haplotype alone.

    A half call leaves any other allele than its known one to the other haplotype.
    """
    assert calls.phased is not None
    first, second, counted = calls.alleles[row, :, 0], calls.alleles[row, :, 1], allele[:, None]
    order = (first == counted).view(np.int8) - (second == counted).view(np.int8)
    order = np.where(order == 0, (first < 0).view(np.int8) - (second < 0).view(np.int8), order)
    return np.ascontiguousarray(order * (calls.phased & (calls.ploidy == 2))[row])


def _overlap_vote(before: Phase | None, after: Phase, join: int) -> tuple[np.ndarray, np.ndarray] | None:
    """By sample, above 0 if two spans have the same haplotype first, and 0 if they cannot tell; and `after.unlinked`.

    Both spans make switch errors, so the heterozygotes next to the join count most, and only those linked to it.
    """
    if before is None or not len(before.variant) or not len(after.variant) or before.variant[-1] < after.variant[0]:
        return None
    ours, theirs = (one.variant << 16 | one.allele for one in (before, after))
    _, earlier, later = np.intersect1d(ours, theirs, return_indices=True)
    left = np.searchsorted(after.variant[later], join)
    # The later span cannot know what links the first heterozygote that it sees. The earlier one does.
    seen = after.unlinked[: later[-1] + 1]
    opening = (seen & (seen.cumsum(axis=0, dtype=np.int32) == 1))[later]
    cuts = before.unlinked[earlier] | (after.unlinked[later] & ~opening)
    agreement = before.lead[earlier] * (after.lead[later] / np.float32(127**2))

    backward, forward = agreement[:left][::-1], agreement[left:] * (cuts[left:].cumsum(axis=0) == 0)
    backward = backward * (cuts[:left][::-1].cumsum(axis=0) == cuts[:left][::-1]) * ~opening[left:].any(axis=0)
    vote = sum((side * FADING ** (abs(side).cumsum(axis=0) - abs(side))).sum(axis=0) for side in (backward, forward))
    unlinked = after.unlinked.copy()
    unlinked[later[left:]] &= ~(opening[left:] & (vote != 0))
    return np.asarray(vote), unlinked

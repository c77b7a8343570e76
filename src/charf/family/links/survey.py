"""The calls that links are judged by: common markers from all over the autosomes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.frequencies import Frequencies
from charf.cohort.likelihoods import LIKELIHOOD, has_evidence, penalties
from charf.cohort.markers import Cohort
from charf.cohort.reads.tally import expected_frequencies
from charf.cohort.spans import Layout, Span, even_cuts
from charf.genotypes import MISSING, draws

MARKERS, MARKERS_WITH_READS = 1024, 4096
PIECES, PIECE_CALLS, PIECE_VARIANTS = 24, 4_000_000, 1_000  # that are read first, and the most that one holds
LEAST_FREQUENCY, MOST_HETEROZYGOUS, MOST_RARITY = 0.02, 0.6, 20
FEWEST_CALLS = 20  # of a sample, to seek its relatives by
WANTED = 300  # calls, for which the rest of the genome is searched if a sample is on a sparse chip
SPARSE = 0.15  # the call rate of such a sample
# The shares of a parent's markers at which it is homozygous, and heterozygous, beyond the cohort's.
EXCESSES = ((0, 0), (0.5, 0), (0.95, 0), (0, 0.2), (0, 0.5), (0, 0.95))


@dataclass(frozen=True)
class Survey:
    penalties: np.ndarray  # samples x dosages x markers, and a last row without evidence. The ploidy is even.
    genotypes: np.ndarray  # markers x dosages: their frequencies
    typed: np.ndarray  # per sample, its markers with evidence
    certain: np.ndarray  # and those with a certain call
    has_doubt: bool  # many calls are not certain

    @classmethod
    def of(cls, cohort: Cohort, left_out: list[int], rng: np.random.Generator) -> Self:
        """`left_out` are contigs."""
        pieces = _pieces(cohort)
        first = min(len(pieces), PIECES)
        kept = [np.zeros((0, cohort.sample_count, cohort.ploidy + 1), np.uint8)]
        ploidy = cohort.ploidy + cohort.ploidy % 2
        frequencies, (typed, certain, seen), read = [np.zeros((0, ploidy + 1))], np.zeros((3, cohort.sample_count)), 0
        wanted, in_doubt, room = MARKERS, 0.0, sum(map(len, pieces[:first]))
        for number, piece in enumerate(pieces):
            count, needy = sum(map(len, kept)), (typed < WANTED) & (seen < SPARSE * read)
            if number >= first and (needy.sum() <= cohort.sample_count // 200 or count >= 2 * wanted):
                break
            block = cohort.read(piece)
            dosage, frequency = _likeliest(block)
            known = dosage != MISSING
            usable = ~np.isin(block.sites.contig, left_out) & (np.minimum(frequency, 1 - frequency) >= LEAST_FREQUENCY)
            seen, read = seen + known.sum(axis=0), read + len(known)
            in_doubt += np.count_nonzero(block.in_doubt())
            if in_doubt > 0.1 * seen.sum():
                wanted = MARKERS_WITH_READS
            if number < first:
                need = 1 / (seen + 0.01 * read)
                worth = np.sqrt(frequency * (1 - frequency)).clip(max=0.4) * (known @ need) / need.sum()
                quota, room = math.ceil((wanted - count) * len(piece) / room), room - len(piece)
            else:
                worth, quota = known[:, needy].mean(axis=1), wanted // PIECES
                usable &= worth > 0
            genotypes = expected_frequencies(frequency, ploidy, 0)
            if block.likelihood is not None and ploidy == block.ploidy:  # a paralog is heterozygous in everyone
                genotypes = 0.02 * genotypes + 0.98 * Frequencies.of(block).genotypes
                worth *= np.where(genotypes[:, ploidy // 2] > MOST_HETEROZYGOUS, 0.3, 1)
            order = np.argsort(-worth * rng.uniform(0.9, 1, len(worth)))
            chosen = order[usable[order]][:quota]
            kept.append(block.penalties(chosen))
            frequencies.append(genotypes[chosen])
            typed += known[chosen].sum(axis=0)
            certain += (block.dosage[chosen] != MISSING).sum(axis=0)
        joined = np.concatenate(kept)
        if cohort.ploidy % 2:  # as if one more allele had been lost
            joined = penalties(LIKELIHOOD.take(joined) @ draws(cohort.ploidy + 1, cohort.ploidy).T)
        order = np.argsort(-has_evidence(joined).sum(axis=1) * rng.uniform(0.8, 1, len(joined)))
        by_sample = np.zeros((cohort.sample_count + 1, joined.shape[2], len(joined)), np.uint8)
        for dosage_index in range(joined.shape[2]):
            by_sample[:-1, dosage_index] = joined[order, :, dosage_index].T
        return cls(by_sample, np.concatenate(frequencies)[order], typed, certain, wanted > MARKERS)

    def with_rows(self, rows: np.ndarray, samples: np.ndarray) -> Self:
        """With other penalties for these samples, as further samples."""
        typed, certain = (np.append(counted, counted[samples]) for counted in (self.typed, self.certain))
        more = type(self)(np.insert(self.penalties, -1, rows, axis=0), self.genotypes, typed, certain, self.has_doubt)
        vars(more)["prior_of"] = np.insert(self.prior_of, -1, self.prior_of[samples])
        return more

    @property
    def ploidy(self) -> int:
        return self.penalties.shape[1] - 1

    @property
    def density(self) -> np.ndarray:
        """Per sample, about as many certain calls as its evidence is worth."""
        return (self.typed + 2 * self.certain) / 3

    @property
    def frequency(self) -> np.ndarray:
        return self.genotypes @ np.linspace(0, 1, self.ploidy + 1)

    @cached_property
    def bits(self) -> np.ndarray:
        """Samples x 5 x words: homozygous, not balanced, mostly ALT; then typed, and of the commonest dosage."""
        planes = np.zeros((len(self.typed), 5, -(-self.penalties.shape[2] // 64) * 8), np.uint8)
        commonest = self.genotypes.argmax(axis=1), np.arange(len(self.genotypes))
        for start in range(0, len(planes), step := PIECE_CALLS // MARKERS):
            fits = self.penalties[:-1][start : start + step] == 0
            leaning, alternate = ~fits[:, self.ploidy // 2], fits[:, self.ploidy // 2 + 1 :].any(axis=1)
            flags = (fits[:, 0] | fits[:, -1]) & leaning, leaning, alternate, ~fits.all(axis=1), fits[:, *commonest]
            packed = np.packbits(np.stack(flags, axis=1), axis=2)
            planes[start : start + step, :, : packed.shape[2]] = packed
        return planes.view(np.uint64)

    @cached_property
    def rarity(self) -> np.ndarray:
        """Dosages x markers: how much commoner Hardy-Weinberg would have each, so that a paralog makes no twins."""
        expected = expected_frequencies(self.frequency, self.ploidy, 0)
        return np.ascontiguousarray((expected / self.genotypes).clip(max=MOST_RARITY).T, np.float32)

    @cached_property
    def priors(self) -> np.ndarray:
        """EXCESSES x dosages x markers."""
        balanced = np.eye(self.ploidy + 1)[self.ploidy // 2]
        inbred = expected_frequencies(self.frequency, self.ploidy, 1)
        priors = [(1 - hom - het) * self.genotypes + hom * inbred + het * balanced for hom, het in EXCESSES]
        return np.ascontiguousarray(np.transpose(priors, (0, 2, 1)), np.float32)

    @cached_property
    def prior_of(self) -> np.ndarray:
        """Each sample's likeliest. One read says all of an inbred line's genotype, and nothing of an F1's."""
        kinds = np.zeros(len(self.penalties), np.int64)
        for sample, own in enumerate(self.penalties[:-1] if self.has_doubt else ()):
            kinds[sample] = np.log(np.einsum("kdm,dm->km", self.priors, LIKELIHOOD.take(own))).sum(axis=1).argmax()
        return kinds


def _pieces(cohort: Cohort) -> list[Span]:
    """They cover the cohort, in such an order that the first few are spread over it."""
    count = cohort.source.variant_count
    cuts = even_cuts(0, count, -(-count // min(PIECE_VARIANTS, max(100, PIECE_CALLS // cohort.sample_count))))
    order = np.argsort(np.argsort(np.arange(len(cuts)) * (1 + 5**0.5) / 2 % 1))
    return [Span(start, stop, start, stop, Layout.UNMAPPED) for start, stop in map(cuts.__getitem__, order)]


def _likeliest(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each call's dosage by its own evidence, and each marker's frequency by those."""
    dosage = block.dosage
    if block.likelihood is not None:
        dosage = np.where(block.in_doubt(), block.likelihood.argmin(axis=2).astype(np.int8), dosage)
    calls = np.count_nonzero(dosage != MISSING, axis=1)
    return dosage, (dosage.sum(axis=1, dtype=np.int32) + dosage.shape[1] - calls) / np.maximum(1, block.ploidy * calls)

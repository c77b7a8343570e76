"""What each marker alone says of calls that are in doubt, and how inbred each sample is."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.likelihoods import LIKELIHOOD, PER_PHRED, has_evidence, sure_dosage
from charf.cohort.reads.tally import PRIOR_SAMPLES, expected_frequencies
from charf.genotypes import MISSING
from charf.probability import normalised, softmax

OUTBRED = np.array([0.01, 0.04, 0.1, 0.2, 0.35, 0.55, 0.8, 1], np.float32)
TELLING_CALLS = 300  # of a sample, that are certain or have several reads, from which its inbreeding is judged
SURE_READS = 20  # for each copy, that stand for a certain call
TELLING = 12 * PER_PHRED  # a likelihood that stands for a call, where it has no reads behind it


@dataclass(frozen=True)
class Frequencies:
    """Of a block with likelihoods. Counting its written calls would lose the heterozygotes."""

    genotypes: np.ndarray  # float32, markers x dosages
    calls: np.ndarray  # per marker, those with any evidence
    block: Block

    @classmethod
    def of(cls, block: Block) -> Self:
        assert block.reads is not None
        assert block.read_model
        assert block.likelihood is not None
        dosage, unread = block.dosage, (block.dosage == MISSING) & ~has_evidence(block.reads)
        if (unread & has_evidence(block.likelihood)).any():
            dosage = np.where(unread, sure_dosage(block.likelihood, TELLING), dosage)
        sure, depth = dosage != MISSING, SURE_READS * min(block.ploidy, 6)
        own = np.rint(np.linspace(0, depth, block.ploidy + 1))
        spelt = np.column_stack([depth - own, own]).astype(np.uint8)
        pairs = np.where(sure, spelt.view(np.uint16).take(dosage), block.reads.view(np.uint16)[..., 0])
        genotypes, calls = block.read_model.genotype_frequencies(pairs[..., None].view(np.uint8))
        return cls(genotypes, calls.astype(np.float32), block)

    @functools.cached_property
    def outbred(self) -> np.ndarray:
        """Per sample: its heterozygosity over that under Hardy-Weinberg, up to 1."""
        block = self.block
        assert block.reads is not None
        telling = (block.dosage != MISSING) | (block.reads[..., 0] + block.reads[..., 1] > 1)
        some = slice(None, None, max(1, int(np.count_nonzero(telling) // telling.shape[1] // TELLING_CALLS)))
        return _outbred(LIKELIHOOD.take(block.penalties(some)), self.share[some])

    @property
    def share(self) -> np.ndarray:
        """Per marker, the frequency of its allele."""
        return self.genotypes @ np.linspace(0, 1, self.genotypes.shape[1], dtype=np.float32)

    def posterior(self, calls: np.ndarray) -> np.ndarray:
        """Of the calls of a mask, which are not certain, from their own evidence and their marker's frequencies."""
        prior = self.genotypes.repeat(np.count_nonzero(calls, axis=1), axis=0)
        return normalised(prior * LIKELIHOOD.take(self.block.likelihood_of(calls)))

    def without_own(self, marker: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """For calls with these penalties, the frequencies among the other samples. A rare allele may be its own."""
        prior, calls = self.genotypes[marker], self.calls[marker, None] + np.float32(PRIOR_SAMPLES)
        own = normalised(prior * LIKELIHOOD.take(penalties))
        return normalised(np.maximum(prior * calls - own, prior * np.float32(0.1) * calls))


def _outbred(likelihood: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The posterior mean, under a prior that the samples give together."""
    ploidy = likelihood.shape[2] - 1
    mixed, inbred = ((likelihood @ expected_frequencies(share, ploidy, f)[..., None])[..., 0] for f in (0, 1))
    excess = np.clip(mixed / inbred - 1, -0.999, 1e4)
    scores = np.array([np.log(1 + outbred * excess).sum(axis=0) for outbred in OUTBRED])
    posterior = softmax(scores)
    for _ in range(20):
        posterior = softmax(scores + np.log(posterior.sum(axis=1, keepdims=True) + 0.1))
    return OUTBRED @ posterior


def heterozygote_counts(dosage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per diploid sample: those that the allele frequencies predict among its calls, and those that it has."""
    known = dosage != MISSING
    share = (dosage * known).sum(axis=1) / np.maximum(1, 2 * np.count_nonzero(known, axis=1))
    expected = np.einsum("ij,i->j", known, (2 * share * (1 - share)).astype(np.float32))
    return expected, np.count_nonzero(dosage == 1, axis=0)


def with_drawn_calls(block: Block, rng: np.random.Generator) -> Block:
    """For a method that takes only calls. The likeliest ones would have too few heterozygotes."""
    if block.likelihood is None:
        return block
    dosage, in_doubt = block.dosage.copy(), block.in_doubt()
    below = Frequencies.of(block).posterior(in_doubt).cumsum(axis=1)[:, :-1]
    dosage[in_doubt] = np.count_nonzero(below < rng.random((len(below), 1), np.float32), axis=1)
    return replace(block, dosage=dosage, likelihood=None, reads=None, read_model=None)

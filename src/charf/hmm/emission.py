"""What was observed of each sample, and how it bears on the alleles of its haplotypes."""

import numpy as np

from charf.cohort.block import Block
from charf.cohort.likelihoods import NEARLY_SURE, has_evidence, sure_dosage
from charf.kernels.hmm.alleles import CERTAIN, HALF, IMPUTED, KEY_MARKERS, PER_STEP, Parameters
from charf.kernels.hmm.diploid import IN_DOUBT, Forward, most_intervals, phase_calls, store_alleles
from charf.kernels.hmm.initial import guess_haplotypes

INBRED = 0.15  # of the heterozygous calls that the allele frequencies predict, at most
STRETCH_HETS, STRETCH_MARKERS = 4, 20  # so many heterozygotes within so many markers are no errors
UNFIXED = 0.02  # of the predicted ones, in such stretches


class Observations:
    """A call is certain, missing or in doubt, and no phase is known. A sample has 2 `copies`, or 1 if it is inbred."""

    def __init__(self, block: Block, guess: np.ndarray | None = None) -> None:
        """A block with calls in doubt needs a `guess`, which has their likeliest dosages."""
        self.guess, self.calls = block.dosage if guess is None else guess, np.ascontiguousarray(block.dosage.T)
        self.missing = self.calls < 0
        self.uncertain = (self.calls == 1) | self.missing  # where the data leave an allele open
        called = self.guess >= 0
        self.frequency = (np.maximum(self.guess, 0).sum(axis=1) + 0.5) / (2 * np.count_nonzero(called, axis=1) + 1)
        heterozygosity = (2 * self.frequency * (1 - self.frequency)).astype(np.float32)
        self.expected_hets = np.einsum("ij,i->j", called, heterozygosity)
        inbred = np.count_nonzero(self.guess == 1, axis=0) <= INBRED * self.expected_hets
        self.copies, self.penalties = np.where(inbred, 1, 2), np.empty((len(self.calls), 0, 3), np.uint8)
        if block.likelihood is not None:
            self.penalties = np.ascontiguousarray(block.likelihood.transpose(1, 0, 2))
            nearly = sure_dosage(self.penalties, NEARLY_SURE)
            calls = np.where(nearly < 0, np.int8(IN_DOUBT), nearly)
            self.calls = np.where(self.missing & has_evidence(self.penalties), calls, self.calls)
        self.het_counts = np.count_nonzero((self.calls == 1) | (self.calls == IN_DOUBT), axis=1)

    def part_unfixed(self) -> None:
        """Give two copies to the inbreds that still have heterozygous stretches."""
        inbreds = np.flatnonzero(self.copies == 1)
        index, marker = np.nonzero(self.calls[inbreds] == 1)
        place, lag = index * (len(self.guess) + STRETCH_MARKERS) + marker, STRETCH_HETS - 1
        in_stretches = np.bincount(index[lag:][place[lag:] - place[:-lag] < STRETCH_MARKERS], minlength=len(inbreds))
        self.copies[inbreds[in_stretches > UNFIXED * self.expected_hets[inbreds]]] = 2

    def first_guess(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The alleles, samples x 2 x padded markers, and the keys that sort them, padded markers / 8 x haplotypes."""
        samples, rows = len(self.calls), -(-len(self.guess) // KEY_MARKERS)
        alleles, keys = np.zeros((samples, 2, rows * KEY_MARKERS), np.uint8), np.zeros((rows, 2 * samples), np.uint8)
        at_gaps = (2 * np.rint(self.frequency * (CERTAIN // 2)) + IMPUTED).astype(np.uint8)
        guess_haplotypes(self.guess, at_gaps, self.copies, rng.permutation(2 * samples).astype("u4"), alleles, keys)
        return alleles, keys

    def emit(
        self, samples: np.ndarray, state_alleles: np.ndarray, parameters: Parameters, seeds: np.ndarray
    ) -> np.ndarray:
        """Float32, samples x 2 x markers: once phased, each allele's likelihood of 1 over the sum for 0 and 1."""
        calls, states = self.calls[samples], state_alleles.shape[2]
        intervals = most_intervals(self.het_counts[samples].max(), parameters.distance, parameters.interval)
        forward = Forward(*(np.empty(intervals * states**power, np.float32) for power in (2, 1, 0)))
        own = np.empty((len(samples), 2, calls.shape[1]), np.float32)
        phase_calls(
            calls, self.penalties[samples], self.copies[samples], state_alleles, parameters, seeds, forward, own
        )
        return own

    def combine(self, samples: np.ndarray, copied: np.ndarray, alleles: np.ndarray) -> None:
        """Set the uncertain `alleles` from the data and from `copied`, the states' mean alleles without the data."""
        calls, penalties = self.calls[samples], self.penalties[samples]
        store_alleles(calls, penalties, self.uncertain[samples], self.copies[samples], copied, alleles)


class Settled:
    """The same calls in the phase that `alleles` have, which then stay as they are."""

    def __init__(self, observed: Observations, alleles: np.ndarray) -> None:
        self.copies, self.uncertain, self.alleles = observed.copies, observed.missing, alleles

    def emit(self, samples: np.ndarray, *_: object) -> np.ndarray:
        gaps = self.uncertain[samples, None]
        return np.where(gaps, HALF, self.alleles[samples, :, : gaps.shape[2]] * PER_STEP)

    def combine(self, *_: object) -> None:
        pass

"""Samples with few calls, copied from the dense samples' haplotypes.

Their phase stays in doubt, and a search by their filled alleles would only find the donors that those came from. So
each is sampled many times at its typed markers alone, among the donors that those make likeliest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from charf.hmm.rates import LearntRates
from charf.kernels.hmm.sparse import WORD_MARKERS, Copied, Typed, sweep
from charf.kernels.simd import SIMD_WIDTH

MORE_MISMATCHES = 1e-3  # since the donors' alleles are rounded
FEWEST_STATES = 64  # so that a few haplotypes repeat about equally often


@dataclass(frozen=True)
class Sweeps:
    states: int  # a multiple of SIMD_WIDTH
    kept: int
    between: int  # sweeps from one that is kept to the next


class DenseHaplotypes:
    """In each of several `phases`, which are as in `LiStephens`."""

    def __init__(
        self, phases: Sequence[np.ndarray], used: np.ndarray, frequency: np.ndarray, rates: LearntRates, sweeps: Sweeps
    ) -> None:
        """`used` is bool, samples x 2: the haplotypes that may be copied."""
        self.frequency, self.rates, self.sweeps = frequency.astype(np.float32), rates, sweeps
        sample, copy = np.nonzero(used)
        states = np.arange(max(FEWEST_STATES, -len(sample) // SIMD_WIDTH * -SIMD_WIDTH)) % len(sample)
        self.donor = sample[states]
        bits = np.array([phase[self.donor, copy[states]] for phase in phases[-sweeps.kept :]])
        bits = np.pad(bits, ((0, 0), (0, 0), (0, -bits.shape[2] % (WORD_MARKERS // 8))))
        self.words = np.ascontiguousarray(bits.view(np.uint32).transpose(0, 2, 1))

    def copy(self, calls: np.ndarray, inbred: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a sample's alleles, 2 x markers: of one phase, and the mean sum and product of all."""
        markers = np.flatnonzero((calls == 0) | (calls == 2) | (calls == 1) & (not inbred))
        copied, last = (Copied(np.zeros((4, len(calls)), np.float32), self._usage()) for _ in range(2))
        nearness = self._nearness(markers)
        if len(markers):
            dosage, switch = calls[markers], self.rates.switch_between(markers)
            mismatch = self.rates.mismatch[markers] + np.float32(MORE_MISMATCHES)
            typed = Typed(np.r_[-1, markers, len(calls)], dosage, switch, mismatch, dosage / np.float32(2), nearness)
            words = self._likeliest(typed, seed)
            tails, kept = np.empty((len(markers), 2, words.shape[2]), np.float32), self.sweeps.kept
            between = self.sweeps.between if 1 in dosage else 1
            for number in range(1 - between, kept * between + 1):
                is_kept, phase = number > 0 and not number % between, (number - 1) // between % len(words)
                sums = last if number == kept * between else copied
                sweep(typed, words[phase], seed + (number + between << 24), tails, sums, is_kept)
        # What no typed marker speaks for is drawn by frequency.
        rest = (1 - nearness.sum(axis=0)) * self.frequency
        total, both = (copied.means[2:] + last.means[2:]) / self.sweeps.kept
        return last.means[:2] + rest, np.stack([total + 2 * rest, both * nearness.sum(axis=0) + rest * (total + rest)])

    def _usage(self) -> np.ndarray:
        return np.zeros(len(self.donor), np.float32)

    def _likeliest(self, typed: Typed, seed: int) -> np.ndarray:
        """The words of the samples that one sweep among all copies most."""
        if len(self.donor) <= self.sweeps.states:
            return self.words
        copied = Copied(np.zeros((4, typed.nearness.shape[1]), np.float32), self._usage())
        sweep(typed, self.words[-1], seed, np.empty((len(typed.dosage), 2, len(self.donor)), np.float32), copied, True)
        usage = np.bincount(self.donor, copied.usage)[self.donor]
        return self.words.take(np.argpartition(-usage, self.sweeps.states)[: self.sweeps.states], axis=2)

    def _nearness(self, typed: np.ndarray) -> np.ndarray:
        """As in `Typed`. The two sum to the probability that a marker has the state of either."""
        distance = self.rates.distance
        bounds, following = (
            np.r_[-1e3, distance[typed], distance[-1] + 1e3],
            np.searchsorted(typed, np.arange(len(distance))),
        )
        ahead, behind = bounds[following + 1] - distance, distance - bounds[following]
        either = 1 - np.expm1(-ahead) * np.expm1(-behind)
        toward = np.exp(-ahead) * -np.expm1(-behind), np.exp(-behind) * -np.expm1(-ahead)
        return (np.stack(toward) * (either / (toward[0] + toward[1] + 1e-30))).astype(np.float32)

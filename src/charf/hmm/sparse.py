"""Samples with few calls, copied from the dense samples' haplotypes.

Their phase stays in doubt, and a search by their filled alleles would only find the donors that those came from. So
each is sampled many times at its typed markers alone, among the donors that those make likeliest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from charf.cohort.spans import contig_bounds
from charf.hmm.rates import LearntRates
from charf.kernels.hmm.alleles import HALF
from charf.kernels.hmm.sparse import WORD_MARKERS, Copied, Typed, sweep
from charf.kernels.simd import SIMD_WIDTH

MORE_MISMATCHES = np.float32(1e-3)  # since the donors' alleles are rounded
FEWEST_STATES = 64  # so that a few haplotypes repeat about equally often
WINDOW, MARGIN = 16.0, 0.75  # expected switches: in the markers that share their donors, and to each side
STATE_SHARES = (3 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32)
RELATIVES = 4  # the weight of a donor's mean use over all windows, against that in one
FEW_TYPED = 0.15  # of the markers; with more, the phase is in less doubt and needs fewer sweeps


@dataclass(frozen=True)
class Sweeps:
    states: int  # a multiple of 4 x SIMD_WIDTH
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
        self.distance, along = rates.distance, rates.switch[:-1].cumsum()
        windows = max(1, round(along[-1] / WINDOW))
        self.windows = contig_bounds((along * (windows / (along[-1] + 1e-3))).astype(int))

    def copy(self, calls: np.ndarray, inbred: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a sample's alleles, 2 x markers: of one phase, and the mean sum and product of all."""
        markers = np.flatnonzero((calls == 0) | (calls == 2) | (calls == 1) & (not inbred))
        nearness, means = self._nearness(markers), np.zeros((4, len(calls)), np.float32)
        kept = int(np.clip(self.sweeps.kept * FEW_TYPED * len(calls) / (len(markers) + 1), 2, self.sweeps.kept))
        windows = [self._typed(calls, markers, nearness, window) for window in self.windows] if len(markers) else []
        usage = np.array([self._usage(typed, seed) for typed in windows])
        for typed, (start, stop), own in zip(windows, self.windows, usage, strict=False):
            words = self._likeliest(own + RELATIVES * usage.mean(axis=0))
            means[:, start:stop] = self._sample(typed, words, kept, seed + start)[:, start:stop]
        # What no typed marker speaks for is drawn by frequency.
        (total, both), share = means[2:], nearness.sum(axis=0)
        rest = (1 - share) * self.frequency
        return means[:2] + rest, np.stack([total + 2 * rest, both * share + rest * (total + rest)])

    def _typed(self, calls: np.ndarray, markers: np.ndarray, nearness: np.ndarray, window: tuple[int, int]) -> Typed:
        """Those of a window and its margins, and one more to each side."""
        reach = self.distance[window[0]] - MARGIN, self.distance[window[1] - 1] + MARGIN
        first, last = np.clip(np.searchsorted(self.distance[markers], reach) + np.array([-1, 1]), 0, len(markers))
        some, bounds = markers[first:last], np.r_[-1, markers, len(calls)][first : last + 2]
        switch, mismatch = self.rates.switch_between(some), self.rates.mismatch[some] + MORE_MISMATCHES
        return Typed(bounds, calls[some], switch, mismatch, calls[some] * HALF, nearness)

    def _sample(self, typed: Typed, words: np.ndarray, kept: int, seed: int) -> np.ndarray:
        """As in `Copied`: the haplotypes' means in the last sweep, and the mean of their sum and product in all."""
        between = self.sweeps.between if 1 in typed.dosage else 1
        tails, copied = self._scratch(typed, words.shape[2])
        for number in range(1 - between, kept * between + 1):
            is_kept, phase = number > 0 and not number % between, (number - 1) // between * len(words) // kept
            copied.means[:2] = 0
            sweep(typed, words[phase], seed + (number + between << 24), tails, copied, is_kept)
        copied.means[2:] /= kept
        return copied.means

    def _scratch(self, typed: Typed, states: int) -> tuple[np.ndarray, Copied]:
        copied = Copied(np.zeros((4, len(self.distance)), np.float32), np.zeros(states, np.float32))
        return np.empty((len(typed.dosage), 2, states), np.float32), copied

    def _usage(self, typed: Typed, seed: int) -> np.ndarray:
        """Per haplotype, how much one sweep among all copies from its sample."""
        tails, copied = self._scratch(typed, len(self.donor))
        sweep(typed, self.words[-1], seed, tails, copied, True)
        return np.bincount(self.donor, copied.usage)[self.donor]

    def _likeliest(self, usage: np.ndarray) -> np.ndarray:
        """The words of the most used haplotypes. The very best are repeated, which makes them likelier everywhere."""
        best, states = np.argsort(-usage, kind="stable"), self.sweeps.states
        return self.words.take(np.concatenate([best[: int(share * states)] for share in STATE_SHARES]), axis=2)

    def _nearness(self, typed: np.ndarray) -> np.ndarray:
        """As in `Typed`. The two sum to the probability that a marker has the state of either."""
        distance = self.distance
        bounds, following = (
            np.r_[-1e3, distance[typed], distance[-1] + 1e3],
            np.searchsorted(typed, np.arange(len(distance))),
        )
        ahead, behind = bounds[following + 1] - distance, distance - bounds[following]
        either = 1 - np.expm1(-ahead) * np.expm1(-behind)
        toward = np.exp(-ahead) * -np.expm1(-behind), np.exp(-behind) * -np.expm1(-ahead)
        return (np.stack(toward) * (either / (toward[0] + toward[1] + 1e-30))).astype(np.float32)

"""Which of the panel's haplotypes a target may copy."""

import math

import numpy as np

from charf.cohort.panel import Haplotypes
from charf.cores import spread
from charf.kernels.hmm.alleles import KEY_MARKERS
from charf.kernels.hmm.panel.copying import WORD_MARKERS, transpose
from charf.kernels.hmm.panel.states import compose_states, find_neighbours, score_haplotypes
from charf.kernels.hmm.pbwt import Pbwt, build_pbwt
from charf.kernels.simd import SIMD_WIDTH

STATES = 256  # the usual number
ALL_CELLS = 100_000  # markers x haplotypes, up to which every haplotype is a state
FEWEST_STATES, MOST_STATES = 64, 1_024  # the fewest so that a tiny panel's haplotypes repeat about equally often
# From one to the next: the expected switches, and the rows at most. A large panel has few switches, but a wrong phase
# ends a match too.
CHECKPOINTS, STRETCHES = (0.2, 3), (0.25, 32)
NEIGHBOURS = 0.13  # of the states, that are sought at a checkpoint
BEST = 0.05  # of them, for each haplotype in a stretch
MOST_SORTED = 10_000_000  # checkpoints x haplotypes


def words_of(haplotypes: Haplotypes) -> np.ndarray:
    """The minor alleles as uint32, markers / 32 x haplotypes."""
    words, rare = np.zeros((-(-len(haplotypes) // WORD_MARKERS), haplotypes.count), np.uint32), haplotypes.rare
    exist = np.packbits(np.arange(-(-haplotypes.count // 64) * 64) < haplotypes.count, bitorder="little")
    bits = np.pad(haplotypes.bits, ((0, 0), (0, 8)))[:, : len(exist)] & exist  # the kernel trusts them
    listed = np.flatnonzero(rare).repeat(haplotypes.minor_count[rare])
    transpose(np.flatnonzero(~rare), bits.view(np.uint64), listed, haplotypes.carriers.astype(np.int32), words)
    return words


class PanelStates:
    """A target's states are composites of panel haplotypes: `donors`, rows x states, and their keys."""

    def __init__(self, typed: Haplotypes, rng: np.random.Generator) -> None:
        rows, haplotypes = -(-len(typed) // KEY_MARKERS), typed.count
        self.sequences = np.ascontiguousarray(np.ascontiguousarray(words_of(typed).T).view(np.uint8)[:, :rows])
        self.keys, self.shuffled = np.ascontiguousarray(self.sequences.T), rng.permutation(haplotypes).astype(np.uint32)
        self.complete = haplotypes <= max(STATES, min(MOST_STATES, ALL_CELLS // len(typed)))

    def sort(self, distance: np.ndarray) -> None:
        """Build the PBWT, with checkpoints to suit `distance`, the expected switches up to each marker."""
        self.distance, haplotypes = distance[::KEY_MARKERS], len(self.sequences)
        if self.complete:
            return
        checkpoints = self._rows(*CHECKPOINTS)
        order = np.empty((2, len(checkpoints), haplotypes + 1), np.int32)
        pbwt = Pbwt(np.ones(haplotypes, np.uint8), checkpoints, order, np.empty_like(order))
        spread(lambda direction: build_pbwt(self.keys, self.shuffled, direction, pbwt), range(2))
        self.checkpoints, self.order = checkpoints, order

    def _rows(self, switches: float, most: int) -> np.ndarray:
        """The first row, and one after every so many expected switches or `most` rows."""
        lengths = np.maximum(np.diff(self.distance, prepend=0) / switches, 1 / most)
        rows = np.flatnonzero(np.diff(lengths.cumsum() // 1, prepend=-1))
        return rows[:: -(-len(rows) * len(self.sequences) // MOST_SORTED)].copy()

    def near(self, alleles: np.ndarray | None, count: int, left_out: int) -> tuple[np.ndarray, np.ndarray]:
        """Those with the longest matches to two haplotypes, which are bool, markers x 2; or any."""
        if self.complete or alleles is None:
            return self._compose(np.empty((0, 0), np.int32), np.arange(0), count, left_out)
        own = np.ascontiguousarray(np.packbits(alleles, axis=0, bitorder="little").T)
        candidates = np.empty((len(self.checkpoints), 8 * int(NEIGHBOURS * count / 8)), np.int32)
        find_neighbours(self.sequences, self.order, self.checkpoints, own, candidates)
        return self._compose(candidates, self.checkpoints, count, left_out)

    def likeliest(
        self, own: np.ndarray, mismatch: np.ndarray, count: int, left_out: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those that best explain the evidence of two haplotypes, as in `Target`. It weighs the whole panel.

        Matches to alleles that were mostly imputed would only find the haplotypes that they came from.
        """
        if self.complete:
            return self.near(None, count, left_out)
        starts = self._rows(*STRETCHES)
        bounds = np.append(starts, len(self.keys))
        middles = (starts + bounds[1:]) // 2
        switch = -np.expm1(-np.diff(self.distance[middles], prepend=-np.inf, append=np.inf) - 1e-3).astype(np.float32)
        odds = np.zeros((2, self.keys.shape[0] * KEY_MARKERS), np.float32)
        sign = 2 * own.T - 1
        odds[:, : len(own)] = np.log((own.T - sign * mismatch[:, 1]) / (1 - own.T + sign * mismatch[:, 0]))
        scores, best = np.empty((2, len(starts), len(self.sequences)), np.float32), int(BEST * count)
        candidates = np.empty((len(starts), best, 2), np.int32)
        for copy in range(2):
            score_haplotypes(self.keys, odds[copy], bounds, switch, scores)
            candidates[..., copy] = np.argpartition(scores[0], -best, axis=1)[:, -best:]
        return self._compose(candidates.reshape(len(starts), -1), middles, count, left_out)

    def _compose(
        self, candidates: np.ndarray, rows: np.ndarray, count: int, left_out: int
    ) -> tuple[np.ndarray, np.ndarray]:
        vectors = len(self.sequences) / SIMD_WIDTH
        if self.complete:
            count = max(FEWEST_STATES, SIMD_WIDTH * math.ceil(vectors))
        else:  # no haplotype may be in two states
            count = min(count, SIMD_WIDTH * math.floor(vectors - 2 / SIMD_WIDTH))
        donors, others = np.empty((len(self.keys), count), np.int32), self.shuffled[: count + 2]
        donors[0] = np.resize(others[others >> 1 != left_out], count)
        return donors, compose_states(candidates, rows, left_out, self.keys, donors)

"""Which haplotypes a sample may copy: the states of its model."""

from typing import NamedTuple

import numpy as np

from charf.cores import spread
from charf.kernels.hmm.alleles import CERTAIN, KEY_MARKERS
from charf.kernels.hmm.pbwt import Pbwt, build_pbwt, choose_segments


class Search(NamedTuple):
    switches: float = 0.2  # expected between the checkpoints, where neighbours are sought
    share: float = 0.5  # of the states that may change their haplotype there; at most half


NEAREST = Search()


class CohortPbwt:
    """The cohort's own haplotypes that share the longest matches with the sample's, to the left and to the right."""

    def __init__(
        self,
        alleles: np.ndarray,
        keys: np.ndarray,
        copies: np.ndarray,
        copyable: np.ndarray,
        search: Search = NEAREST,
    ) -> None:
        self.alleles, self.keys, self.copies, self.search = alleles, keys, copies, search
        self.haplotypes = alleles.reshape(-1, alleles.shape[2])  # the rows that segments refer to
        used = np.arange(2) < copies[:, None]
        self.used = np.flatnonzero(used).astype(np.uint32)
        self.conditioning = (used & copyable[:, None]).astype(np.uint8).ravel()
        self.available = max(1, int(self.conditioning.sum()) - 2)  # to any one sample

    def note(self, updated: np.ndarray) -> None:
        """Bring the keys of these samples up to date with their alleles."""
        keys = np.packbits(self.alleles[updated] > CERTAIN // 2 + 1, axis=2, bitorder="little")
        self.keys.reshape(len(self.keys), -1, 2)[:, updated] = keys.transpose(2, 0, 1)

    def prepare(self, updated: np.ndarray, mean_switch: float, rng: np.random.Generator) -> None:
        """Called before each subset of samples, with the samples whose alleles have changed since the last one."""
        self.note(updated)
        every = int(np.clip(round(self.search.switches / mean_switch / KEY_MARKERS), 1, len(self.keys)))
        checkpoints = np.arange(rng.integers(every), len(self.keys), every)
        order = np.empty((2, len(checkpoints), np.count_nonzero(self.conditioning) + 1), np.int32)
        rank = np.empty((2, len(checkpoints), len(self.conditioning)), np.int32)
        self.pbwt, start = Pbwt(self.conditioning, checkpoints, order, rank), rng.permutation(self.used)
        spread(lambda direction: build_pbwt(self.keys, start, direction, self.pbwt), range(2))

    def choose(self, samples: np.ndarray, count: int, seeds: np.ndarray) -> np.ndarray:
        """Int32 segments that tile `count` states of each sample: (index in `samples`, state, haplotype, from, to)."""
        # At most half of the states change their haplotype at a checkpoint.
        segments = np.empty((len(samples) * count * (len(self.pbwt.checkpoints) // 2 + 2), 5), np.int32)
        sought = int(count * self.search.share)
        made = choose_segments(self.pbwt, samples, self.copies, seeds, count, sought, self.alleles.shape[2], segments)
        return segments[:made]

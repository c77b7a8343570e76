"""The phase that the input has. It holds within each phase set, and says nothing of one set against another."""

import numpy as np

from charf.cohort.block import Block
from charf.kernels.hmm.links import IN_SET


class GivenPhase:
    def __init__(self, block: Block, likeliest: np.ndarray) -> None:
        """It is dropped where a call's likeliest dosage is no longer that of a heterozygote."""
        phase = np.zeros_like(likeliest) if block.phase is None else block.phase * (likeliest == 1)
        self._calls = sample, marker = np.nonzero(phase.T)
        contig = block.sites.contig - block.sites.contig[0]
        contigs, self._contig = sample * (contig[-1] + 1) + contig[marker], contig
        self._sets = contigs << 32 | (0 if block.phase_set is None else block.phase_set[marker, sample])
        on_contig, self._in_set = (np.diff(keys, prepend=-1) == 0 for keys in (contigs, self._sets))

        self.order = np.zeros(phase.shape[::-1], np.int8)  # samples x markers, as `settle_links` takes it
        self.order[self._calls] = (3 - 2 * phase[marker, sample]) * np.where(self._in_set, IN_SET, 1)
        # Per sample: on each contig, one set has all of its observed heterozygotes.
        self.settled = self.order.any(axis=1) & ~((block.dosage == 1) & (phase == 0)).any(axis=0)
        self.settled[sample[on_contig & ~self._in_set]] = False

    def impose(self, lead: np.ndarray) -> None:
        """Links cannot tie together a set that another interrupts. It goes the way that most of its calls lead."""
        order, starts = np.sign(self.order[self._calls]), ~self._in_set
        phase_set = np.unique(self._sets[starts], return_inverse=True)[1][starts.cumsum() - 1]
        lead[self._calls] = np.where(np.bincount(phase_set, lead[self._calls] * order)[phase_set] < 0, -order, order)

    def turns(self, lead: np.ndarray) -> np.ndarray:
        """Samples x markers: -1 on each contig where `lead` has the given haplotypes the other way round, else 1."""
        starts = np.diff(self._contig, prepend=-1) != 0
        agreement = np.add.reduceat(lead * self.order, np.flatnonzero(starts), axis=1)
        return np.where(agreement < 0, np.int8(-1), np.int8(1))[:, starts.cumsum() - 1]

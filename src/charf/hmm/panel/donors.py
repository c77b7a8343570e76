"""What the targets copy at the anchors. It is all that is kept of them, and gives their alleles at any marker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from charf.cohort.panel import Haplotypes
from charf.hmm.panel.calibration import weights_at
from charf.hmm.panel.states import words_of
from charf.kernels.hmm.panel.copying import WORD_MARKERS, calibrate, copy_alleles, list_donors, pair_alleles

UNITS = 80  # of weight in a list
INHERITED = 0.003  # the most that the calibration, which is for strangers, may move an allele that a parent gave
COARSE_UNITS = 4  # to which weights are rounded where room is short


@dataclass(frozen=True)
class Donors:
    """Of a batch of samples: two lists at each anchor that a sample keeps, as in `kernels.hmm.panel.copying`."""

    counts: np.ndarray  # of each sample's anchors
    anchors: np.ndarray  # int32: those of one sample after the other
    lengths: np.ndarray  # uint8, those anchors x 2 haplotypes
    entries: np.ndarray
    autozygous: np.ndarray  # float16, samples x all anchors
    floors: np.ndarray  # float32 per sample, as in `calibrate`
    inherited: np.ndarray  # bool per haplotype: it copies a parent

    @classmethod
    def of(
        cls,
        anchors: np.ndarray,
        posterior: np.ndarray,
        donors: np.ndarray,
        autozygous: np.ndarray,
        floor: float,
        inherited: np.ndarray,
        most_entries: int,
    ) -> Self:
        """Of one sample, from arrays as in `list_donors`. Lists that take too much room get coarser, and fewer."""
        entries, lengths = np.empty(2 * len(anchors) * UNITS + 1, np.uint32), np.empty((len(anchors), 2), np.uint8)
        if (count := list_donors(posterior, donors, UNITS, 1, lengths, entries)) > most_entries:
            steps = UNITS // COARSE_UNITS
            kept = np.linspace(0, len(anchors) - 1, min(len(anchors), most_entries // (2 * steps))).astype(np.int64)
            anchors, lengths = anchors[kept], lengths[kept]
            count = list_donors(posterior[kept], donors[kept], steps, COARSE_UNITS, lengths, entries)
        own = autozygous[None].astype(np.float16), np.array([floor], np.float32), inherited
        return cls(np.array([len(anchors)]), anchors.astype(np.int32), lengths, entries[:count], *own)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def around(self, between: np.ndarray) -> Self:
        """With empty lists at the anchors that markers which lie `between` them do not need."""
        needed = np.zeros(len(self.anchors), bool)
        if len(between):
            needed[:] = True
            needed[:-1] &= (self.anchors[1:] > between[0]) | (self.anchors[1:] == 0)
            needed[1:] &= (self.anchors[:-1] <= between[-1]) | (self.anchors[1:] == 0)
        entries = self.entries[needed.repeat(self.lengths.sum(axis=1, dtype=np.int64))]
        return replace(self, entries=entries, lengths=self.lengths * needed[:, None])


class Copier:
    """Some of the panel's markers, laid out to be copied by one batch after another. `between` is as in `Places`."""

    def __init__(self, haplotypes: Haplotypes, between: np.ndarray, calibration: np.ndarray) -> None:
        self.words, self.flipped, padding = words_of(haplotypes), haplotypes.alt_is_major, -len(between) % WORD_MARKERS
        self.place, self.nearest = np.pad(between, (0, padding), "edge"), np.rint(between).astype(np.int64)
        self.weights = weights_at(calibration, np.pad(haplotypes.minor_count / haplotypes.count, (0, padding)))

    def means(self, donors: Donors) -> tuple[np.ndarray, np.ndarray]:
        """The donors' mean minor allele, haplotypes x padded markers, and the autozygosity, markers x samples."""
        copied = np.zeros((2 * len(donors.counts), len(self.place)), np.float32)
        copy_alleles(
            self.words, self.place, donors.counts, donors.anchors, donors.lengths, donors.entries, UNITS, copied
        )
        return copied, donors.autozygous.T[self.nearest].astype(np.float32, order="C")

    def copy(self, donors: Donors, out: np.ndarray, first: int) -> None:
        """Set the samples from `first` on in an array like that of `ImputedWindow.alleles`."""
        copied, autozygous = self.means(donors)
        inherited = copied[donors.inherited]
        calibrate(copied, self.weights, donors.floors)
        copied[donors.inherited] = copied[donors.inherited].clip(inherited - INHERITED, inherited + INHERITED)
        pair_alleles(copied, autozygous, self.flipped, first, out)

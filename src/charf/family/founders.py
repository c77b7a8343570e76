"""The haplotypes that enter a pedigree from unknown parents, as mosaics of the dense samples' haplotypes."""

from dataclasses import replace

import numpy as np

from charf.cohort.block import Block
from charf.cohort.pedigree import UNKNOWN
from charf.family.lineage import Lineage
from charf.hmm.given import GivenPhase
from charf.hmm.model import LiStephens, Rounds
from charf.hmm.phasing import Scaffold, link_errors
from charf.hmm.states import CohortPbwt
from charf.kernels.family.peeling import STEPS, Beliefs
from charf.kernels.hmm.alleles import CERTAIN, HALF, Parameters

COPYING = Rounds(burn_in=1, kept=0, states=64, interval=0.0)
RUNS, RUN_CALLS = (2, 4), 400_000  # of the phasing; a block of so many calls could afford one
FEWER_SWITCHES, FEWER_MISMATCHES = 0.2, 0.5  # than in phasing, since the offspring's haplotypes are known
FIRST_TRUST = np.float32(0.9)  # in the population's phase
SWITCH_SHARE, SWITCHES = 0.3, (1e-6, 0.49)  # of the copying model's switches, that put a sparse founder out of phase
PHASED_OFFSPRING = 64  # or two for each founder
OTHER_DONORS = 256  # from outside the pedigree, where it has only gaps to fill


class Founders:
    """Its rows are the dense samples, which are copied, and the individuals with an unknown parent.

    It sets the beliefs' `copied` alleles, and is the emission of the model that does so.
    """

    alleles: np.ndarray  # as in `LiStephens`
    keys: np.ndarray
    copies: np.ndarray

    def __init__(
        self, block: Block, sparse: np.ndarray, lineage: Lineage, beliefs: Beliefs, rng: np.random.Generator
    ) -> None:
        self.beliefs, self.rng, self.markers = beliefs, rng, len(block.dosage)
        phased, dense = _to_phase(sparse, lineage, rng), np.append(~sparse, False)[lineage.sample]
        unknown, first_rows = lineage.parents == UNKNOWN, lineage.individuals(len(sparse))[phased]
        unknown[:, 0] &= ~lineage.doubled
        later = np.setdiff1d(np.flatnonzero(unknown.any(axis=1) | dense), first_rows)
        self.individual, self.copyable = np.append(first_rows, later), np.append(~sparse[phased], dense[later])
        unknown = np.append(unknown, [[False, False]], axis=0)[self.individual]
        self.entering, self.members = np.flatnonzero(unknown.any(axis=1)), np.flatnonzero(self.individual != UNKNOWN)

        self._phase(replace(block, likelihood=None).take_samples(phased), lineage)
        self.alleles = np.pad(self.alleles, ((0, len(later)), (0, 0), (0, 0)))
        self.keys = np.empty((len(self.keys), 2 * len(self.alleles)), np.uint8)
        self.uncertain = np.broadcast_to(True, (len(self.alleles), self.markers))

        # A row's first haplotype is one that enters, and it needs no other unless that enters too or is copied.
        self.copies = np.append(self.copies, [2] * len(later)).astype(self.copies.dtype)
        self.copies[self.members] = np.where(lineage.doubled[self.individual[self.members]], 1, 2)
        self.copies[(unknown.sum(axis=1) == 1) & ~self.copyable] = 1
        self.first = (unknown[:, 1] & ~unknown[:, 0]).astype(np.intp)

    def _phase(self, block: Block, lineage: Lineage) -> None:
        """Of the first rows. Set `switch`, founders x markers: how likely that phase is to go wrong."""
        given, copyable = GivenPhase(block, block.dosage), self.copyable[: block.dosage.shape[1]]
        scaffold = Scaffold(block, given.order, given.settled, copyable, self.rng)
        links = scaffold.vote(int(np.clip(RUN_CALLS // block.dosage.size, *RUNS)))
        scaffold.lay_gaps()
        self.rates, self.alleles, self.keys = scaffold.rates, scaffold.alleles, scaffold.keys
        self.copies = scaffold.observed.copies
        self.rates.scale(FEWER_SWITCHES, FEWER_MISMATCHES)

        rows = np.flatnonzero(np.append(lineage.is_founder, False)[self.individual[: len(copyable)]])
        founders, alleles = self.individual[rows], self.alleles[rows, :, : self.markers] / np.float32(CERTAIN + 1)
        alleles[:, 1] = np.where(self.copies[rows, None] == 1, alleles[:, 0], alleles[:, 1])
        copied = self.beliefs.copied[:, :, : self.markers]
        copied[self.individual[self.entering]] = np.rint(STEPS * scaffold.observed.frequency)
        copied[founders] = STEPS * (HALF + FIRST_TRUST * (alleles - HALF))

        # Each offspring shows where its parent's phase is wrong, and leaves the others less to allow for.
        offspring = lineage.offspring_counts()[lineage.is_founder, None].astype(np.float32)
        self.switch = np.minimum(0.05, SWITCH_SHARE * self.rates.switch[:-1]) / offspring
        dense = copyable[rows] & ~given.settled[rows]
        self.switch[founders[dense]] = scaffold.error_factor(links) * link_errors(links[rows[dense]])
        self.switch = (self.switch / offspring).clip(*SWITCHES)

    def set_haplotypes(self, rows: np.ndarray, alleles: np.ndarray) -> None:
        """Of some `members`, from the probabilities of the sire's and the dam's allele."""
        alleles = np.where(self.first[rows, None, None], alleles[:, ::-1], alleles)
        is_gap = ~self.beliefs.evidence[self.individual[rows], :, : self.markers].any(axis=1, keepdims=True)
        self.alleles[rows, :, : self.markers] = 2 * (alleles * (CERTAIN // 2) + HALF).astype(np.uint8) + is_gap

    def copy(self) -> None:
        """Renew the beliefs' `copied` alleles from the `implied` ones."""
        states = CohortPbwt(self.alleles, self.keys, self.copies, self.copyable)
        states.note(np.arange(len(self.alleles)))
        none = np.zeros(self.uncertain.shape, bool)
        LiStephens(states, self, self.rates, self.alleles, none, self.rng).run(self.entering, COPYING, 1, 0)

    def emit(
        self, samples: np.ndarray, state_alleles: np.ndarray, parameters: Parameters, seeds: np.ndarray
    ) -> np.ndarray:
        return self.beliefs.implied[self._haplotypes(samples)] / np.float32(STEPS)

    def combine(self, samples: np.ndarray, copied: np.ndarray, alleles: np.ndarray) -> None:
        copied[self.copies[samples] == 1, 1] = HALF
        copied += self.rates.mismatch * (1 - 2 * copied)
        self.beliefs.copied[self._haplotypes(samples)] = STEPS * copied + HALF

    def _haplotypes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, slice]:
        return self.individual[rows, None], self.first[rows, None] ^ np.arange(2), slice(self.markers)


def _to_phase(sparse: np.ndarray, lineage: Lineage, rng: np.random.Generator) -> np.ndarray:
    """The founders, and the dense samples that they are phased with. The others get their phase from their parents."""
    typed = lineage.sample != UNKNOWN
    founders, offspring = lineage.sample[typed & lineage.is_founder], lineage.sample[typed & ~lineage.is_founder]
    outside = rng.permutation(np.setdiff1d(np.flatnonzero(~sparse), lineage.sample))
    if not sparse[lineage.sample[typed]].any():
        outside = outside[:OTHER_DONORS]
    earliest = offspring[~sparse[offspring]][: max(PHASED_OFFSPRING, 2 * len(founders))]
    return np.sort(np.concatenate([founders, earliest, outside]))

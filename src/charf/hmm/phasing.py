"""The phase of known dosages, from votes on the link between each heterozygote and the sample's one before it.

A run of the model settles into one of many good phases and stays there, so several short runs vote. They leave out
gaps and singletons, which would only break the links around them. Those are laid on the finished haplotypes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from charf.cohort.block import Block
from charf.hmm.emission import Observations
from charf.hmm.given import GivenPhase
from charf.hmm.model import LiStephens, Rounds
from charf.hmm.rates import LearntRates
from charf.hmm.states import CohortPbwt, Search
from charf.kernels.hmm.alleles import CERTAIN, IMPUTED, Parameters
from charf.kernels.hmm.diploid import PHASE_ERROR, store_alleles
from charf.kernels.hmm.links import settle_links, weigh_links
from charf.kernels.hmm.matches import longest_matches

FIRST_ROUNDS = Rounds(burn_in=4, kept=0, states=32, interval=0.1, learners=1024)
SPARSE_ROUNDS = Rounds(burn_in=3, kept=0, states=128, interval=0.2)
LINK_ROUNDS = Rounds(burn_in=2, kept=2, states=128, interval=0.025)
GAP_ROUNDS = Rounds(burn_in=1, kept=0, states=64, interval=0.0)
SUBSETS = 4
FIRST_SEARCH = Search(switches=0.5)
LINK_SEARCH = Search(switches=1.5, share=0.25)  # long matches decide a phase, so states must last
FEWEST_LEARNERS = 128
TRUSTED_ODDS = (40, 3)  # of a link, in a run's first round and in its last
DAMPING = np.float32(0.3)  # the weight of a link's last value
LEARNT_SHARE = 0.85
MORE_SWITCHES, MORE_MISMATCHES = 1.5, 2  # than the first rounds count, with their few and well-chosen states
SINGLETON_POWER = 0.77  # the odds that a haplotype has a singleton fall with this power of its longest match
NO_LINK = 1e-4  # as at the first heterozygote of a contig
UNEXPLAINED = 0.2  # the copied alleles' probability of a heterozygote, at most
ERROR_SCALE, ERROR_POWERS, PRIOR_COUNTS = 3.5, (-0.49, 0.27, 0.56, -0.34), (5, 1.25, 1, 5)


class Estimate(NamedTuple):
    """The arrays are float32, samples x markers."""

    lead: np.ndarray  # from -1 to 1: how surely a call has the allele first, if heterozygous and the links are right
    links: np.ndarray  # as in `weigh_links`; infinite at a call that has only a lead
    error_factor: float


def phase_dosages(
    block: Block, likeliest: np.ndarray, given: GivenPhase, copyable: np.ndarray, runs: int, rng: np.random.Generator
) -> Estimate:
    """`block` has the dosages to rely on, and `likeliest` has more."""
    sites, (zeros, hets, twos) = block.sites, (np.count_nonzero(likeliest == dosage, axis=1) for dosage in range(3))
    shared = (2 * np.minimum(zeros, twos) + hets > 1) | given.order.any(axis=0)
    shared |= np.searchsorted(sites.variant, sites.variant, "right") > np.searchsorted(sites.variant, sites.variant) + 1
    lead, links = np.zeros(given.order.shape, np.float32), np.full(given.order.shape, np.inf, np.float32)
    if not shared.any():
        return Estimate(lead, links, 1)
    block = Block(block.span, sites.take(shared), block.samples, block.ploidy, block.dosage[shared])
    scaffold = Scaffold(block, given.order.compress(shared, axis=1), given.settled, copyable, rng)
    links[:, shared] = voted = scaffold.vote(runs)
    lead[:, shared] = scaffold.lay_gaps()
    marker = np.flatnonzero(~shared & (hets > 0))
    sample = (likeliest[marker] == 1).argmax(axis=1)
    leads = scaffold.singleton_leads(sample, shared.cumsum()[marker], sites.contig[marker])
    lead[sample, marker] = np.where(twos[marker] > zeros[marker], -leads, leads)
    return Estimate(lead, links, scaffold.error_factor(voted))


def link_errors(links: np.ndarray) -> np.ndarray:
    """The probability that each is wrong, by its own account."""
    return (1 - np.tanh(np.abs(links) / 2)) / 2


class Scaffold:
    """The haplotypes at the markers whose alleles samples share. Its methods are called in their order."""

    def __init__(
        self, block: Block, given: np.ndarray, settled: np.ndarray, copyable: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.sites, self.given, self.settled, self.copyable, self.rng = block.sites, given, settled, copyable, rng
        self.observed, self.rates = Ordered(block), LearntRates(block.sites, LEARNT_SHARE)
        self._guess()
        learners = copyable & ~settled
        learners[rng.permutation(np.flatnonzero(copyable))[:FEWEST_LEARNERS]] = True
        model = LiStephens(*self._parts(Observations(block), FIRST_SEARCH))
        model.run(np.flatnonzero(learners), FIRST_ROUNDS, SUBSETS, FIRST_ROUNDS.burn_in)
        model.run(np.flatnonzero(~copyable & ~settled), SPARSE_ROUNDS, 1, 0)
        self.rates.scale(MORE_SWITCHES, MORE_MISMATCHES)
        self._restore_settled()

    def vote(self, runs: int) -> np.ndarray:
        """Order the heterozygotes, and return their links."""
        observed, variant = self.observed, self.sites.variant
        unphased = np.flatnonzero((observed.het_counts > 0) & ~self.settled)
        votes, gaps = np.zeros(observed.calls.shape, np.float32), observed.missing[:, None]
        # The same on both haplotypes, since those are about to change places.
        at_gaps = (self.alleles[:, :, : len(variant)] >> 1).sum(axis=1, keepdims=True, dtype=np.uint8) | IMPUTED
        crossed = np.zeros(votes.shape, np.uint8)
        for run in range(runs if len(unphased) else 0):
            if run:
                self._guess()
            np.copyto(self.alleles[:, :, : len(variant)], at_gaps, where=gaps)
            model = Linking(*self._parts(observed, LINK_SEARCH), self.given, variant)
            model.run(unphased, LINK_ROUNDS, SUBSETS, 0)
            votes += model.votes
            crossed += model.votes < -NO_LINK
            del model
        self.disputed = (crossed * (runs - crossed)).sum() / (runs * (runs - 1))  # half of what two runs differ on
        links = 2 * np.arctanh(votes * np.float32(0.999999 / runs), out=votes)
        settle_links(observed.calls, self.given, variant, links, self.alleles)
        links[observed.calls != 1] = np.inf
        return links

    def lay_gaps(self) -> np.ndarray:
        """Return the leads of all calls."""
        self.observed.take_order(self.alleles)
        model = LiStephens(*self._parts(self.observed, LINK_SEARCH))
        model.run(np.flatnonzero(~self.settled | self.observed.missing.any(axis=1)), GAP_ROUNDS, 1, 0)
        return self.observed.lead

    def error_factor(self, links: np.ndarray) -> float:
        """The switch errors for each that `links` expect.

        Links are too modest where calls are clean, and too bold where they have errors. The two differ in how often
        the runs disagree and the finished haplotypes contradict a call. The powers fit 19 real and simulated cohorts.
        """
        observed, free = self.observed, (self.observed.calls == 1) & (self.given == 0)
        expected = link_errors(links[free & (np.abs(links) > NO_LINK)]).sum(dtype=float)
        doubts = (np.count_nonzero(kind & free) for kind in (observed.contradicted, observed.unexplained))
        return float(ERROR_SCALE * np.prod(np.add([expected, self.disputed, *doubts], PRIOR_COUNTS) ** ERROR_POWERS))

    def singleton_leads(self, sample: np.ndarray, place: np.ndarray, contig: np.ndarray) -> np.ndarray:
        """Of alleles that no other sample has, each on a `contig` and just before the marker `place`.

        A new mutation is likelier on the haplotype whose nearest relative is further away, and so matches it less far.
        """
        markers = len(self.sites.contig)
        alleles = self.alleles.reshape(2 * len(self.alleles), -1)[:, :markers] > CERTAIN // 2
        bits = np.packbits([alleles, alleles[:, ::-1]], axis=2, bitorder="little")
        bits = np.pad(bits, ((0, 0), (0, 0), (0, -bits.shape[2] % 8))).view(np.uint64)
        first, last = (np.searchsorted(self.sites.contig, contig, side) for side in ("left", "right"))
        bounds = np.column_stack([place, last, markers - place, markers - first]).reshape(-1, 2, 2)
        lengths = np.zeros((2, len(sample)), np.int64)
        for copy in range(2):
            longest_matches(bits, self.copyable, 2 * sample + copy, bounds, lengths[copy])
        return np.tanh(SINGLETON_POWER / 2 * np.log((lengths[1] + 2) / (lengths[0] + 2)))

    def _guess(self) -> None:
        self.alleles, self.keys = self.observed.first_guess(self.rng)
        self._restore_settled()

    def _restore_settled(self) -> None:
        settled = self.settled
        calls, alleles = self.observed.calls[settled], self.alleles[settled]
        settle_links(calls, self.given[settled], self.sites.variant, np.zeros(calls.shape, np.float32), alleles)
        self.alleles[settled] = alleles

    def _parts(
        self, emission: Observations, search: Search
    ) -> tuple[CohortPbwt, Observations, LearntRates, np.ndarray, np.ndarray, np.random.Generator]:
        """What `LiStephens` is made of."""
        states = CohortPbwt(self.alleles, self.keys, emission.copies, self.copyable, search)
        states.note(np.arange(len(self.alleles)))
        return states, emission, self.rates, self.alleles, np.zeros_like(emission.missing), self.rng


@dataclass
class Linking(LiStephens[Observations]):
    """Rounds that revise only the heterozygotes, by their links. `votes`, from -1 to 1, are the kept ones' mean."""

    given: np.ndarray
    variant: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self.links, self.votes = np.zeros((2, *self.given.shape), np.float32)
        self.visits = np.zeros(len(self.given), int)
        self.trusted_odds = np.geomspace(*TRUSTED_ODDS, LINK_ROUNDS.burn_in + LINK_ROUNDS.kept)

    def revise(
        self,
        samples: np.ndarray,
        state_alleles: np.ndarray,
        parameters: Parameters,
        seeds: np.ndarray,
        weight: float,
        events: np.ndarray,
        alleles: np.ndarray,
    ) -> None:
        calls, links, number = self.emission.calls[samples], self.links[samples], self.visits[samples[0]]
        backward = np.empty(self.emission.het_counts[samples].max() * 2 * state_alleles.shape[2], np.float32)
        weigh_links(calls, state_alleles, parameters, seeds, self.trusted_odds[number], backward, links)
        if number:
            links += DAMPING * (self.links[samples] - links)
        settle_links(calls, self.given[samples], self.variant, links, alleles)
        self.links[samples], self.visits[samples] = links, number + 1
        if weight:
            self.votes[samples] += np.float32(weight) * np.tanh(links / 2)


class Ordered(Observations):
    """The heterozygotes keep the order that they are given, and each gap gets the lead that it would have as one."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.copies[self.het_counts > 0] = 2
        # The heterozygotes that the copied alleles would turn round, and those that they would not have at all.
        self.contradicted, self.unexplained = np.zeros((2, *self.calls.shape), bool)

    def take_order(self, alleles: np.ndarray) -> None:
        first, second = alleles[:, :, : self.calls.shape[1]].transpose(1, 0, 2)
        self.lead = np.where(first > second, np.float32(1), np.float32(-1)) * (self.calls == 1)

    def emit(
        self, samples: np.ndarray, state_alleles: np.ndarray, parameters: Parameters, seeds: np.ndarray
    ) -> np.ndarray:
        dosage, lead = np.abs(self.calls[samples]), self.lead[samples]
        return np.stack([dosage + lead, dosage - lead], axis=1) / 2

    def combine(self, samples: np.ndarray, copied: np.ndarray, alleles: np.ndarray) -> None:
        calls = self.calls[samples]
        store_alleles(calls, self.penalties[samples], calls < 0, self.copies[samples], copied, alleles)
        index, marker = np.nonzero(self.uncertain[samples] & (self.copies[samples, None] == 2))
        first, second = (copied[index, :, marker] * (1 - 2 * PHASE_ERROR) + PHASE_ERROR).T
        het, sample = first + second - 2 * first * second, samples[index]
        lead, gap = (first - second) / het, calls[index, marker] < 0
        self.contradicted[sample, marker] = lead * self.lead[sample, marker] < 0
        self.unexplained[sample, marker] = ~gap & (het < UNEXPLAINED)
        self.lead[sample[gap], marker[gap]] = lead[gap]

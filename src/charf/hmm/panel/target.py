"""One target's haplotypes, sampled against the panel. No other target has a part in it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from charf.cohort.pedigree import UNKNOWN
from charf.hmm.panel.rates import FEWEST_SWITCHES, Places
from charf.hmm.panel.states import PanelStates
from charf.kernels.hmm.panel.sweep import (
    ALLELES,
    ANCHOR,
    DRAWN,
    LIKELIEST,
    SOFT,
    TAILS,
    Chain,
    Sums,
    Target,
    autozygosity,
    fold_homozygotes,
    sweep,
)
from charf.probability import normalised

NO_STATES, NO_EVENTS = np.empty((0, 2, 0), np.float32), np.empty((0, 2), np.float32)
FEWEST_CERTAIN = 0.8  # of the markers, for states to be chosen by their matches rather than by weighing the panel
JOG = 0.6  # parts the two haplotypes at the start
PRIOR_SWITCHES, PRIOR_MISMATCHES = 3, 2  # what the panel's rates are worth against the events counted in a target
ANCHORS_A_SWITCH = 20  # that a target keeps around its own, since only there does its posterior change

# With certain calls:
MATCHED_STATES = (64, 64, 128, 192, 320)  # in each round, chosen for the haplotypes that the last one led to
DRAWN_SWITCHES = 2  # of the learnt rate, which is too low for states that were chosen to match
DRAWN_SWEEPS = (4, 40)  # the fewest and the most
SWEPT_CELLS = 500_000  # steps x states x sweeps, between those
# With reads or many gaps, a chain stays near its first answer, so several are started:
WEIGHED_STATES = (256, 256, 512)
STARTS, SOFT_SWEEPS = 5, 3
SOFT_SWITCHES = 0.25  # of the learnt rate, since soft alleles blur the states as more switches would
UNEXPLAINED = 0.03  # the probability that the other haplotype has an allele that no state has

LINKED_EVIDENCE = 0.5  # the power of a marker's odds of autozygosity, since its neighbours repeat them
AUTOZYGOUS_SWITCHES = 0.3  # into or out of autozygosity, for each of the state
AUTOZYGOUS_HETS = 0.01
INBRED = (0.3, 0.7)  # the autozygous share from which runs of homozygosity count, and count in full
SURELY_INBRED = 0.9  # from which they also bear on the reads


class Evidence(NamedTuple):
    """Of one target, per typed marker."""

    likelihood: np.ndarray  # float32 x 3: of each dosage of the minor allele
    order: np.ndarray  # int8: 1 or -1 where the input has the minor allele on the first or second haplotype
    linked: np.ndarray  # bool: that order holds against the one before
    haploid: bool
    left_out: int = -1  # which sample of the panel it is
    descent: tuple[tuple[int, ...], bool] = ((UNKNOWN, UNKNOWN), False)  # as in `PanelParents`


class Sampler:
    """Its `target` has the haplotypes as they stand, and its `chain` the states and the steps that a sweep takes."""

    inherited = np.zeros(2, bool)  # the haplotypes that copy a parent

    def __init__(self, evidence: Evidence, places: Places, states: PanelStates, seed: int) -> None:
        self.evidence, self.places, self.states, self.seed = evidence, places, states, seed
        none, single, double = evidence.likelihood.T
        self.informative = (none != single) | (single != double)
        certain = none * single + single * double + none * double == 0
        self.matchable = np.count_nonzero(certain) >= FEWEST_CERTAIN * len(certain)
        kinds = np.where(certain & (single == 0), np.uint8(0), np.uint8(ALLELES | TAILS))
        allele = (double + single / 2) / (none + single + double)
        if evidence.haploid:
            allele, kinds = (double + 1e-9) / (none + double + 2e-9), kinds & TAILS
        elif len(given := np.flatnonzero(evidence.order)):
            kinds[given] = TAILS
            tied = np.append(evidence.linked[given[1:]], False)[np.searchsorted(given, np.arange(len(kinds))) - 1]
            kinds[tied] &= ALLELES
        self.settled = evidence.haploid or not (np.any(kinds & ALLELES) or np.count_nonzero(kinds) > 1)

        count, typed = len(places.marker), places.typed
        own, posterior = np.full((count, 2), 0.5, np.float32), np.zeros((count, 3), np.float32)
        self.target = Target(
            places.marker, np.full(count, ANCHOR, np.uint8), np.ones((count, 3), np.float32), own, posterior
        )
        self.target.kind[typed], self.target.likelihood[typed] = kinds, evidence.likelihood
        if (self.informative & ~certain).any() and self.autozygous.mean() > SURELY_INBRED:
            self.target.likelihood[:, 1] *= np.maximum(1 - self.autozygous[places.anchor], AUTOZYGOUS_HETS)
        lead = evidence.order / np.float32(2)
        own[typed, 0], own[typed, 1] = allele + lead, allele - lead
        self._start()
        self.open = np.flatnonzero((self.target.kind & (ALLELES | TAILS) > 0) | (own[:, 0] != own[:, 1]))
        self.switch_scale = self.mismatch_scale = 1.0
        self.steps, self.mismatch, self.anchors = typed[:0], places.mismatch.copy(), places.kept()
        self.priors = np.zeros((count, 3), np.float32)

    @cached_property
    def autozygous(self) -> np.ndarray:
        """Per anchor, the probability that the target's haplotypes are one and the same."""
        places, posterior = self.places, np.ones(len(self.places.anchors), np.float32)
        if not self.evidence.haploid:
            none, single, double = self.evidence.likelihood.T
            minor = places.frequency.clip(0.01)
            mixed = (1 - minor) ** 2 * none + 2 * minor * (1 - minor) * single + minor**2 * double
            odds = np.log(((1 - minor) * none + minor * double) / mixed + AUTOZYGOUS_HETS * (none + double < single))
            odds = np.bincount(places.anchor[places.typed], LINKED_EVIDENCE * odds, len(posterior))
            lengths = np.diff(places.distance[places.anchors], prepend=-np.inf)
            switch = -np.expm1(-AUTOZYGOUS_SWITCHES * lengths - FEWEST_SWITCHES)
            autozygosity(np.exp(odds.clip(-20, 20)), switch, posterior)
            posterior *= np.interp(posterior.mean(), INBRED, (0, 1))
        return posterior

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The states' posterior, its `anchors` x 2 x states, on any scale, and their donors there."""
        counts = (MATCHED_STATES if self.matchable else WEIGHED_STATES)[-1 if self.settled else 0 :]
        for number, count in enumerate(counts):
            if not (number and self.states.complete):
                self.choose_states(count, blindly=not (number or self.settled))
            if not self.settled:
                self._sweep(SOFT, 1 if self.matchable else 2)
            if number == len(counts) - 1 or (number and self.states.complete):
                self._scale(events := self.count_events())
                if number == len(counts) - 1:
                    self._anchor_switches(events[self.steps, 0])
                self._fold(self.chain.words)

        self.priors[:] = 0
        posterior = np.zeros((len(self.anchors), 2, self.chain.words.shape[1]), np.float32)
        if self.matchable and not self.settled:
            sweeps = min(max(SWEPT_CELLS // self.chain.folded.size, DRAWN_SWEEPS[0]), DRAWN_SWEEPS[1])
            self._set_switch(DRAWN_SWITCHES)
            self._sweep(DRAWN, sweeps, posterior)
        elif not self.settled:
            self._set_switch(SOFT_SWITCHES)
            for start in range(STARTS):
                if start:
                    priors = self.priors.copy()
                    self._start()
                    self._sweep(SOFT, SOFT_SWEEPS)
                    self.priors = priors
                self._sweep(SOFT, 2, posterior)
        self._sweep(LIKELIEST, 1, posterior)
        del self.chain  # which is large, while a batch's samplers are kept for their results
        return posterior, self.donors[self.places.marker[self.places.anchors[self.anchors]] >> 3]

    def _start(self) -> None:
        """Forget the open alleles."""
        self.seed += 1 << 32
        free = np.flatnonzero(self.target.kind & ALLELES)
        none, single, double = self.target.likelihood[free].T
        allele = (double + single / 2) / (none + single + double)
        lead = JOG * allele * (1 - allele) * (np.random.default_rng(self.seed).random(len(free)) - 0.5)
        self.target.own[free, 0], self.target.own[free, 1] = allele + lead, allele - lead

    def results(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The typed markers that were visited, but for certain homozygotes, and three things of each.

        Those are the dosages' probabilities without its own evidence, the first haplotype's lead, and its link's doubt.
        """
        target = self.target
        steps = np.intersect1d(self.steps, self.open, assume_unique=True)
        dosages = normalised(self.priors[steps] + np.float32(1e-20))
        same = self.autozygous[self.places.anchor[steps]] * np.float32(1 - AUTOZYGOUS_HETS)
        _, single, double = dosages.T
        apart = np.sqrt(np.maximum(0, (single + 2 * double) ** 2 - 4 * double))  # the two alleles' probabilities
        dosages += (same * np.maximum(0, single - apart))[:, None] * np.array([0.5, -1, 0.5], np.float32)
        first, second = self._alleles(steps).T
        return target.marker[steps], dosages, first - second, target.posterior[steps, 2]

    def choose_states(self, count: int, blindly: bool = False, folding: bool = True) -> None:
        """Before the alleles are phased, their matches would only bear out the guess: they then start `blindly`."""
        typed, target, left_out = self.places.typed, self.target, self.evidence.left_out
        if self.matchable:
            alleles = target.own.take(typed, axis=0) > 0.5
            alleles[target.marker[self.open]] = self._alleles(self.open) > 0.5
            self.donors, words = self.states.near(None if blindly else alleles, count, left_out)
            if not len(self.steps):
                self._visit(np.ones(len(typed), bool), folding)
        else:
            self.donors, words = self.states.likeliest(target.own[typed], self.places.mismatch[typed], count, left_out)
            some, every = (
                np.unpackbits(join.reduce(words, axis=1).astype(np.uint8), count=len(typed), bitorder="little")
                for join in (np.bitwise_or, np.bitwise_and)
            )
            visited = self.informative & (some != every) | (self.evidence.order != 0)
            self._visit(visited, folding)
            # Where the states agree, a read that they do not explain must be able to draw in those that would.
            idle = self.informative & ~visited & (target.kind[typed] & ALLELES > 0)
            none, single, double = target.likelihood[typed[idle]].T
            other = np.where(every[idle], 1 - UNEXPLAINED, UNEXPLAINED)
            major, minor = none + (single - none) * other, single + (double - single) * other
            target.own[typed[idle]] = (minor / (major + minor))[:, None]
        self._fold(words)

    def count_events(self) -> np.ndarray:
        """Per place, the expected switches since the last step, and the mismatches."""
        events = np.zeros((len(self.priors), 2), np.float32)
        self._sweep(DRAWN, 1, events=events)
        return events

    def _fold(self, words: np.ndarray) -> None:
        folded, backward = (np.empty((len(self.steps) * copies, words.shape[1]), np.float32) for copies in (1, 2))
        self.chain = Chain(self.steps, self.switch, self.mismatch, words, folded, backward)
        fold_homozygotes(self.target, self.chain, self.folded, self.nearest)

    def _anchor_switches(self, switches: np.ndarray) -> None:
        """They are counted before each step, but folding may have moved them by one."""
        places, switches[0] = self.places, 0
        counted = np.convolve(switches, [0.25, 0.5, 0.25])[1:-1].cumsum()
        more = np.interp(places.distance[places.anchors], places.distance[self.steps], counted)
        self.anchors = places.kept(ANCHORS_A_SWITCH * more)
        self._visit(self.visited, True)

    def _visit(self, markers: np.ndarray, folding: bool) -> None:
        """Make steps of these typed markers. With `folding`, homozygotes join the nearest other step or anchor."""
        self.visited, places, own = markers, self.places.typed[markers], self.target.own
        is_folded = (self.target.kind[places] == 0) & (own[places, 0] == own[places, 1]) & folding
        self.steps = np.sort(np.append(places[~is_folded], self.places.anchors[self.anchors[: None if folding else 0]]))
        distance, self.folded = self.places.distance[self.steps], places[is_folded]
        self.nearest = np.searchsorted(distance[1:] + distance[:-1], 2 * self.places.distance[self.folded])
        self.lengths, self.switch = np.diff(distance), np.ones(len(distance) + 1, np.float32)
        self._set_switch(1)

    def _set_switch(self, share: float) -> None:
        self.switch[1:-1] = -np.expm1(-share * self.switch_scale * self.lengths - FEWEST_SWITCHES)

    def _alleles(self, places: np.ndarray) -> np.ndarray:
        free, posterior = self.target.kind[places, None] & ALLELES, self.target.posterior.take(places, axis=0)
        return np.where(free, posterior[:, :2], self.target.own.take(places, axis=0))

    def _scale(self, events: np.ndarray) -> None:
        """A target may be nearer to the panel than its own samples are, or further, or have more errors."""
        switches = events[self.steps[1:], 0].sum() + PRIOR_SWITCHES
        self.switch_scale = float(switches / (2 * self.switch[1:-1].sum() / self.switch_scale + PRIOR_SWITCHES))
        self._set_switch(1)
        # Mismatches are not counted at folded markers, but half of all would have made a heterozygote.
        counted, share = self.steps[self.target.kind[self.steps] != ANCHOR], self.places.mismatched
        expected = 2 * share[counted].sum() + share[self.folded].sum()
        self.mismatch_scale = (events[counted, 1].sum() + PRIOR_MISMATCHES) / (expected + PRIOR_MISMATCHES)
        np.minimum(self.places.mismatch * self.mismatch_scale, 0.45, out=self.mismatch)

    def _sweep(self, choice: int, sweeps: int, states: np.ndarray = NO_STATES, events: np.ndarray = NO_EVENTS) -> None:
        self.seed += 1 << 32
        sweep(self.target, self.chain, Sums(states, self.priors, events), choice, sweeps, self.seed)

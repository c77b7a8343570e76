"""What a window's panel gives every target alike: states, rates and the calibration."""

from collections.abc import Sequence

import numpy as np

from charf.cohort.likelihoods import certain_likelihood
from charf.cohort.panel import PanelWindow
from charf.cohort.pedigree import UNKNOWN
from charf.cores import spread
from charf.hmm.panel import calibration
from charf.hmm.panel.donors import Copier, Donors
from charf.hmm.panel.offspring import Offspring
from charf.hmm.panel.rates import PanelRates, Places
from charf.hmm.panel.states import STATES, PanelStates
from charf.hmm.panel.target import Evidence, Sampler

CERTAIN = certain_likelihood(2)
BATCH = 8  # samples
LEARNERS, LEARNING_ROUNDS = 64, 4  # panel samples from which the rates are learnt
FEWEST_SAMPLES = 10  # in a panel that anything is learnt from
STAND_INS = (48, 128)  # the fewest and the most panel samples on which the probabilities are calibrated
STAND_IN_CALLS = 60_000  # between those
CALIBRATED_MARKERS = 6_000
KEPT_ENTRIES, FEWEST_ENTRIES = 160_000_000, 16_000  # of donors in the core, at 4 bytes: for all targets, and for each


class PanelModel:
    """It learns from the panel's own samples, cut down to the `typed` markers and left out of their own states."""

    def __init__(self, window: PanelWindow, typed: np.ndarray, targets: int, rng: np.random.Generator) -> None:
        self.window, self.typed, self.rng = window, window.haplotypes.take(typed), rng
        self.states, self.rates = PanelStates(self.typed, rng), PanelRates(window, typed)
        self.seed, self.calibration = int(rng.integers(2**60)), calibration.FIRST_GUESS
        in_core = int(np.count_nonzero((window.core.start <= typed) & (typed < window.core.stop)))
        self.most_entries = max(KEPT_ENTRIES // targets, FEWEST_ENTRIES) * len(typed) // max(1, in_core)
        self.samples = rng.permutation(self.typed.count // 2)
        self.states.sort(self.rates.distance)
        self.places = Places.of(self.rates)
        learners = self.samples[:LEARNERS]
        for number in range(LEARNING_ROUNDS if len(learners) >= FEWEST_SAMPLES else 0):
            self.rates.learn(np.sum(spread(self._count_events, learners), axis=0), 2 * len(learners))
            self.places = Places.of(self.rates)
            if number == LEARNING_ROUNDS - 2:
                self.states.sort(self.rates.distance)

    def sample(self, targets: Sequence[Evidence]) -> tuple[Donors, list[Sampler]]:
        samplers, donors = [], []
        for evidence in targets:
            kind = Sampler if max(evidence.descent[0]) == UNKNOWN else Offspring
            samplers.append(sampler := kind(evidence, self.places, self.states, self.seed))
            posterior, copied = sampler.sample()
            # A target that is nearer to the panel than its samples are to each other has fewer alleles of its own.
            own = sampler.autozygous, min(1.0, sampler.switch_scale), sampler.inherited
            donors.append(Donors.of(sampler.anchors, posterior, copied, *own, self.most_entries))
        return Donors.concatenate(donors), samplers

    def calibrate(self, chips: np.ndarray) -> None:
        """`chips` is bool, any number x typed markers: those that a stand-in keeps."""
        samples = self.samples[: np.clip(STAND_IN_CALLS // len(self.typed), *STAND_INS)]
        markers = self.window.untyped
        if not len(markers) or len(samples) < FEWEST_SAMPLES:
            return
        markers = markers[:: -(-len(markers) // CALIBRATED_MARKERS)]
        haplotypes, copier = self.window.haplotypes.take(markers), self.copier(markers)

        def impute(start: int) -> tuple[np.ndarray, np.ndarray]:
            indices = range(len(samples))[start : start + BATCH]
            batch, _ = self.sample([self._stand_in(samples[index], chips[index % len(chips)]) for index in indices])
            copied, autozygous = copier.means(batch)
            return copied[:, : len(markers)], autozygous.T

        copied, autozygous = map(np.concatenate, zip(*spread(impute, range(0, len(samples), BATCH)), strict=True))
        alleles = haplotypes.minor_alleles(np.add.outer(2 * samples, [0, 1]).ravel()).T
        truth = alleles[::2] + alleles[1::2]
        others = haplotypes.minor_count - truth
        seen = others > 0  # without the stand-in, the panel would lack the other markers
        copied, frequency = np.stack([copied[::2][seen], copied[1::2][seen]]), others[seen] / haplotypes.count
        mismatch = float(self.rates.mismatch_rate.mean())
        self.calibration = calibration.fit(copied, autozygous[seen], frequency, truth[seen], mismatch, self.rng)

    def copier(self, markers: np.ndarray) -> Copier:
        return Copier(self.window.haplotypes.take(markers), self.places.between[markers], self.calibration)

    def _haplotypes_of(self, sample: int) -> np.ndarray:
        bits = self.states.sequences[2 * sample : 2 * sample + 2]
        return np.unpackbits(bits, axis=1, count=len(self.typed), bitorder="little").view(np.int8)

    def _stand_in(self, sample: int, chip: np.ndarray) -> Evidence:
        dosage = np.where(chip, self._haplotypes_of(sample).sum(axis=0), -1)
        return Evidence(CERTAIN[dosage], np.zeros(len(chip), np.int8), ~chip, False, sample)

    def _count_events(self, sample: int) -> np.ndarray:
        first, second = self._haplotypes_of(sample)
        evidence = Evidence(CERTAIN[first + second], first - second, np.ones(len(first), bool), False, sample)
        sampler = Sampler(evidence, self.places, self.states, self.seed)
        sampler.choose_states(STATES, folding=False)
        return sampler.count_events()[self.places.typed]

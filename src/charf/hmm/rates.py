"""How often a haplotype switches its state, or differs from it, at each marker."""

import numpy as np

from charf.cohort.block import Sites

FIRST_SWITCH_RATE = 0.0015  # low, since unphased haplotypes can settle for a high rate and never get phased
SWITCH_RATES = (1e-5, 0.1)
MOST_GROWTH = 3  # of the rate in one round
LEARNT_SHARE = 0.6  # of the map; the rest follows the markers' spacing
FIRST_TRUST, TRUSTS = 0.3, np.linspace(0, 0.9, 10)  # the share of that spacing that a given map has
FEWEST_MISMATCHES = 3e-4
PRIOR_HAPLOTYPES = 50  # without a mismatch


class LearntRates:
    """A genetic map learnt by expectation maximisation, starting from the markers' spacing or from a given map."""

    def __init__(self, sites: Sites, learnt_share: float = LEARNT_SHARE) -> None:
        self.learnt_share, contig, position = learnt_share, sites.contig, sites.position
        self.linked = np.diff(contig, prepend=-1) == 0  # to the marker before
        gaps = np.diff(position, prepend=position[0]) * self.linked + 1e-9
        gaps = np.minimum(gaps, 20 * gaps.mean())
        self.spacing = self.physical = self.genetic = (1 + gaps / gaps.mean()) / 2
        if sites.centimorgans is not None:
            steps = np.maximum(0, np.diff(sites.centimorgans, prepend=np.nan))
            if steps[mapped := self.linked & np.isfinite(steps)].any():
                steps = np.minimum(steps / steps[mapped].mean(), 100)
                self.genetic = np.where(mapped, steps / steps[mapped].mean(), self.physical)
                self.spacing = self._mixed(FIRST_TRUST)
        self.mismatch = np.full(len(position), FEWEST_MISMATCHES, np.float32)
        self._set_switch(FIRST_SWITCH_RATE, self.spacing)

    def learn(self, events: np.ndarray, haplotypes: int) -> None:
        """`events` is 2 x markers: the expected switches and mismatches in so many haplotypes."""
        switches, mismatches = events
        self.mismatch = np.clip(mismatches / (haplotypes + PRIOR_HAPLOTYPES), FEWEST_MISMATCHES, 0.3).astype(np.float32)
        if self.linked.any():
            mean = switches[self.linked].mean() + 1e-9
            rate = float(np.clip(min(mean / haplotypes, MOST_GROWTH * self.mean_switch), *SWITCH_RATES))
            if self.genetic is not self.physical:
                # The map counts as far as it explains the switches, so that a wrong one fades.
                fits = [switches[self.linked] @ np.log(self._mixed(trust)[self.linked]) for trust in TRUSTS]
                self.spacing = self._mixed(TRUSTS[np.argmax(fits)])
            self._set_switch(rate, self.learnt_share * switches / mean + (1 - self.learnt_share) * self.spacing)

    def scale(self, switches: float, mismatches: float) -> None:
        self.mismatch = np.minimum(0.3, self.mismatch * np.float32(mismatches))
        self._set_switch(self.mean_switch * switches, self.switch[:-1] / self.mean_switch)

    @property
    def distance(self) -> np.ndarray:
        """The expected switches up to each marker. A new contig counts as many."""
        return -np.log1p(-np.minimum(self.switch[:-1], 1 - 1e-12, dtype=float)).cumsum()

    def switch_between(self, markers: np.ndarray, factor: float = 1) -> np.ndarray:
        """`switch` for a model of only these markers, with so many times the switches."""
        lengths = np.diff(self.distance[markers], prepend=-np.inf, append=np.inf)
        return -np.expm1(-factor * lengths - SWITCH_RATES[0], dtype=np.float32)

    def _mixed(self, trust: float) -> np.ndarray:
        return trust * self.genetic + (1 - trust) * self.physical

    def _set_switch(self, mean: float, shape: np.ndarray) -> None:
        self.mean_switch = mean
        self.switch = np.append(np.where(self.linked, np.minimum(0.5, mean * shape), 1), 1).astype(np.float32)

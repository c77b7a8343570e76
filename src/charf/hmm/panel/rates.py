"""How often a target switches its state, or differs from it, and where its states' posterior is kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from charf.cohort.panel import PanelWindow

FIRST_SWITCHES = 0.01  # between typical neighbouring markers
FIRST_MISMATCH = 0.002
PRIOR_SWITCHES = (1.0, 8.0)  # what the spacing of an interval is worth against those counted in it: in bases, on a map
PRIOR_MISMATCHES = 1.0
FEWEST_SWITCHES, FEWEST_MISMATCHES = 1e-6, 3e-5
HASTE = 1.5  # the power of a step of the mean rate, since expectation maximisation creeps
EVEN_SHARE = 0.05  # of the map's length is spread over the markers alike, to part those that it ties
ANCHOR_HETEROZYGOSITY = 1.5  # the sum of it over the typed markers between two anchors that all targets keep
ANCHOR_SWITCHES = (0.02, 0.1)  # but they are no closer than this, and no further apart
AMPLE_ANCHORS = 320  # a window with fewer can afford to keep more


class PanelRates:
    """Rates for the typed markers, learnt by expectation maximisation around a map or the markers' spacing."""

    def __init__(self, window: PanelWindow, typed: np.ndarray) -> None:
        cm = window.centimorgans
        self.mapped = cm is not None and bool(np.isfinite(cm).all() and cm[-1] > cm[0])
        steps = np.abs(np.diff(cm if self.mapped and cm is not None else window.position, prepend=np.nan)[1:]) + 1e-9
        typical = np.mean(np.sort(steps)[: len(steps) - len(steps) // 100]) if len(steps) else 1
        self.coordinate = np.append(0, np.cumsum(steps / typical + EVEN_SHARE))  # of every marker of the window
        centimorgans = cm if self.mapped and cm is not None else window.position / 1e6
        self.morgans = np.abs(np.diff(centimorgans, prepend=centimorgans[0])).cumsum() / 100
        self.typed, self.spacing = typed, np.diff(self.coordinate[typed])
        self.frequency = window.haplotypes.minor_count[typed] / window.haplotypes.count
        self.rate = FIRST_SWITCHES * len(typed) / len(self.coordinate)
        self.lengths = self.rate * self.spacing  # in expected switches
        self.mismatch_rate = np.full(len(typed), FIRST_MISMATCH)

    @property
    def distance(self) -> np.ndarray:
        """The expected switches up to each typed marker."""
        return np.append(0, self.lengths.cumsum())

    @property
    def mismatch(self) -> np.ndarray:
        """Markers x 2, as in `Chain`. An allele that is not copied is drawn by its frequency."""
        drawn = np.column_stack([self.frequency, 1 - self.frequency])
        return (self.mismatch_rate[:, None] * drawn + FEWEST_MISMATCHES).astype(np.float32)

    def learn(self, events: np.ndarray, haplotypes: int) -> None:
        """`events` is markers x 2: the expected switches and mismatches in so many haplotypes."""
        switches, mismatches = events[1:, 0], events[:, 1]
        exposure = haplotypes * -np.expm1(-self.lengths) / (self.lengths + 1e-12)  # two switches count as one
        self.rate *= ((switches.sum() + 1) / (self.rate * exposure @ self.spacing + 1)) ** HASTE
        prior = PRIOR_SWITCHES[self.mapped]
        self.lengths = (switches + prior) / (exposure + prior / (self.rate * self.spacing + 1e-12))
        exposure = haplotypes * 2 * self.frequency * (1 - self.frequency)
        mean = (mismatches.sum() + 1) / (exposure.sum() + 1 / FIRST_MISMATCH)
        self.mismatch_rate = np.minimum(0.5, (mismatches + PRIOR_MISMATCHES) / (exposure + PRIOR_MISMATCHES / mean))

    def everywhere(self, values: np.ndarray, slope: float) -> np.ndarray:
        """Values of the typed markers, spread to all of the window's."""
        known = self.coordinate[self.typed]
        beyond = self.coordinate - self.coordinate.clip(known[0], known[-1])
        return np.interp(self.coordinate, known, values) + slope * beyond


@dataclass(frozen=True)
class Places:
    """The typed markers and the anchors, in their order along the window."""

    marker: np.ndarray  # int32: which typed marker each is, or lies before
    distance: np.ndarray  # in expected switches
    morgans: np.ndarray  # without a map, a hundredth for each megabase
    mismatch: np.ndarray
    anchor: np.ndarray  # which anchor it is, or lies before
    typed: np.ndarray  # the place of each typed marker
    frequency: np.ndarray  # of each one's minor allele
    anchors: np.ndarray  # the place of each anchor
    due: np.ndarray  # how many anchors every target keeps up to each
    between: np.ndarray  # per marker of the window, where it lies, counted in anchors

    @cached_property
    def mismatched(self) -> np.ndarray:
        """The probability of a mismatch at each place, whatever the state."""
        minor = self.frequency[self.marker]
        return (1 - minor) * self.mismatch[:, 0] + minor * self.mismatch[:, 1]

    @classmethod
    def of(cls, rates: PanelRates) -> Self:
        """There is an anchor at each typed marker, and more where switches are many. A target keeps only some."""
        closest, furthest = ANCHOR_SWITCHES
        counted = rates.everywhere(np.append(0, np.ceil(rates.lengths / furthest).cumsum()), rates.rate / furthest)
        below = np.floor(counted)
        used = np.union1d(below, below + 1)
        evidence = (2 * rates.frequency * (1 - rates.frequency))[1:] / ANCHOR_HETEROZYGOSITY
        due = np.append(0, np.clip(evidence, rates.lengths / furthest, rates.lengths / closest).cumsum())
        due = np.diff(np.interp(used, counted, rates.everywhere(due, rates.rate / furthest))).clip(max=1)
        due = np.append(0, due.cumsum()) * max(1, AMPLE_ANCHORS / (due.sum() + 1e-9))
        distance = np.append(rates.distance, np.interp(used, counted, rates.everywhere(rates.distance, rates.rate)))
        order = np.argsort(distance, kind="stable")
        place, count = np.argsort(order), len(rates.typed)
        marker = np.searchsorted(place[:count], np.arange(len(order))).clip(max=count - 1).astype(np.int32)
        between = np.searchsorted(used, below) + counted - below
        typed, anchors = place[:count], place[count:]
        anchor = np.searchsorted(anchors, np.arange(len(order))).clip(max=len(anchors) - 1)
        morgans = np.append(rates.morgans[rates.typed], np.interp(used, counted, rates.morgans))[order]
        lengths, mismatch = (distance[order], np.maximum.accumulate(morgans)), rates.mismatch[marker]
        return cls(marker, *lengths, mismatch, anchor, typed, rates.frequency, anchors, due, between)

    def kept(self, more: np.ndarray | float = 0) -> np.ndarray:
        """The anchors that are due if a target asks for so many `more` up to each, and the outermost."""
        is_kept = np.diff(np.floor(self.due + more), prepend=-1) > 0
        is_kept[-1] = True
        return np.flatnonzero(is_kept)

"""The genetic map of a block, learnt from a pedigree's crossovers."""

import numpy as np

from charf.cohort.block import Sites

PER_BASE = 1e-8
LONGEST = 4  # Morgans that a block is first taken to span, at most
WINDOW_CROSSOVERS = 8  # over which the rate is smoothed
PRIOR_CROSSOVERS = 2  # in each window, at the block's mean rate
EVEN = 0.5  # of a usual step, between any two markers
UNLINKED = 0.5


class GeneticMap:
    """It starts from a given map, or else from the markers' spacing, and departs from it as far as crossovers show."""

    def __init__(self, sites: Sites) -> None:
        self.linked = np.diff(sites.contig, prepend=-1) == 0  # to the marker before
        steps = np.diff(sites.position, prepend=0) * PER_BASE
        if sites.centimorgans is not None:
            given = np.diff(sites.centimorgans, prepend=np.nan) / 100
            steps = np.where(np.isfinite(given), 0.9 * np.maximum(0, given) + 0.1 * steps, steps)
        steps = (steps + PER_BASE) * self.linked
        steps += EVEN * np.median(steps) * self.linked
        self.first = steps * min(1, LONGEST / (steps.sum() + PER_BASE))
        self.morgans = np.stack([self.first] * 2)

    @property
    def crossover(self) -> np.ndarray:
        """In sires and in dams, just before each marker."""
        return np.where(self.linked, -np.expm1(-2 * self.morgans) / 2, UNLINKED).clip(1e-8)

    def learn(self, crossovers: np.ndarray, meioses: np.ndarray) -> None:
        crossovers = crossovers * self.linked
        both = _smoothed(crossovers.sum(axis=0), meioses.sum() * self.first) / meioses.sum()
        self.morgans = np.stack(
            [_smoothed(crossovers[side], count * both) / count for side, count in enumerate(meioses + 1e-3)]
        )


def _smoothed(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The expected counts, scaled to the real ones in all and then in a window around each."""
    expected = expected * (counts.sum() + 1) / (expected.sum() + 1)
    seen, due = (np.append(0, values.cumsum()) for values in (counts, expected))
    window = (due[1:] + due[:-1] + [[-WINDOW_CROSSOVERS], [WINDOW_CROSSOVERS]]).clip(0, 2 * due[-1]) / 2
    seen, due = (ends[1] - ends[0] + PRIOR_CROSSOVERS for ends in (np.interp(window, due, seen), window))
    return expected * seen / due

"""Weights, intervals and the paired test for the error of hidden calls."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.95
STRONGEST_TILT = 4.0
FITS_DIFFER = 0.03  # in their errors over the promised ones, which matching carries from the trial to the run
FEWEST_GROUPS = 5  # fewer cannot show how much groups differ


def matching_weights(drawn: np.ndarray, expected_error: np.ndarray, wanted: float) -> np.ndarray:
    """Adjust the `drawn` weights so that hidden calls are, on average, as uncertain as the calls really filled.

    Hidden calls differ from real gaps: they lie in a sample of the genome, and hiding them takes evidence away.
    An exponential tilt is the least change of weights that closes the difference.
    """
    leaning = np.sqrt(expected_error, dtype=float)
    low, high = -STRONGEST_TILT, STRONGEST_TILT
    for _ in range(20):
        tilt = (low + high) / 2
        weights = drawn * np.exp(tilt * leaning)
        low, high = (tilt, high) if weights @ expected_error < wanted * weights.sum() else (low, tilt)
    return weights


@dataclass(frozen=True)
class Design:
    """How hidden calls were drawn. Errors come in runs, within a sample and within a span."""

    sample: np.ndarray
    span: np.ndarray
    drawn: np.ndarray  # weights that undo the sampling of the genome
    weights: np.ndarray  # those, after matching
    matched: np.ndarray | None = None  # what the weights were matched on
    filled: float = np.inf  # the calls that were really filled, whose own error is as much a matter of luck

    def variance(self, values: np.ndarray) -> tuple[float, int]:
        """Of a weighted mean less that of the filled calls, robust to clusters two ways, and its degrees of freedom."""
        residual = values - np.average(values, weights=self.weights)
        if self.matched is not None and np.ptp(self.matched):  # matching removes the part of the noise that it explains
            centred = self.matched - np.average(self.matched, weights=self.weights)
            residual -= centred * (self.weights * centred @ residual) / (self.weights * centred @ centred)
        shares = residual * self.weights / self.weights.sum()
        independent = float(shares @ shares)
        variance, freedom = independent, max(1, len(values) - 1)
        for groups in (self.sample, self.span):
            count = np.count_nonzero(np.bincount(groups))
            if count >= FEWEST_GROUPS:
                sums = np.bincount(groups, shares)
                variance += max(0, float(sums @ sums) * count / (count - 1) - independent)
                freedom = min(freedom, int(count) - 1)
        fewer = self.weights.sum() ** 2 / (self.weights @ self.weights) / self.filled  # and so less clustered
        return variance + independent * fewer + (variance - independent) * min(1, fewer), freedom

    def interval(self, wrong: np.ndarray, influence: np.ndarray | float = 0) -> tuple[float, float]:
        """Wilson's interval for an error rate, at the number of independent calls that would be as precise.

        `influence` is what each call adds to the noise of the other calls' estimates.
        """
        rate = float(np.average(wrong, weights=self.weights))
        variance, freedom = self.variance(wrong.astype(float) + influence)
        if self.matched is not None and self.filled < np.inf:
            variance += (FITS_DIFFER * rate) ** 2
        size = rate * (1 - rate) / variance if variance > 1e-20 else len(wrong)
        slack = stdtrit(freedom, (1 + LEVEL) / 2) ** 2 / size
        reach = np.sqrt(slack * rate * (1 - rate) + slack**2 / 4)
        return max(0, (rate + slack / 2 - reach) / (1 + slack)), min(1, (rate + slack / 2 + reach) / (1 + slack))

    def paired_test(
        self, wrong: np.ndarray, other_wrong: np.ndarray, influence: np.ndarray | float = 0
    ) -> tuple[float, float, float, float]:
        """How much lower the first error rate is on the same calls, its interval, and the two-sided p-value."""
        plain = Design(self.sample, self.span, self.drawn, self.drawn)  # matching follows one of the methods
        gains = other_wrong.astype(float) - wrong
        gain = float(np.average(gains, weights=self.drawn))
        variance, freedom = plain.variance(gains + influence)
        error = np.sqrt(max(variance, 1 / len(gains) ** 2))  # one call's worth at least
        reach = stdtrit(freedom, (1 + LEVEL) / 2) * error
        return gain, gain - reach, gain + reach, float(2 * stdtr(freedom, -abs(gain) / error))

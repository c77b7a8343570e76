"""Temperature scaling, so that a model's probabilities expect as many errors as it makes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from charf.cohort.block import Block
from charf.methods.interface import Model, Prediction
from charf.probability import normalised, softmax

HOTTEST = 3.0  # and coldest, in doublings
IMPOSSIBLE = np.float32(-1e4)  # a log likelihood
PRIOR_ERRORS = 10  # that each doubling must explain


@dataclass(frozen=True)
class Calibrated:
    model: Model
    temperature: float

    @property
    def halo(self) -> int:
        return self.model.halo

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        prediction = self.model.predict(block, targets)
        return prediction._replace(probability=tempered(prediction.probability, self.temperature))


def tempered(probability: np.ndarray, temperature: float) -> np.ndarray:
    return normalised(probability ** np.float32(1 / temperature))


class Labels(NamedTuple):
    """Log likelihoods of the calls that a model is trained or scored on, genotypes x calls."""

    shown: np.ndarray  # of the evidence that was left in view
    whole: np.ndarray  # of that and the withheld evidence together

    @classmethod
    def of(cls, truth: np.ndarray, genotypes: int) -> "Labels":
        """For certain calls that were hidden."""
        whole = np.where(np.arange(genotypes)[:, None] == truth, np.float32(0), IMPOSSIBLE)
        return cls(np.zeros_like(whole), whole)

    @property
    def calls(self) -> int:
        return self.shown.shape[1]

    def take(self, calls: np.ndarray) -> "Labels":
        return Labels(self.shown.take(calls, axis=1), self.whole.take(calls, axis=1))

    def posteriors(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a model's log probabilities: what it predicts, and the best guess at the truth."""
        return softmax(scores + self.shown), softmax(scores + self.whole)

    def log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        """Of each call's withheld evidence, up to a term that is the same for all models."""
        return np.logaddexp.reduce(scores + self.whole) - np.logaddexp.reduce(scores + self.shown)

    def errors(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each call's probability of being wrong, as predicted, and once the withheld evidence is seen."""
        predicted, truth = self.posteriors(scores)
        best = predicted.argmax(axis=0), np.arange(self.calls)
        return 1 - predicted[best], 1 - truth[best]


def fit_temperature(scores: np.ndarray, labels: Labels, tolerance: float = 0) -> float:
    """For log probabilities, genotypes x calls. It is held near 1 if errors are few.

    It is 1 if the expected and the real errors already agree within `tolerance` standard errors. Just beyond that most
    of the difference is still chance, and is left.
    """
    expected, real = labels.errors(scores)
    excess, tolerated = np.sum(real - expected), tolerance * np.sqrt(np.sum(expected * (1 - expected)) + 1)
    if abs(excess) <= tolerated:
        return 1.0
    low, high, left = -HOTTEST, HOTTEST, tolerated**2 / excess
    for _ in range(11):
        middle = (low + high) / 2
        expected, real = labels.errors(scores / np.float32(2**middle))
        low, high = (middle, high) if np.sum(real - expected) > left + PRIOR_ERRORS * middle else (low, middle)
    return float(2 ** ((low + high) / 2))

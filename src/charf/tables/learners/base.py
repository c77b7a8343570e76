"""What the loops ask of a learner."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from sklearn.base import BaseEstimator

from charf.tables.columns import Columns


@dataclass(frozen=True)
class Examples:
    inputs: np.ndarray  # in the wide form
    targets: np.ndarray  # values without gaps
    columns: Columns  # of the targets

    @property
    def wide_targets(self) -> np.ndarray:
        return self.columns.widen(self.targets)


class Predictor(Protocol):
    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The targets in the wide form. The scores of a column's categories need not sum to one."""


class Learner(BaseEstimator):
    """Settings only: training returns the model, so one learner serves every column and iteration."""

    def train(self, examples: Examples, rng: np.random.Generator) -> Predictor:
        raise NotImplementedError


@dataclass(frozen=True)
class Constant:
    means: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.tile(self.means, (len(inputs), 1))


def train(learner: Learner, examples: Examples, rng: np.random.Generator) -> Predictor:
    """Spare the learners the cases with nothing to learn, which many refuse."""
    if np.ptp(examples.targets, axis=0).any() and np.ptp(examples.inputs, axis=0).any():
        return learner.train(examples, rng)
    return Constant(examples.columns.means(examples.targets))


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


@dataclass(eq=False, repr=False)
class ByKind(Learner):
    """One learner for a categorical column and another for a continuous one."""

    categorical: Learner
    continuous: Learner

    def train(self, examples: Examples, rng: np.random.Generator) -> Predictor:
        return (self.categorical if examples.columns.categorical.all() else self.continuous).train(examples, rng)

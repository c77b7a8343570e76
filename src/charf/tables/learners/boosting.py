"""Stochastic gradient boosting, by LightGBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from charf import cores
from charf.tables.learners.base import Examples, Learner, draw_seed


@dataclass(frozen=True)
class Boosters:
    boosters: list[Any]
    levels: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        parts = []
        for booster, levels in zip(self.boosters, self.levels, strict=True):
            predicted = booster.predict(inputs, num_threads=1)
            parts += [1 - predicted, predicted] if levels == 2 else [predicted]
        return np.column_stack(parts)


@dataclass(eq=False, repr=False)
class Boosting(Learner):
    """Each target gets `rounds` trees of `leaves` leaves, each on a random `subsample` of the rows."""

    rounds: int = 30
    learning_rate: float = 0.1
    leaves: int = 6
    subsample: float = 0.5

    def train(self, examples: Examples, rng: np.random.Generator) -> Boosters:
        import lightgbm

        rows, levels = len(examples.inputs), examples.columns.levels
        settings = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "bagging_fraction": self.subsample if rows >= 20 else 1,
            "bagging_freq": 1,
            "min_data_in_leaf": min(5, rows // 4),
            "min_data_in_bin": 1,
            "lambda_l2": 1,
            "max_bin": 63,
            "feature_pre_filter": False,
            "seed": draw_seed(rng),
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }

        def boost(column: int) -> Any:
            data = lightgbm.Dataset(examples.inputs, examples.targets[:, column].astype(np.float32))
            return lightgbm.train(settings | _loss(int(levels[column])), data, self.rounds)

        return Boosters(cores.spread(boost, range(len(levels))), levels)


def _loss(levels: int) -> dict[str, Any]:
    if levels > 2:
        return {"objective": "multiclass", "num_class": levels}
    return {"objective": "binary" if levels else "regression"}

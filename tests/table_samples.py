"""Simulated tables whose right answers are known."""

import numpy as np
import pandas as pd

from charf.tables import hide, make_imputer
from charf.tables.learners import Autoencoder, Boosting, ByKind, Forest, ForestAndRidge


def trial(rows, seed=0):
    """A field trial in which every column follows from the variety, with a little noise."""
    rng = np.random.default_rng(seed)
    variety = rng.integers(3, size=rows)
    return pd.DataFrame(
        {
            "variety": np.array(["Alba", "Brio", "Cara"])[variety],
            "site": np.array(["north", "south", "west"])[(variety + (rng.random(rows) < 0.05)) % 3],
            "lodged": np.where(variety == 2, "yes", "no"),
            "height": 80 + 15 * variety + rng.normal(0, 2, rows),
            "mass": 900 - 100 * variety + rng.normal(0, 15, rows),
            "protein": 11 + (variety == 1) + rng.normal(0, 0.1, rows),
        }
    )


def hidden_trial(rows, seed=0):
    truth = trial(rows, seed)
    hidden = pd.DataFrame(hide(truth, 0.15, random_state=seed + 100), columns=truth.columns)
    return truth, truth.mask(hidden), hidden


def quick(method):
    """A method with a small learner, for tests of behaviour."""
    smaller = {
        "forest-ridge": {"learner": ForestAndRidge(9)},
        "pae": {"learner": Autoencoder(updates=2)},
        "itae": {"learner": Autoencoder(updates=2), "max_iter": 2},
        "probabilistic-arf": {"trees": 3, "max_iter": 2},
        "missforest": {"learner": Forest(3)},
        "missboopf": {"learner": ByKind(Boosting(3), Forest(2, "kernel"))},
    }
    return make_imputer(method, **smaller.get(method, {}))

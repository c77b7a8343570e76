"""The default table method beside miceforest and scikit-learn's IterativeImputer with forests.

Needs the `benchmarks` dependency group. Each peer makes two passes, as the default method does.
"""

import math
import warnings
from functools import partial
from typing import Any, Self

import miceforest
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from tables_common import Cache, parser, print_table, read_table, timed, warm_up

from charf.tables import DEFAULT_METHOD, hide, make_imputer, nrmse, pfc

ITERATIONS = 2
TREES = 32
CODE_OFFSET = 10**6  # marks a column of category codes for `ForestByKind`


class ForestByKind(BaseEstimator):
    """IterativeImputer has one estimator for all columns, and regressing category codes would handicap it."""

    def fit(self, inputs: np.ndarray, target: np.ndarray) -> Self:
        forest = RandomForestClassifier if target.min() >= CODE_OFFSET else RandomForestRegressor
        self.forest_ = forest(TREES, max_features="sqrt", random_state=0).fit(inputs, target)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.forest_.predict(inputs)


def iterative_imputer(frame: pd.DataFrame) -> pd.DataFrame:
    labelled = frame.select_dtypes("category")
    codes = frame.assign(
        **{name: cells.cat.codes.where(cells.notna()).astype(float) + CODE_OFFSET for name, cells in labelled.items()}
    )
    imputer = IterativeImputer(ForestByKind(), max_iter=ITERATIONS, tol=0, initial_strategy="most_frequent")
    filled = imputer.set_output(transform="pandas").fit_transform(codes)
    for name, cells in labelled.items():
        filled[name] = cells.cat.categories[filled[name].astype(int) - CODE_OFFSET]
    return filled


def mice_forest(frame: pd.DataFrame) -> pd.DataFrame:
    """Without mean matching, which trades accuracy for variance. Constant columns make it fail."""
    varying = frame.loc[:, frame.nunique() > 1]
    varying = varying.apply(lambda cells: cells.cat.remove_unused_categories() if cells.dtype == "category" else cells)
    kernel = miceforest.ImputationKernel(varying, mean_match_candidates=0, random_state=0)
    kernel.mice(ITERATIONS, num_threads=1)
    return frame.ffill().bfill().assign(**kernel.complete_data())


IMPUTERS = {
    DEFAULT_METHOD: lambda frame: make_imputer().fit_transform(frame),
    "miceforest": mice_forest,
    "IterativeImputer": iterative_imputer,
}


def measure(truth: pd.DataFrame, imputer: str, rate: float, seed: int) -> list[Any]:
    hidden = pd.DataFrame(hide(truth, rate, random_state=seed), columns=truth.columns)
    with warnings.catch_warnings(action="ignore"):
        filled, seconds = timed(partial(IMPUTERS[imputer], truth.mask(hidden)))
    labels, numbers = truth.select_dtypes("category").columns, truth.select_dtypes("number").columns
    errors = [
        nrmse(truth[[name]], filled[[name]], hidden[[name]]) for name in numbers if truth[name][hidden[name]].std()
    ]
    return [pfc(truth[labels], filled[labels], hidden[labels]), np.mean(errors) if errors else np.nan, seconds]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rate", type=float, default=0.2)
    options.add_argument("--cells", type=int, default=10_000, help="add masks until this many cells are hidden")
    arguments = options.parse_args()
    cache, results = Cache(arguments.cache), {}
    warm_up()
    for path in sorted(arguments.folder.glob("*.csv")):
        truth = read_table(path)
        for imputer in IMPUTERS:
            runs = [
                cache.get(
                    (path.stem, imputer, arguments.rate, seed), partial(measure, truth, imputer, arguments.rate, seed)
                )
                for seed in range(math.ceil(arguments.cells / (arguments.rate * truth.size)))
            ]
            results[path.stem, imputer] = np.mean(runs, axis=0)
    for title, digits, figures in zip(
        ("PFC", "NRMSE", "CPU seconds"), (3, 3, 2), pd.DataFrame(results).T.items(), strict=True
    ):
        table = figures[1].unstack()[list(IMPUTERS)].dropna()
        table.loc["mean"] = table.mean()
        print_table([title, *IMPUTERS], ([name, *(f"{x:.{digits}f}" for x in row)] for name, row in table.iterrows()))


if __name__ == "__main__":
    main()

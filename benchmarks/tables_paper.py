"""The comparisons of Ramosaj and Pauly (2017): their seven synthetic designs, and German Credit."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, stats
from tables_common import Cache, parser, print_table, read_table, warm_up

from charf.tables import brunner_munzel, hide, make_imputer, nrmse, pfc

ROWS, COLUMNS = 250, 15
CREDIT_NUMBERS = ["duration", "credit_amount", "age"]

IMPUTERS = {
    "RF": partial(make_imputer, "missforest"),
    "S.GBM": partial(make_imputer, "missforest", learner="boosting"),
    "C5.0": partial(make_imputer, "missforest", learner="c5"),
    "Strat. RF": partial(make_imputer, "missforest", learner="stratified-forest"),
    "Norm RF": partial(make_imputer, "missforest", learner="normal-forest"),
    "Kernel RF": partial(make_imputer, "missforest", learner="kernel-forest"),
    "MissBooPF": partial(make_imputer, "missboopf"),
    "MICE": partial(make_imputer, "mice", learner="ridge", feed="draw", max_iter=5),  # linear draws, as R's mice makes
    "default": make_imputer,
}


def ordinal(concentration: tuple[int, ...], rng: np.random.Generator) -> pd.DataFrame:
    """Thresholded normals. A latent correlation of 0.46 leaves about 0.4 between the levels."""
    latent = rng.multivariate_normal(np.zeros(COLUMNS), 0.46 + 0.54 * np.eye(COLUMNS), ROWS)
    cuts = stats.norm.ppf(rng.dirichlet(concentration, COLUMNS).cumsum(axis=1)[:, :-1])
    return pd.DataFrame((latent[:, :, None] > cuts).sum(axis=2)).astype("category")


def continuous(errors: stats.rv_continuous, variances: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    covariance = (0.7 + 0.3 * np.eye(COLUMNS)) * np.sqrt(np.outer(variances, variances))
    return pd.DataFrame(np.arange(2, COLUMNS + 2) + errors.rvs((ROWS, COLUMNS), rng) @ linalg.sqrtm(covariance))


RISING = np.arange(1, COLUMNS + 1)
CATEGORICAL = {"D1": partial(ordinal, (100, 100, 100, 100)), "D2": partial(ordinal, (100, 200, 500, 500))}
CONTINUOUS = {
    "D3": partial(continuous, stats.norm(), np.full(COLUMNS, 9)),
    "D4": partial(continuous, stats.chi2(3), RISING),
    "D5": partial(continuous, stats.chi2(30), RISING),
    "D6": partial(continuous, stats.lognorm(1), RISING),
    "D7": partial(continuous, stats.lognorm(2), RISING),
}


def measure(design: partial, imputer: str, mechanism: str, rate: float, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, mechanism == "mar"])
    truth = design(rng)
    hidden = pd.DataFrame(hide(truth, rate, mechanism, rng), columns=truth.columns)
    filled = IMPUTERS[imputer](random_state=seed).fill(truth.mask(hidden))
    kinds = {"PFC": (pfc, truth.select_dtypes("category")), "NRMSE": (nrmse, truth.select_dtypes("number"))}
    return {
        name: score(part, filled[part.columns], hidden[part.columns])
        for name, (score, part) in kinds.items()
        if part.size
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=3)
    options.add_argument("--rates", type=float, nargs="+", default=[0.2])
    arguments = options.parse_args()
    cache = Cache(arguments.cache)
    warm_up()
    credit = read_table(arguments.folder / "german_credit.csv").iloc[:, :-1]
    credit = credit.astype({name: float if name in CREDIT_NUMBERS else "category" for name in credit})

    def compare(designs: dict, score: str, imputers: list[str]) -> None:
        """The first imputer is the paper's winner, and the second is missForest."""
        rows = []
        for name, mechanism, rate in product(designs, ("mcar", "mar"), arguments.rates):
            errors = [
                [
                    cache.get((name, *case), partial(measure, designs[name], *case))[score]
                    for case in ((imputer, mechanism, rate, seed) for seed in range(arguments.runs))
                ]
                for imputer in imputers
            ]
            means = np.mean(errors, axis=1)
            wins = f"{np.less(*errors[:2]).sum()} of {arguments.runs}"
            gain = f"{1 - means[0] / means[1]:+.1%}", wins, f"{brunner_munzel(*errors[:2]):.2f}"
            rows.append([f"{name}, {mechanism.upper()} {rate:.0%}", *(f"{mean:.3f}" for mean in means), *gain])
        print_table([score, *imputers, "Gain", "Wins", "p"], rows)

    for score in ("PFC", "NRMSE"):
        compare({"Credit": lambda rng: credit}, score, ["MissBooPF", "RF", "default"])
    compare(CATEGORICAL, "PFC", ["S.GBM", "RF", "Strat. RF", "C5.0", "MICE", "default"])
    compare(CONTINUOUS, "NRMSE", ["Kernel RF", "RF", "Norm RF", "S.GBM", "MICE", "default"])


if __name__ == "__main__":
    main()

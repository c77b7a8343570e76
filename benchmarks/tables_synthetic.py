"""The slides' synthetic experiment for probabilistic ARF, and how the methods' costs grow with a table."""

import tracemalloc
from functools import partial

import numpy as np
from scipy.special import softmax
from tables_common import Cache, parser, print_table, timed, warm_up

from charf.tables import hide, make_imputer

ROWS, KNOWN, UNKNOWN, LEVELS, INCOMPLETE = 100, 4, 4, 4, 0.2
ITERATIONS = (1, 2, 3, 5, 10)
BASE_ROWS, BASE_COLUMNS = 300, 20


def experiment(sharpness: float, seed: int) -> list[list[float]]:
    """Accuracy, exact match and Brier score at each of ITERATIONS, and then those of the true p(y | x).

    The joint distribution is the softmax of normal scores with standard deviation `sharpness`.
    """
    rng = np.random.default_rng(seed)
    shape = (LEVELS,) * (KNOWN + UNKNOWN)
    joint = softmax(rng.normal(0, sharpness, shape))
    truth = np.column_stack(np.unravel_index(rng.choice(joint.size, ROWS, p=joint.ravel()), shape))
    rows = rng.choice(ROWS, round(INCOMPLETE * ROWS), replace=False)
    table = truth.astype(float)
    table[rows, KNOWN:] = np.nan
    posterior = joint[tuple(truth[rows, :KNOWN].T)]
    posterior = posterior / posterior.sum(axis=tuple(range(1, UNKNOWN + 1)), keepdims=True)
    ideal = np.stack([np.einsum(posterior, range(UNKNOWN + 1), [0, axis + 1]) for axis in range(UNKNOWN)], axis=1)

    def scores(probabilities: np.ndarray) -> list[float]:
        right = probabilities.argmax(axis=2) == truth[rows, KNOWN:]
        return [right.mean(), right.all(axis=1).mean(), np.square(probabilities - ideal).sum(axis=2).mean()]

    def estimate(iterations: int) -> np.ndarray:
        imputer = make_imputer("probabilistic-arf", categorical="all", max_iter=iterations, tol=0, random_state=seed)
        found = list(imputer.fit(table).probabilities(table).values())[KNOWN:]
        return np.stack([frame.reindex(columns=range(LEVELS), fill_value=0).to_numpy()[rows] for frame in found], 1)

    return [scores(estimate(iterations)) for iterations in ITERATIONS] + [scores(ideal)]


def cost(method: str, rows: int, columns: int) -> list[float]:
    """CPU seconds and peak megabytes of two iterations, on three-level columns that share a few factors."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns))
    table = np.where(hide(latent, 0.1), np.nan, np.digitize(latent, [-1, 1]))
    fill = partial(make_imputer(method, categorical="all", max_iter=2, tol=0).fill, table)
    seconds = timed(fill)[1]
    tracemalloc.start()
    fill()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [seconds, peak / 1e6]


def main() -> None:
    options = parser(__doc__, folder=False)
    options.add_argument("--runs", type=int, default=20)
    arguments = options.parse_args()
    cache = Cache(arguments.cache)
    warm_up()
    for sharpness in (1, 4):
        runs = [cache.get((sharpness, seed), partial(experiment, sharpness, seed)) for seed in range(arguments.runs)]
        means = zip(("Accuracy", "Exact match", "Brier score"), np.mean(runs, axis=0).T, strict=True)
        header = [f"σ = {sharpness}, iteration", *map(str, ITERATIONS), "True posterior"]  # noqa: RUF001
        print_table(header, ([name, *(f"{value:.3f}" for value in values)] for name, values in means))
    sizes = (BASE_ROWS, BASE_COLUMNS), (BASE_ROWS, 10 * BASE_COLUMNS), (10 * BASE_ROWS, BASE_COLUMNS)
    rows = []
    for method in ("itarf", "mice", "forest-ridge"):
        costs = [cache.get((method, *size), partial(cost, method, *size)) for size in sizes]
        rows.append([f"`{method}`", *(f"{s:.2f} s ({s / costs[0][0]:.0f}×), {peak:.0f} MB" for s, peak in costs)])
    print_table(["Rows × columns", *(f"{height:,} × {width}" for height, width in sizes)], rows)


if __name__ == "__main__":
    main()

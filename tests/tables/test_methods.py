import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from table_samples import hidden_trial

from charf.tables import METHODS, ProceduralImputer, brunner_munzel, hide, make_imputer, nrmse, pfc
from charf.tables.columns import Columns
from charf.tables.learners import LEARNERS, Ridge
from charf.tables.learners.base import Constant, Learner
from charf.tables.steps import Filling, choose_feeds, screen

LABELS, NUMBERS = ["variety", "site", "lodged"], ["height", "mass", "protein"]


def assert_learns(imputer):
    """The mode is wrong for about half of the labels, and the mean has an NRMSE of 1."""
    truth, table, hidden = hidden_trial(200)
    filled = imputer.fill(table)
    assert pfc(truth[LABELS], filled[LABELS], hidden[LABELS]) < 0.25
    assert nrmse(truth[NUMBERS], filled[NUMBERS], hidden[NUMBERS]) < 0.6


@pytest.mark.parametrize("method", METHODS)
def test_every_method_recovers_mixed_columns(method):
    assert_learns(make_imputer(method))


@pytest.mark.parametrize("loop", ["parf", "itarf"])
@pytest.mark.parametrize(
    "learner",
    [
        *("decision-tree", "extra-trees", "classifier-chain", "ml-knn", "random-labelsets", "dependency-network"),
        *(ExtraTreesClassifier(5, min_samples_leaf=5), KNeighborsRegressor(), LogisticRegression(tol=0.01)),
    ],
    ids=str,
)
def test_any_multi_output_learner_serves_both_loops(loop, learner):
    assert_learns(make_imputer(loop, learner=learner, **({"max_iter": 3} if loop == "itarf" else {})))


@pytest.mark.parametrize("learner", LEARNERS)
def test_any_learner_serves_the_missforest_loop(learner):
    assert_learns(make_imputer("missforest", learner=learner, max_iter=1))


def test_the_default_follows_a_line_as_a_regression_does_and_a_curve_as_a_forest_does():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (400, 5))
    for column, limit in (inputs.sum(axis=1), 0.02), (np.abs(inputs[:, 0]), 0.5):
        truth = np.column_stack([column, inputs])
        hidden = np.zeros(truth.shape, bool)
        hidden[:60, 0] = True
        assert nrmse(truth, make_imputer().fill(np.where(hidden, np.nan, truth)), hidden) < limit


def test_gaps_that_follow_another_column_are_not_given_away_by_probabilities():
    rng = np.random.default_rng(0)
    values, columns = rng.integers(3, size=(300, 4)).astype(float), Columns([3] * 4)
    values[(values[:, 0] == 2) & (rng.random(300) < 0.6), 1] = np.nan
    values[rng.random(300) < 0.2, 2] = np.nan
    feeds = choose_feeds(Filling(values, columns, columns.means(values), 0))
    assert feeds[1:3] == ["best", "probabilities"]


def test_a_wide_table_is_screened_for_each_columns_partner():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(60, 600))
    values, columns = np.hstack([half, -half]), Columns(np.zeros(1200))
    chosen = screen(Filling(values, columns, columns.means(values), 0), 1)
    assert np.concatenate(chosen).tolist() == [*range(600, 1200), *range(600)]


class Spy(Learner):
    """Predicts each of `answers` in turn, and records what it was trained on."""

    def __init__(self, answers=(0,)):
        self.answers, self.seen = answers, []

    def train(self, examples, rng):
        self.seen.append(examples)
        return Constant(np.full(examples.columns.width, self.answers[(len(self.seen) - 1) % len(self.answers)]))


def test_the_procedural_loop_trains_on_corrupted_complete_rows():
    table = np.random.default_rng(0).normal(size=(300, 4))
    table[:100, 0], table[:100, 1] = np.nan, 50
    spy = Spy()
    ProceduralImputer(learner=spy).fit(table)
    (examples,) = spy.seen
    assert len(np.unique(examples.targets, axis=0)) == 200 and examples.targets[:, 1].max() < 0
    assert np.mean(np.abs(examples.inputs - examples.targets) > 1e-5) == pytest.approx(0.25, abs=0.03)


def test_missforest_returns_the_iteration_before_the_change_grew():
    table = np.array([[-1, 1], [1, 2], [-1, 3], [1, 4], [np.nan, 5]])
    imputer = make_imputer("missforest", learner=Spy([0.5, 0.7, -0.9, 0.1]))
    assert imputer.fill(table)[4, 0] == pytest.approx(0.7)
    assert imputer.convergence_["continuous"].tolist() == pytest.approx([0.25, 0.04, 2.56])


def test_iterations_are_recorded_until_the_change_is_within_the_tolerance():
    imputer = make_imputer("itarf").fit(hidden_trial(200)[1])
    largest = imputer.convergence_.max(axis=1)
    assert 1 < imputer.n_iter_ == len(largest) < imputer.max_iter
    assert largest.iloc[-1] <= imputer.tol < largest.iloc[:-1].min()


def test_each_probabilistic_tree_trains_on_its_own_draw():
    spy = Spy()
    make_imputer("probabilistic-arf", learner=spy, trees=4, max_iter=2, tol=0).fit(hidden_trial(50)[1])
    assert len({examples.targets.tobytes() for examples in spy.seen}) == 8


def test_multiple_imputations_follow_the_probabilities():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"group": ["a", "b"] * 150, "size": rng.normal(size=300)})
    table["colour"] = np.where((table["group"] == "a") & (rng.random(300) < 0.7), "red", "green")
    table.loc[:39, ["colour", "size"]] = np.nan
    imputer = make_imputer("probabilistic-arf").fit(table)
    red = imputer.probabilities(table)["colour"]["red"]
    assert red[:40:2].mean() == pytest.approx(0.7, abs=0.25) and red[1:40:2].mean() < 0.15
    assert red[40:].tolist() == (table["colour"][40:] == "red").tolist()
    draws = imputer.sample(table, 30)
    assert np.mean([draw["colour"][:40:2] == "red" for draw in draws]) == pytest.approx(red[:40:2].mean(), abs=0.06)
    assert len({draw.loc[0, "size"] for draw in draws}) > 25
    pd.testing.assert_frame_equal(draws[0][40:], table[40:])


def test_drawn_values_keep_the_variance_that_best_values_lose():
    table = np.random.default_rng(0).normal(size=(600, 2))
    table[:300, 0] = np.nan
    spreads = [make_imputer("mice", learner=Ridge(), feed=feed).fill(table)[:300, 0].std() for feed in ("best", "draw")]
    assert spreads == pytest.approx([0, 1], abs=0.15)


def test_scores():
    truth, hidden = [[1, 10], [3, 14], [7, 99]], [[True, True], [True, True], [False, False]]
    assert nrmse(truth, [[2, 10], [3, 12], [0, 0]], hidden) == pytest.approx(np.sqrt(5 / 10))
    assert pfc([["a", "b", "c"]], [["a", "x", "x"]], [[True, True, False]]) == 0.5


def test_brunner_munzel_is_one_sided_and_copes_with_samples_that_do_not_overlap():
    low, high = [1, 2, 3, 5, 7], [4, 6, 8, 9, 10]
    assert brunner_munzel(low, high) == pytest.approx(stats.brunnermunzel(low, high).pvalue / 2)
    assert brunner_munzel(high, low) > 0.95
    assert brunner_munzel([1, 2, 3], [4, 5, 6]) == pytest.approx(1 / 20)
    assert brunner_munzel([1, 1], [1, 1]) == 1


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_only_known_cells_of_a_mixed_table_are_hidden(mechanism):
    table = hidden_trial(500)[1]
    hidden = hide(table, 0.2, mechanism)
    assert not (hidden & table.isna()).any(axis=None)
    assert hidden.sum() / table.count().sum() == pytest.approx(0.2, abs=0.02)

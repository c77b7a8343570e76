import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator
from table_samples import hidden_trial, quick, trial

from charf.cores import use_cores
from charf.errors import CharfError
from charf.tables import METHODS, make_imputer


@pytest.mark.parametrize("method", METHODS)
def test_passes_the_checks_of_scikit_learn(method):
    check_estimator(quick(method), on_skip=None)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_is_filled_alike_in_fitting_in_transforming_and_alone(method):
    _, table, _ = hidden_trial(60)
    imputer = quick(method)
    filled = imputer.fit_transform(table)
    restored = pickle.loads(pickle.dumps(imputer))
    pd.testing.assert_frame_equal(restored.transform(table), filled)
    pd.testing.assert_frame_equal(restored.transform(table[7:9]), filled[7:9])
    with use_cores(2):
        pd.testing.assert_frame_equal(quick(method).fill(table), filled)


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_column_a_constant_one_and_no_complete_row(method):
    table = trial(30).assign(empty=np.nan, constant="same", flat=2.5)
    table = table.mask(np.arange(30)[:, None] % table.shape[1] == np.arange(table.shape[1]))
    table.loc[table.drop(columns="empty").notna().all(axis=1), "height"] = np.nan
    filled = quick(method).fit_transform(table)
    assert filled["empty"].isna().all()
    assert filled.drop(columns="empty").notna().all(axis=None)
    assert set(filled["constant"]) == {"same"} and set(filled["flat"]) == {2.5}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", [[[1.0, 2.0], [np.nan, np.nan]], [[1.0], [np.nan], [1.0]]])
def test_the_smallest_tables(method, table):
    assert quick(method).fit_transform(table).tolist() == [table[0]] * len(table)


def test_a_frame_keeps_its_types_categories_index_and_observed_cells():
    table = pd.DataFrame(
        {
            "grade": pd.Categorical(["low", "high", None, "low"], ["low", "mid", "high"], ordered=True),
            "count": pd.array([1, None, 2**60 + 1, 4], "Int64"),
            "flag": pd.array([True, False, None, True], "boolean"),
            "text": pd.array(["a", None, "b", "a"], "string"),
            "anything": np.array([1, "x", None, 1], object),
            "small": np.array([0.1, np.nan, 0.3, 0.7], np.float32),
            "day": pd.to_datetime(["2024-01-01"] * 4),
        },
        index=["w", "w", "y", "z"],
    )
    before = table.copy()
    filled = make_imputer().fit_transform(table)
    pd.testing.assert_frame_equal(table, before)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(table.isna().to_numpy()), table.mask(table.isna().to_numpy()))
    assert filled.dtypes.equals(table.dtypes)


def test_arrays_come_back_as_arrays():
    codes = np.array([[0, 5], [10, 7], [10, 7], [0, 5], [np.nan, 7]] * 4, np.float32)
    filled = make_imputer(categorical=[0]).fit_transform(codes)
    assert filled.dtype == np.float32 and filled[4, 0] == 10
    assert make_imputer().fit_transform([["a", 1.0], [np.nan, 1.0]]).tolist() == [["a", 1.0], ["a", 1.0]]


@pytest.mark.parametrize("method", ["forest-ridge", "parf", "itarf"])
def test_new_rows_are_filled_from_a_table_that_had_no_gaps(method):
    truth, table, hidden = hidden_trial(100, seed=1)
    filled = make_imputer(method).fit(trial(200)).transform(table)
    assert (filled["variety"] == truth["variety"])[hidden["variety"]].mean() > 0.7


def test_a_new_row_keeps_an_unseen_label_and_gets_a_label_where_it_has_none():
    row = pd.DataFrame([dict(trial(1).iloc[0], variety="unseen", site=np.nan)])
    filled = make_imputer().fit(trial(50)).transform(row)
    assert filled.loc[0, "variety"] == "unseen" and filled.loc[0, "site"] in set(trial(50)["site"])


def test_works_in_a_pipeline():
    truth, table, _ = hidden_trial(200)
    labels = table[["variety", "site"]]
    model = make_pipeline(make_imputer(), OneHotEncoder(), LogisticRegression()).fit(
        labels[:150], truth["lodged"][:150]
    )
    assert model.score(labels[150:], truth["lodged"][150:]) > 0.8


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({"learner": "oak"}, [[1.0, 2.0]], "unknown learner 'oak'"),
        ({"categorical": ["colour"]}, [[1.0, 2.0]], "'colour', which is no column"),
        ({"feed": "worst"}, [[1.0, 2.0]], "feed must be"),
        ({}, [[1.0, np.inf]], "column 1 holds infinity"),
        ({}, [[np.nan, np.nan]], "no column holds values"),
    ],
)
def test_faults_are_named(parameters, table, message):
    with pytest.raises(CharfError, match=message):
        make_imputer(**parameters).fit(table)

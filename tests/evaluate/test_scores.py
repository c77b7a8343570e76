from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from charf.evaluate import metrics
from charf.evaluate.intervals import Design, matching_weights
from charf.evaluate.metrics import OUTCOME, score
from charf.io.fills import Fills


def independent(count):
    return Design(np.arange(count), np.zeros(count, int), np.ones(count), np.ones(count))


def test_metrics_of_a_worked_example_with_three_alleles_and_a_haploid(make_store):
    store = make_store([["0/0", "2/1", "1", "0/1", "./."], ["0/0", "0/0", "0", "0/0", "0/0"]], alt="C,G")
    probability = [[0.9, 0.1, 0, 0, 0, 0], [0, 0, 0.2, 0, 0.8, 0], [0.6, 0.4, 0], [1, 0, 0, 0, 0, 0]]
    fills = Fills([0] * 4, [0, 1, 2, 4], [2, 2, 1, 2], [0, 6, 12, 15, 21], np.concatenate(probability))
    outcomes = score(fills, store.read(0, 1), np.array([[True, True, True, False, False]]), store.allele_count)
    assert outcomes["site_frequency"] == pytest.approx(4 / 7)
    assert outcomes["site_missing_rate"] == pytest.approx(1 / 5)

    row = metrics.overall(outcomes, independent(3))
    assert row["accuracy"] == pytest.approx(2 / 3)
    assert row["non_reference_accuracy"] == pytest.approx(1 / 2)
    assert row["brier"] == pytest.approx((0.02 + 0.08 + 0.72) / 3)
    assert row["promised_accuracy"] == pytest.approx((0.9 + 0.8 + 0.6) / 3)
    assert row["calibration_error"] == pytest.approx((0.1 + 0.2 + 0.6) / 3)
    assert row["dosage_r2"] == pytest.approx(np.corrcoef([0, 1, 1], [0.05, 1, 0.4])[0, 1] ** 2)


def test_guessing_the_common_allele_earns_no_r2_whichever_allele_is_ref():
    rng = np.random.default_rng(0)
    outcomes = np.zeros(20_000, OUTCOME)
    outcomes["site_frequency"] = outcomes["dosage_share"] = rng.choice([0.03, 0.97], len(outcomes))
    outcomes["true_share"] = rng.binomial(2, outcomes["site_frequency"]) / 2
    (row,) = metrics.by_frequency(outcomes, np.ones(len(outcomes)))
    assert (row["from"], row["to"]) == (0.02, 0.05)
    assert row["dosage_r2"] < 0.001


@pytest.mark.parametrize("errors", [0, 3, 400])
def test_the_interval_of_independent_calls_is_wilsons(errors):
    expected = stats.binomtest(errors, 2000).proportion_ci(method="wilson")
    assert independent(2000).interval(np.arange(2000) < errors) == pytest.approx(expected, rel=0.005, abs=1e-9)


def test_intervals_and_the_paired_test_keep_their_level_when_errors_cluster():
    rng = np.random.default_rng(1)
    sample, span = np.divmod(np.arange(40 * 20 * 5) // 5, 20)
    design = Design(sample, span, np.ones(len(sample)), np.ones(len(sample)))
    covered = alarms = 0
    for _ in range(300):
        one, other = (
            rng.random(len(sample)) < 0.1 * rng.uniform(0.2, 1.8, 40)[sample] * rng.uniform(0.2, 1.8, 20)[span]
            for _ in range(2)
        )
        low, high = design.interval(one)
        covered += low <= 0.1 <= high
        alarms += design.paired_test(one, other)[3] < 0.05
    assert 0.92 <= covered / 300 < 0.995
    assert alarms / 300 <= 0.08


@pytest.mark.parametrize("filled", [500, 5000, 50_000])
def test_the_interval_holds_the_error_of_the_filled_calls_however_few_they_are(filled):
    rng, design = np.random.default_rng(0), replace(independent(5000), filled=filled)
    intervals = np.array([design.interval(rng.random(5000) < 0.05) for _ in range(400)])
    true = rng.binomial(filled, 0.05, len(intervals)) / filled
    assert 0.92 <= np.mean((intervals[:, 0] <= true) & (true <= intervals[:, 1])) <= 0.98


def test_no_number_of_calls_narrows_a_matched_interval_below_what_two_fits_differ_by():
    wrong = np.arange(10**6) % 10 == 0
    low, high = replace(independent(10**6), matched=np.full(10**6, 0.1), filled=10**7).interval(wrong)
    assert (low, high) == pytest.approx((0.094, 0.106), abs=0.001)


def test_pairing_finds_a_gain_that_the_intervals_hide():
    one, other = np.arange(5000) < 1000, np.arange(5000) < 1030
    design = independent(5000)
    gain, low, _, p_value = design.paired_test(one, other)
    assert design.interval(one)[1] > design.interval(other)[0]
    assert gain == pytest.approx(30 / 5000)
    assert low > 0 and p_value < 1e-6
    assert design.paired_test(one, one)[3] == 1


def test_weights_correct_for_hidden_calls_that_are_harder_than_the_real_gaps():
    rng = np.random.default_rng(2)
    real, hidden = 0.6 * rng.beta(0.2, 2, 100_000), 0.6 * rng.beta(0.28, 2, 100_000)
    wrong = rng.random(len(hidden)) < 1.5 * hidden  # the method promises too little error
    assert wrong.mean() > 1.3 * 1.5 * real.mean()
    assert np.average(wrong, weights=matching_weights(np.ones(len(hidden)), hidden, real.mean())) == pytest.approx(
        1.5 * real.mean(), rel=0.03
    )

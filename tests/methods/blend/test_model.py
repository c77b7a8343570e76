"""The blend on simulated cohorts, where the attainable accuracy is known."""

import pickle

import numpy as np
import pytest
from simulated import biparental, coalescent, cohort_of, error_rate, hide, pedigree, predict_missing, probabilities

from charf.cores import use_cores
from charf.genotypes import MISSING
from charf.methods import MethodSettings, fit
from charf.methods.blend import stacker
from charf.methods.common import ridge
from charf.methods.common.calibration import Labels

both_efforts = pytest.mark.parametrize("method", ["blend", "blend-fast"])


def error_of(truth, given, method="blend-fast", **cohort):
    return error_rate(truth, given, probabilities(given, method, **cohort))


@pytest.fixture(scope="module")
def outbred():
    truth, position = coalescent(150)
    return truth, hide(truth, 0.1), position


def test_doubled_haploids_are_wrong_only_at_crossovers():
    """A crossover beside a gap, 2% of them or a little more, is a coin toss; nothing else need be wrong."""
    truth = biparental(200, 400, recombination=0.01)
    assert error_of(truth, hide(truth, 0.1), "blend") < 0.015


def test_an_f2_is_wrong_only_at_crossovers():
    truth = biparental(200, 400, recombination=0.01, inbred=False)
    assert error_of(truth, hide(truth, 0.1), "blend") < 0.028


@both_efforts
def test_a_pedigree_is_filled_from_relatives(method):
    """The founders' markers are independent, so all that can be learnt is who shares a haplotype."""
    truth = pedigree(20, 80, 400)
    given = hide(truth, 0.1)
    assert error_of(truth, given, "mode") > 0.4
    assert error_of(truth, given, method) < 0.025


@both_efforts
def test_outbreds_beat_neighbours_and_are_calibrated(outbred, method):
    truth, given, position = outbred
    predicted = probabilities(given, method, position=position)
    error = error_rate(truth, given, predicted)
    assert error < 0.6 * error_of(truth, given, "ld-knn", position=position)
    assert 1 - predicted.max(axis=1).mean() == pytest.approx(error, rel=0.3)
    np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)


def test_a_chromosome_unlike_those_trained_on_is_calibrated():
    clean = biparental(600, 600, inbred=False)
    model = fit(cohort_of(hide(clean, 0.2)), MethodSettings("blend-fast"))
    rng = np.random.default_rng(3)
    noisy = np.where(rng.random(clean.shape) < 0.15, rng.integers(3, size=clean.shape), clean)
    given = hide(noisy, 0.2)
    predicted = predict_missing(cohort_of(given), model)
    assert 1 - predicted.max(axis=1).mean() == pytest.approx(error_rate(noisy, given, predicted), rel=0.2)


def test_a_sparse_chip_is_filled_from_a_dense_one():
    truth = pedigree(20, 100, 500)
    sparse = (np.arange(truth.shape[1]) >= 120) & (np.arange(truth.shape[1]) % 4 > 0)
    given = hide(truth, np.outer(np.arange(len(truth)) % 8 > 0, sparse))
    predicted = probabilities(given, "blend")
    error = error_rate(truth, given, predicted)
    assert error < 0.08
    assert 1 - predicted.max(axis=1).mean() == pytest.approx(error, rel=0.4)


@pytest.mark.parametrize("said_to_be_mapped", [False, True])
def test_markers_in_no_order_are_filled_along_a_drawn_map(said_to_be_mapped):
    truth = np.random.default_rng(0).permutation(biparental(150, 600, recombination=0.04, inbred=False))
    given = hide(truth, 0.1)
    cohort = cohort_of(given, position=np.arange(600) * said_to_be_mapped)
    model = fit(cohort, MethodSettings("blend-fast"))
    assert error_rate(truth, given, predict_missing(cohort, model)) < 0.15
    assert [ensemble.models.orders for ensemble in model.ensembles.values()] == [1]


@pytest.mark.parametrize(("size", "shuffled", "most"), [(1, False, 1.3), (8, False, 1.3), (8, True, 3.5)])
def test_linked_scaffolds_are_nearly_as_good_as_their_chromosome(size, shuffled, most):
    truth = pedigree(12, 100, 400)
    given, scaffold = hide(truth, 0.1), np.arange(400) // size
    order = np.argsort(np.random.default_rng(0).permutation(400)[scaffold * shuffled], kind="stable")
    assert error_of(truth[order], given[order], contig=scaffold) < most * error_of(truth, given)


def test_short_scaffolds_are_pooled(outbred):
    truth, given, _ = outbred
    contig = np.arange(len(truth)) // 3
    assert error_of(truth, given, contig=contig) < 0.3 * error_of(truth, given, "mode")


def test_tetraploids():
    truth, position = coalescent(100, length=400_000, ploidy=4)
    given = hide(truth, 0.1)
    assert error_of(truth, given, ploidy=4, position=position) < 0.3 * error_of(truth, given, "mode", ploidy=4)


@pytest.mark.parametrize("shape", [(1, 1), (30, 1), (2, 2), (1, 200), (4, 200), (300, 20)])
def test_without_a_signal_it_is_as_good_as_the_mode(shape):
    rng = np.random.default_rng(2)
    truth = rng.binomial(2, rng.uniform(0.05, 0.5, (shape[0], 1)), shape).astype(np.int8)
    given = hide(truth, 0.2)
    given[0, 0] = MISSING
    assert error_of(truth, given, "blend") <= error_of(truth, given, "mode") + 0.005


def test_samples_and_markers_without_a_call_do_no_harm(outbred):
    truth, given, position = outbred
    worse = given.copy()
    worse[100:140] = worse[:, :3] = MISSING
    predicted = probabilities(worse, "blend-fast", position=position)
    scattered = ((given == MISSING) & (worse >= 0).any(axis=0) & (worse >= 0).any(axis=1)[:, None])[worse == MISSING]
    assert np.isfinite(predicted).all()
    wrong = predicted.argmax(axis=1) != truth[worse == MISSING]
    assert wrong[scattered].mean() < 1.5 * error_of(truth, given, position=position)


def test_the_seed_alone_fixes_the_result(outbred):
    _, given, position = outbred
    cohort, results = cohort_of(given, position=position), []
    for cores, seed in [(1, 0), (3, 0), (1, 1)]:
        with use_cores(cores):
            model = pickle.loads(pickle.dumps(fit(cohort, MethodSettings("blend-fast", seed))))
            results.append(predict_missing(cohort, model))
    np.testing.assert_array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])


@pytest.mark.parametrize("shape", [(6, 40), (40, 25)])
def test_ridge_equals_a_fit_without_the_call_s_own_sample(shape):
    window = np.random.default_rng(0).integers(3, size=shape).astype(np.float32)
    penalty = 0.3 * window.var(axis=1).sum() + 0.5
    expected = np.empty(shape)
    for marker, sample in np.ndindex(shape):
        inputs = np.delete(window, marker, axis=0).T.astype(float)
        train, labels = np.delete(inputs, sample, axis=0), np.delete(window[marker], sample)
        centre = train.mean(axis=0)
        gram = (train - centre).T @ (train - centre) + penalty * np.eye(shape[0] - 1)
        expected[marker, sample] = labels.mean() + (inputs[sample] - centre) @ np.linalg.solve(
            gram, (train - centre).T @ labels
        )
    np.testing.assert_allclose(ridge.leave_both_out(window, slice(None), 0.3), expected, atol=2e-3)


def test_the_stacker_learns_whom_to_trust_where():
    rng = np.random.default_rng(0)
    truth, trusted = rng.integers(3, size=8000), rng.integers(2, size=8000)
    guesses = [np.where(trusted == member, truth, rng.integers(3, size=8000)) for member in range(2)]
    columns = [np.arange(3)[:, None] == guess for guess in guesses] + [np.tile(trusted, (3, 1)), np.ones((3, 8000))]
    features = np.stack(columns, axis=2).astype(np.float32)
    weights, _ = stacker.train(features[:, :6000], Labels.of(truth[:6000], len(features)), np.ones(2), rng)
    assert np.mean(weights.predict(features[:, 6000:]).argmax(axis=1) != truth[6000:]) < 0.01

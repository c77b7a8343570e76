import itertools

import numpy as np
import pytest

from charf.cohort.panel import Haplotypes
from charf.hmm.panel.calibration import FIRST_GUESS, fit, weights_at
from charf.hmm.panel.donors import UNITS, Copier, Donors
from charf.hmm.panel.states import PanelStates, words_of
from charf.kernels.hmm.panel.copying import calibrate
from charf.kernels.hmm.panel.offspring import follow_parents
from charf.kernels.hmm.panel.states import find_neighbours, score_haplotypes
from charf.kernels.hmm.panel.sweep import ALLELES, ANCHOR, DRAWN, TAILS, Chain, Sums, Target, fold_homozygotes, sweep

STATES = 16
SWITCH = np.array([1, 0.2, 0.05, 0.3, 0.1, 1], np.float32)
MISMATCH = np.tile(np.array([0.02, 0.05], np.float32), (6, 1))


def haploid(alleles, emitted):
    """The likelihood, and the states' posterior at each step, by plain matrices. `emitted` is steps x 2 alleles."""
    minor = np.where(alleles, 1 - MISMATCH[0, 1], MISMATCH[0, 0])
    emission = minor * emitted[:, 1:] + (1 - minor) * emitted[:, :1]
    moves = [(1 - switch) * np.eye(STATES) + switch / STATES for switch in SWITCH.astype(float)]
    forward, backward = [np.full(STATES, 1 / STATES) * emission[0]], [np.ones(STATES)]
    for step in range(1, len(emission)):
        forward.append(forward[-1] @ moves[step] * emission[step])
        backward.insert(0, moves[len(emission) - step] @ (backward[0] * emission[-step]))
    return forward[-1].sum(), np.array(forward) * backward / forward[-1].sum()


def chain_of(alleles, steps):
    words = np.packbits(alleles, axis=0, bitorder="little").astype(np.uint32)
    folded, backward = np.ones((5, STATES), np.float32), np.empty((10, STATES), np.float32)
    return Chain(steps, SWITCH, MISMATCH, words, folded, backward)


def test_sweeps_draw_from_the_posterior_over_all_pairs_of_haplotypes():
    alleles = np.random.default_rng(0).random((5, STATES)) < 0.4
    likelihood = np.array([[0, 1, 0], [1, 0.5, 0.01], [0, 1, 0], [0.02, 1, 0.3], [1, 1, 1]], np.float32)
    exact = np.zeros((5, 3))
    sequences = list(itertools.product([0, 1], repeat=5))
    fits = [haploid(alleles, np.eye(2)[list(sequence)])[0] for sequence in sequences]
    for (one, fit_one), (other, fit_other) in itertools.product(zip(sequences, fits, strict=True), repeat=2):
        calls = np.arange(5), np.add(one, other)
        exact[calls] += fit_one * fit_other * likelihood[calls].prod()

    kind, own = np.full(5, ALLELES | TAILS, np.uint8), np.full((5, 2), 0.5, np.float32)
    target = Target(np.arange(5, dtype=np.int32), kind, likelihood, own, np.zeros((5, 3), np.float32))
    sums = Sums(np.empty((0, 2, 0), np.float32), np.zeros((5, 3), np.float32), np.empty((0, 2), np.float32))
    sweep(target, chain_of(alleles, np.arange(5)), sums, DRAWN, 20_000, 1)
    np.testing.assert_allclose(sums.priors * likelihood / 20_000, exact / exact.sum(axis=1, keepdims=True), atol=0.004)


def test_an_anchor_has_the_posterior_of_each_haplotype_and_homozygotes_count_when_folded():
    alleles = np.random.default_rng(1).random((5, STATES)) < 0.5
    own = np.array([[1, 0], [0, 0], [0.5, 0.5], [0.9, 0.2], [0, 1], [1, 1]], np.float32)
    kind, marker = np.array([0, 0, ANCHOR, 0, 0, 0], np.uint8), np.array([0, 1, 0, 3, 4, 2], np.int32)
    target = Target(marker, kind, np.ones((6, 3), np.float32), own, np.zeros((6, 3), np.float32))
    chain, states = chain_of(alleles, np.arange(5)), np.zeros((1, 2, STATES), np.float32)
    fold_homozygotes(target, chain, np.array([5]), np.array([2]))
    sweep(target, chain, Sums(states, np.zeros((6, 3), np.float32), np.empty((0, 2), np.float32)), DRAWN, 1, 0)
    for copy in range(2):
        minor = own[[0, 1, 5, 3, 4], copy]
        np.testing.assert_allclose(states[0, copy], haploid(alleles, np.column_stack([1 - minor, minor]))[1][2], 1e-4)


def test_the_counted_switches_are_the_slope_of_the_likelihood():
    alleles, own = np.random.default_rng(2).random((5, STATES)) < 0.5, np.tile([[1], [0], [1], [1], [0]], 2)
    zeros = np.zeros((5, 3), np.float32)
    target = Target(np.arange(5, dtype=np.int32), np.zeros(5, np.uint8), zeros, own.astype(np.float32), zeros)
    sums = Sums(np.empty((0, 2, 0), np.float32), zeros, np.zeros((5, 2), np.float32))
    sweep(target, chain_of(alleles, np.arange(5)), sums, DRAWN, 1, 0)
    emitted = np.eye(2)[own[:, 0]]
    whole = haploid(alleles, emitted)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "SWITCH", np.where(np.arange(6) == 3, 1, SWITCH))
        switched = haploid(alleles, emitted)[0]
    assert sums.events[3, 0] == pytest.approx(2 * SWITCH[3] * switched / whole, rel=1e-4)


def test_an_offsprings_posterior_is_that_of_plain_matrices_over_pairs_of_states():
    rng = np.random.default_rng(6)
    first, second = (rng.integers(2, size=(5, count), dtype=np.uint8) for count in (2, 3))
    emission, switch = rng.random((5, 2, 2), np.float32), np.column_stack([SWITCH, SWITCH**2])
    moves = [np.kron((1 - few) * np.eye(2) + few / 2, (1 - many) * np.eye(3) + many / 3) for few, many in switch]
    emitted = [emission[place][np.ix_(first[place], second[place])].ravel() for place in range(5)]
    forward, backward = [np.ones(6)], [np.ones(6)]
    for place in range(1, 5):
        forward.append(forward[-1] * emitted[place - 1] @ moves[place])
        backward.insert(0, moves[5 - place] @ (backward[0] * emitted[-place]))
    exact, joint = (np.array(forward) * backward).reshape(5, 2, 3), np.empty((5, 2, 3), np.float32)
    by_alleles, switches = follow_parents(first, second, emission, switch, joint)
    np.testing.assert_allclose(joint / joint.sum((1, 2), keepdims=True), exact / exact.sum((1, 2), keepdims=True), 1e-5)
    summed = np.einsum("pfs,pfa,psb->pab", joint, np.eye(2)[first], np.eye(2)[second])
    np.testing.assert_allclose(by_alleles, summed, atol=1e-7)
    jumps = [np.kron((1 - few) * np.eye(2) + few / 2, np.full((3, 3), many / 3)) for few, many in switch]
    heads, tails = np.multiply(forward, emitted), np.multiply(backward, emitted)
    assert switches == pytest.approx(
        sum(heads[at - 1] @ jumps[at] @ tails[at] for at in range(1, 5)) / tails[0].sum(), 1e-4
    )


@pytest.fixture(scope="module")
def minor_alleles():
    rng = np.random.default_rng(3)
    return (rng.random((150, 700)) < rng.choice([0.002, 0.05, 0.3], (150, 1))).astype(np.uint8)


def test_neighbours_include_the_longest_match_in_each_direction(minor_alleles):
    states = PanelStates(Haplotypes.of(minor_alleles), np.random.default_rng(0))
    states.sort(np.linspace(0, 4, 150))
    own = states.sequences[[5, 9]]
    own[:, 9] ^= 1
    candidates = np.empty((len(states.checkpoints), 8), np.int32)
    find_neighbours(states.sequences, states.order, states.checkpoints, own, candidates)
    for row, found in zip(states.checkpoints, candidates, strict=True):
        for same in states.sequences == own[:, None]:
            for side in (same[:, row:], same[:, row::-1]):
                lengths = side.cumprod(axis=1).sum(axis=1)
                assert lengths[found].max() == lengths.max()


def test_each_stretch_scores_the_haplotype_that_was_copied_there_highest(minor_alleles):
    keys, mosaic = np.packbits(minor_alleles, axis=0, bitorder="little"), np.repeat([7, 400, 400], [48, 48, 54])
    odds = np.pad(np.where(minor_alleles[np.arange(150), mosaic], 3, -3), (0, 2)).astype(np.float32)
    scores = np.empty((2, 3, 700), np.float32)
    score_haplotypes(keys, odds, np.array([0, 6, 12, 19]), np.array([1, 0.1, 0.1, 1], np.float32), scores)
    assert scores[0].argmax(axis=1).tolist() == [7, 400, 400]


def test_states_hold_their_donors_alleles_and_never_the_sample_left_out(minor_alleles):
    states = PanelStates(Haplotypes.of(minor_alleles), np.random.default_rng(0))
    states.sort(np.linspace(0, 40, 150))
    own = minor_alleles[:, 10:12] > 0
    for left_out in (-1, 5):
        donors, words = states.near(own, 256, left_out)
        np.testing.assert_array_equal(words, np.take_along_axis(states.keys, donors, axis=1))
        assert np.isin(donors, [10, 11]).sum(axis=1).tolist() == [2 * (left_out < 0)] * len(donors)


def test_copied_alleles_are_the_donors_mean_between_each_samples_anchors(minor_alleles):
    rng = np.random.default_rng(4)
    haplotypes, between = Haplotypes.of(minor_alleles), np.sort(rng.uniform(2.5, 9, 150))
    assert (words_of(haplotypes)[1] >> 3 & 1 == minor_alleles[35]).all()
    parts, exact = [], []
    for anchors in map(np.array, ([0, 1, 2, 5, 6, 11, 12], [0, 12], [0, 3, 9, 10, 12])):
        posterior = rng.multinomial(UNITS // 4, rng.dirichlet([0.2] * 32, (len(anchors), 2))).astype(np.float32)
        states = rng.integers(700, size=(len(anchors), 32), dtype=np.int32)
        parts.append(Donors.of(anchors, posterior, states, np.zeros(13), 1, np.zeros(2, bool), 1_000))
        nearness = np.array([np.interp(between, anchors, one) for one in np.eye(len(anchors))])
        exact.append(np.einsum("am,ahs,mas->hm", nearness, posterior / (UNITS // 4), minor_alleles[:, states]))
    copied, _ = Copier(haplotypes, between, FIRST_GUESS).means(Donors.concatenate(parts).around(between))
    np.testing.assert_allclose(copied[:, :150], np.vstack(exact), atol=1e-5)


@pytest.mark.parametrize(("most_entries", "anchors"), [(16_000, 100), (8_000, 100), (1_000, 25)])
def test_lists_keep_within_their_room_and_to_their_whole_weight(most_entries, anchors):
    states = np.tile(np.arange(128, dtype=np.int32), (100, 1))
    lists = np.arange(100), np.ones((100, 2, 128), np.float32), states
    donors = Donors.of(*lists, np.zeros(100), 1, np.zeros(2, bool), most_entries)
    assert len(donors.entries) <= most_entries
    assert (len(donors.anchors), *donors.anchors[[0, -1]]) == (anchors, 0, 99)
    assert (donors.entries & 255).sum() == 2 * anchors * UNITS


def test_calibration_recovers_probabilities_that_were_stated_too_surely():
    rng = np.random.default_rng(5)
    true = rng.beta(0.4, 0.8, (2, 50_000)).astype(np.float32)
    stated, frequency = true**1.5 / (true**1.5 + (1 - true) ** 1.5), np.full(50_000, 0.3)
    parameters = fit(stated, np.zeros(50_000), frequency, (rng.random(true.shape) < true).sum(axis=0), 0.01, rng)
    before = np.abs(stated - true).mean()
    calibrate(stated, weights_at(parameters, frequency), np.ones(1, np.float32))
    assert np.abs(stated - true).mean() < before / 4

"""The haplotype model on simulated haplotypes, whose phase and rates are known."""

from dataclasses import replace

import msprime
import numpy as np
import pytest
from simulated import cohort_of, hide

from charf.cohort.block import Sites
from charf.hmm import sparse
from charf.hmm.clusters import Fits
from charf.hmm.model import SHARP, Rounds, phase
from charf.hmm.rates import LearntRates
from charf.hmm.sparse import Sweeps

ROUNDS, SWEEPS = Rounds(3, 5, 32, 0.1), Sweeps(64, 6, 2)


def block_of(dosage, position=None):
    cohort = cohort_of(dosage, position=position)
    (span,) = cohort.spans
    return cohort.read(span)


def run(dosage, position=None, sparse=None):
    sparse = np.zeros(dosage.shape[1], bool) if sparse is None else sparse
    return phase(block_of(dosage, position), sparse, ROUNDS, SWEEPS, np.random.default_rng(0))


def mosaics(samples, markers, switch, founders=8):
    """Markers x samples x 2. `switch` is the probability, at each marker, that a haplotype draws its founder anew."""
    rng = np.random.default_rng(0)
    draws = (rng.random((2 * samples, markers)) < switch).cumsum(axis=1)
    source = np.take_along_axis(rng.integers(founders, size=(2 * samples, markers + 1)), draws, axis=1)
    return rng.integers(2, size=(founders, markers))[source, np.arange(markers)].T.reshape(markers, samples, 2)


def switch_error(haplotypes, given, phased):
    """The share of neighbouring observed heterozygotes whose order is wrong."""
    agrees = (phased.alleles[:, 0] > phased.alleles[:, 1]) == haplotypes[:, :, 0].T
    return np.concatenate([np.diff(row[calls == 1]) for row, calls in zip(agrees, given.T, strict=True)]).mean()


def test_copies_of_a_few_founders_are_phased_without_a_switch():
    haplotypes = mosaics(100, 400, 0)
    given = hide(haplotypes.sum(axis=2), 0.1)
    assert switch_error(haplotypes, given, run(given)) == 0


def test_recombinants_have_few_switch_errors():
    haplotypes = mosaics(150, 500, 0.01, founders=16)
    given = hide(haplotypes.sum(axis=2), 0.1)
    assert switch_error(haplotypes, given, run(given)) < 0.01


def test_a_population_with_rare_variants_has_few_switch_errors():
    ancestry = msprime.sim_ancestry(
        150, sequence_length=1e6, recombination_rate=1e-8, population_size=3000, random_seed=1
    )
    mutated = msprime.sim_mutations(ancestry, rate=1e-8, model=msprime.BinaryMutationModel(), random_seed=1)
    haplotypes = mutated.genotype_matrix().reshape(-1, 150, 2)
    given = hide(haplotypes.sum(axis=2), 0.05)
    assert switch_error(haplotypes, given, run(given, mutated.sites_position.astype(int) + 1)) < 0.013


def learnt_switch(rate):
    return run(hide(mosaics(150, 400, rate).sum(axis=2), 0.05)).switch[1:]


@pytest.mark.parametrize("rate", [0.003, 0.03])
def test_the_switch_rate_is_learnt(rate):
    assert learnt_switch(rate).mean() == pytest.approx(rate, rel=0.35)


def test_hotspots_are_learnt():
    hot = np.arange(400) % 80 == 40
    switch = learnt_switch(np.where(hot, 0.5, 0.001))
    near = np.convolve(hot, np.ones(5), "same")[1:] > 0
    assert switch[near].mean() > 5 * switch[~near].mean()


def test_the_mismatch_rate_is_learnt_at_noisy_markers():
    haplotypes, noisy = mosaics(150, 400, 0.002), np.arange(400) % 20 == 10
    haplotypes ^= np.random.default_rng(1).random(haplotypes.shape) < 0.1 * noisy[:, None, None]
    mismatch = run(hide(haplotypes.sum(axis=2), 0.05)).mismatch
    assert mismatch[noisy].mean() > 0.008 and mismatch[~noisy].mean() < 0.001


@pytest.mark.parametrize(
    ("kept", "period", "inbred"), [(0, 12, True), (1, 12, True), (3, 12, False), (130, 1000, False)]
)
def test_a_sample_is_inbred_if_it_has_few_of_the_expected_heterozygotes_and_no_stretch(kept, period, inbred):
    """However many of its calls are missing."""
    haplotypes = mosaics(40, 1000, 0.02)
    fixed = np.arange(1000) % period >= kept
    haplotypes[fixed, :4, 1] = haplotypes[fixed, :4, 0]
    phased = run(hide(haplotypes.sum(axis=2), np.where(np.arange(40) % 2, 0.6, 0.05)))
    assert phased.inbred.tolist() == [inbred] * 4 + [False] * 36


def switch_with(centimorgans, rate):
    block = block_of(hide(mosaics(40, 400, rate).sum(axis=2), 0.05))
    block = replace(block, sites=replace(block.sites, centimorgans=centimorgans))
    return phase(block, np.zeros(40, bool), ROUNDS, SWEEPS, np.random.default_rng(0)).switch


def test_a_map_sharpens_the_hotspots_and_a_wrong_one_fades():
    hot, wrong = np.arange(400) % 80 == 40, np.arange(400) % 80 == 10
    rate = np.where(hot, 0.5, 0.001)
    unmapped, mapped, misled = (switch_with(values, rate) for values in (None, rate.cumsum(), wrong.cumsum() * 1.0))
    assert mapped[hot].mean() > 2 * unmapped[hot].mean()
    assert misled[wrong].mean() < 0.1 * mapped[hot].mean()


@pytest.mark.parametrize("centimorgans", [np.full(400, np.nan), np.zeros(400), -np.arange(400.0)])
def test_a_map_without_distances_changes_nothing(centimorgans):
    np.testing.assert_array_equal(switch_with(centimorgans, 0.01), switch_with(None, 0.01))


def gap_errors(summary, haplotypes, given):
    """The mean error of the expected dosages."""
    return np.abs(summary[:, 0] - haplotypes.sum(axis=2).T[given.T < 0]).mean()


@pytest.mark.parametrize("inbred", [False, True])
@pytest.mark.parametrize("dense", [20, 120])
def test_a_sparse_chip_is_filled_from_all_donors_or_from_the_likeliest(dense, inbred):
    haplotypes, sparse = mosaics(dense + 20, 600, 0.001, founders=4), np.arange(dense + 20) >= dense
    haplotypes[:, :, 1] = haplotypes[:, :, 0 if inbred else 1]
    given = np.where(np.outer(np.arange(600) % 8 > 0, sparse), -1, haplotypes.sum(axis=2))
    assert gap_errors(run(given, sparse=sparse).summaries[:, SHARP], haplotypes, given) < 0.04


def test_a_sparse_sample_without_calls_gets_the_allele_frequencies():
    given = mosaics(30, 200, 0.01).sum(axis=2)
    given[:, 0] = -1
    total, both = run(given, sparse=np.arange(30) == 0).summaries[:, SHARP].T
    np.testing.assert_allclose(total, given[:, 1:].mean(axis=1), atol=0.02)
    np.testing.assert_allclose(both, np.square(total / 2), atol=1e-5)


def test_a_long_sparse_chromosome_is_filled_in_windows():
    haplotypes, sparse = mosaics(130, 3000, 0.015, founders=4), np.arange(130) >= 120
    given = np.where(np.outer(np.arange(3000) % 3 > 0, sparse), -1, haplotypes.sum(axis=2))
    assert gap_errors(run(given, sparse=sparse).summaries[:, SHARP], haplotypes, given) < 0.1


@pytest.mark.parametrize("inbreds", [0, 31, 100])
def test_two_starts_a_wide_round_and_clusters_each_find_the_founders(inbreds):
    haplotypes = mosaics(100, 400, 0.005, founders=6)
    haplotypes[:, :inbreds, 1] = haplotypes[:, :inbreds, 0]
    given, rng = hide(haplotypes.sum(axis=2), 0.1), np.random.default_rng(0)
    phased = phase(
        block_of(given),
        np.zeros(100, bool),
        replace(ROUNDS, starts=2, wide=128),
        SWEEPS,
        rng,
        pools=Fits(16, 2, 16, 2),
    )
    assert max(gap_errors(phased.summaries[:, kind], haplotypes, given) for kind in (SHARP, -2, -1)) < 0.04
    assert (phased.summaries[:, -1] != phased.summaries[:, SHARP]).mean() > 0.8


def test_a_sweep_has_room_for_the_states_that_few_donors_are_repeated_in(monkeypatch):
    rng, sizes, sweep = np.random.default_rng(0), set(), sparse.sweep
    phase, sites = (
        rng.integers(256, size=(20, 2, 8), dtype=np.uint8),
        Sites(*[np.arange(64) * step for step in (1, 0, 1)]),
    )

    def checked(typed, words, seed, tails, copied, is_kept):
        sizes.add(words.shape[1])
        assert len(copied.usage) == tails.shape[2] == words.shape[1]
        sweep(typed, words, seed, tails, copied, is_kept)

    monkeypatch.setattr(sparse, "sweep", checked)
    used, sweeps = np.ones((20, 2), bool), sparse.Sweeps(states=256, kept=2, between=1)
    donors = sparse.DenseHaplotypes([phase], used, np.full(64, 0.5), LearntRates(sites), sweeps)
    donors.copy(np.where(np.arange(64) % 8, -1, 1).astype(np.int8), False, 0)
    assert sizes == {64, 128}

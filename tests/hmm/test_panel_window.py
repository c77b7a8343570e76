import msprime
import numpy as np
import pytest
from simulated import origins, sequence

from charf.cohort.block import Block, Samples, Sites
from charf.cohort.likelihoods import LIKELIHOOD, penalties
from charf.cohort.panel import Haplotypes, PanelWindow
from charf.cohort.spans import Layout, Span
from charf.cores import use_cores
from charf.hmm.panel import SURELY, impute_window
from charf.probability import normalised

TARGETS = 40


@pytest.fixture(scope="module")
def population():
    """A panel's haplotypes, the targets' as markers x samples x 2, positions, and the markers of a chip."""
    ancestry = msprime.sim_ancestry(
        300 + TARGETS, sequence_length=2e6, recombination_rate=1e-8, population_size=5_000, random_seed=1
    )
    mutated = msprime.sim_mutations(ancestry, rate=1e-8, model="binary", random_seed=1)
    alleles = mutated.genotype_matrix().astype(np.int8)
    varies = np.ptp(alleles[:, :600], axis=1) > 0
    panel, targets = alleles[varies, :600], alleles[varies, 600:].reshape(-1, TARGETS, 2)
    return panel, targets, mutated.sites_position[varies], np.flatnonzero(np.abs(panel.mean(axis=1) - 0.5) < 0.45)[::4]


def imputed(panel, dosage, typed, position=None, ploidy=2, **evidence):
    markers, samples = dosage.shape
    position = 1000 * np.arange(len(panel)) if position is None else position
    block = Block(
        Span(0, markers, 0, markers, Layout.CHROMOSOME),
        Sites(np.arange(markers), np.zeros(markers, int), position[typed]),
        Samples(np.full(samples, ploidy)),
        2,
        dosage.astype(np.int8),
        **evidence,
    )
    window = PanelWindow(Haplotypes.of(panel), np.arange(len(panel)), position, None, slice(0, len(panel)), typed)
    return impute_window(block, window, 0)


def untyped_errors(result, truth):
    """The share of wrong calls, and the share that is promised."""
    first, second, both = np.moveaxis(result.alleles(result.window.untyped) / SURELY, 2, 0)
    probability = np.stack([1 - first - second + both, first + second - 2 * both, both])
    assert probability.min() > -1e-4
    return np.mean(probability.argmax(axis=0) != truth[result.window.untyped]), 1 - probability.max(axis=0).mean()


def test_untyped_markers_are_accurate_calibrated_and_in_the_order_of_the_phase(population):
    panel, targets, position, chip = population
    truth = targets.sum(axis=2)
    result = imputed(panel, truth[chip], chip, position)
    real, promised = untyped_errors(result, truth)
    assert real < 0.008
    assert promised == pytest.approx(real, rel=0.25)

    sample, marker = np.nonzero(truth[chip].T == 1)
    agrees = (result.phase.lead[marker, sample] > 0) == targets[chip[marker], sample, 0]
    assert np.mean(np.diff(agrees)[np.diff(sample) == 0]) < 0.03
    first, second, _ = np.moveaxis(result.alleles(chip).astype(int), 2, 0)
    assert np.mean(np.sign(first - second)[marker, sample] == np.sign(result.phase.lead[marker, sample])) > 0.98


def test_a_target_gets_the_same_result_alone_among_others_and_on_more_threads(population):
    panel, targets, position, chip = population
    dosage, markers = targets.sum(axis=2)[chip], np.arange(len(panel))
    with use_cores(2):
        together = imputed(panel, dosage[:, :12], chip, position).alleles(markers)
    alone = imputed(panel, dosage[:, 10:11], chip, position)
    np.testing.assert_allclose(alone.alleles(markers)[:, 0], together[:, 10], atol=2)
    np.testing.assert_allclose(alone.alleles(markers[5::7])[:, 0], together[5::7, 10], atol=2)


def test_gaps_are_filled_for_targets_on_several_chips(population):
    panel, targets, position, chip = population
    truth, hidden = targets.sum(axis=2), np.random.default_rng(0).random((len(chip), TARGETS)) < 0.05
    hidden[np.arange(len(chip)) % 2 > 0, ::2] = True
    result = imputed(panel, np.where(hidden, -1, truth[chip]), chip, position)
    assert np.mean(result.probability.argmax(axis=1) != truth[chip][hidden]) < 0.045
    assert untyped_errors(result, truth)[0] < 0.015


@pytest.mark.parametrize("inbred", [False, True])
def test_shallow_reads_are_called_from_the_panel(population, inbred):
    panel, targets, position, _ = population
    truth = 2 * targets[:, :16, 0] if inbred else targets[:, :16].sum(axis=2)
    reads, share = sequence(truth, 0.5), np.array([0.005, 0.5, 0.995])
    likelihood = (1 - share) ** reads[..., :1] * share ** reads[..., 1:]
    penalty = penalties(likelihood / likelihood.max(axis=2, keepdims=True))
    result = imputed(panel, np.full(truth.shape, -1), np.arange(len(panel)), position, likelihood=penalty)
    posterior = normalised(result.probability * LIKELIHOOD[penalty].reshape(-1, 3))
    real = np.mean(posterior.argmax(axis=1) != truth.ravel())
    assert real < (0.005 if inbred else 0.015)
    assert 1 - posterior.max(axis=1).mean() == pytest.approx(real, rel=0.6)


@pytest.mark.parametrize("ploidy", [1, 2])
def test_haploids_and_inbreds_get_no_heterozygotes(population, ploidy):
    panel, targets, position, chip = population
    result = imputed(panel, 2 * targets[chip, :, 0], chip, position, ploidy)
    first, second, both = np.moveaxis(result.alleles(result.window.untyped) / SURELY, 2, 0)
    assert (first + second - 2 * both).max() < 0.1
    assert untyped_errors(result, 2 * targets[..., 0])[0] < 0.005


def test_the_inputs_phase_is_kept_within_each_phase_set(population):
    panel, targets, position, chip = population
    given = np.random.default_rng(1).permuted(targets[chip, :8], axis=2)
    het, phase_set = given.sum(axis=2) == 1, np.tile(np.arange(len(chip), dtype=np.int32)[:, None] // 20, 8)
    result = imputed(panel, given.sum(axis=2), chip, position, phase=het * (2 - given[..., 0]), phase_set=phase_set)
    sample, marker = np.nonzero(het.T)
    agrees = (result.phase.lead[marker, sample] > 0) == given[marker, sample, 0]
    assert not np.diff(agrees)[(np.diff(sample) == 0) & (np.diff(marker // 20) == 0)].any()


@pytest.mark.parametrize("founders", [2, 6, 40])
def test_descendants_of_a_few_founders_are_imputed_nearly_perfectly(founders):
    rng = np.random.default_rng(founders)
    panel, rows = rng.integers(2, size=(2000, founders)), np.arange(2000)[:, None]
    parents = np.stack([rng.permutation(founders)[:2] for _ in range(20)])
    truth = panel[rows, parents[np.arange(20), origins(rng, 2000, 20, 0.0005)]].reshape(2000, 10, 2).sum(axis=2)
    chip = np.arange(0, 2000, 5)
    real, promised = untyped_errors(imputed(panel, truth[chip], chip), truth)
    assert real < 0.01
    assert promised < 0.03


@pytest.mark.parametrize("typed", [[-1], [3], [-1, 7, 7, 2]])
@pytest.mark.parametrize("call", [-1, 0, 1])
def test_next_to_no_evidence_gives_probabilities_all_the_same(population, typed, call):
    panel = population[0][:50]
    result = imputed(panel, np.full((len(typed), 2), call), np.array(typed), np.zeros(50))
    np.testing.assert_allclose(result.probability.sum(axis=1), 1, 1e-5)
    assert (result.phase.lead != 0).all() or call != 1
    if call < 0:
        np.testing.assert_allclose(result.alleles(np.arange(50))[:, 0, 0] / SURELY, panel.mean(axis=1), atol=0.2)


def test_a_crossover_between_close_relatives_is_placed_to_the_marker():
    """Where switches are rare, few anchors would do for all but the target that has one."""
    rng = np.random.default_rng(0)
    panel, chip = rng.integers(2, size=(6_000, 20)).repeat(20, axis=1), np.arange(0, 6_000, 2)
    before = np.arange(6_000)[:, None] < rng.integers(500, 5_500, 16)
    truth = np.where(before, panel[:, :1], panel[:, 100:101]) + panel[:, 200:201]
    real, promised = untyped_errors(imputed(panel, truth[chip], chip), truth)
    assert 3_000 * real < 0.7  # errors for each crossover
    assert promised < 2 * real


def test_a_large_panel_makes_up_for_the_targets_phase():
    ancestry = msprime.sim_ancestry(
        5_020, sequence_length=1e6, recombination_rate=1e-8, population_size=5_000, random_seed=2
    )
    mutated = msprime.sim_mutations(ancestry, rate=2e-8, model="binary", random_seed=1)
    alleles = np.array([variant.genotypes.astype(np.int8) for variant in mutated.variants()])
    panel, truth = alleles[:, 40:], alleles[:, :40:2] + alleles[:, 1:40:2]
    chip = np.flatnonzero(np.abs(panel.mean(axis=1) - 0.5) < 0.48)[::3]
    phased, unphased = (
        untyped_errors(imputed(panel, truth[chip], chip, mutated.sites_position, phase=phase), truth)[0]
        for phase in ((truth[chip] == 1) * (2 - alleles[chip, :40:2]), None)
    )
    assert unphased <= 1.15 * phased < 1e-3

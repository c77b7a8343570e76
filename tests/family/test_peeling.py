"""The kernels against sums over every configuration, on pedigrees without loops."""

import itertools

import numpy as np
import pytest

from charf.cohort.block import Block, Samples, Sites
from charf.cohort.likelihoods import LIKELIHOOD, LOG_LIKELIHOOD
from charf.cohort.spans import Layout, Span
from charf.family import mendel
from charf.family.lineage import Lineage
from charf.kernels.family.peeling import STEPS, Beliefs, Counts, Rates, visit_families

WIDTH = 16
ORDERED = list(itertools.product(range(2), repeat=2))


def peel(parents, evidence, copied, crossover, rounds=3):
    lineage = Lineage(np.arange(len(parents)), np.array(parents), np.zeros(len(parents), bool))
    families, count, founders = lineage.families(), len(parents), lineage.is_founder.sum()
    beliefs = Beliefs(
        evidence,
        np.zeros((count, 4, WIDTH), np.uint8),
        np.zeros((count, 4, WIDTH), np.int16),
        np.zeros((len(families.parents), 2, 4, WIDTH), np.uint8),
        np.zeros((count, 4, WIDTH), np.uint8),
        copied,
        np.zeros_like(copied),
    )
    none, per_doubling = np.zeros((founders, WIDTH), "f"), np.float32(-np.log(2) / LOG_LIKELIHOOD[1])
    rates = Rates(np.full((2, WIDTH), crossover, "f"), np.zeros(WIDTH, "f"), none, LIKELIHOOD, per_doubling)
    for _ in range(rounds):
        counts = Counts(np.zeros((2, WIDTH), "f"), none.copy())
        visit_families(np.arange(len(families.parents)), families, beliefs, rates, counts)
    sums = beliefs.anterior + beliefs.posterior
    prior = LIKELIHOOD.take(sums - sums.min(axis=1, keepdims=True), mode="clip")
    return prior / prior.sum(axis=1, keepdims=True), counts


def exact_prior(parents, likelihood, allele):
    """At one marker: individuals x ordered genotypes, each without its own likelihood."""
    prior = np.zeros((len(parents), 4))
    for genotypes in itertools.product(ORDERED, repeat=len(parents)):
        weight = 1.0
        for (child, side), parent in np.ndenumerate(parents):
            one = allele[child, side] if parent < 0 else np.mean(genotypes[parent])
            weight *= one if genotypes[child][side] else 1 - one
        own = likelihood[np.arange(len(parents)), np.sum(genotypes, axis=1)]
        prior[np.arange(len(parents)), [2 * sire + dam for sire, dam in genotypes]] += weight * own.prod() / own
    return prior / prior.sum(axis=1, keepdims=True)


PEDIGREES = {
    "full sibs and a grandchild": [(-1, -1), (-1, -1), (0, 1), (0, 1), (2, -1)],
    "selfed sibs": [(-1, -1), (0, 0), (0, 0), (0, 0)],
}


@pytest.mark.parametrize("parents", PEDIGREES.values(), ids=PEDIGREES)
def test_unlinked_markers_get_the_exact_prior(parents):
    rng = np.random.default_rng(0)
    evidence = rng.integers(50, size=(len(parents), 3, WIDTH), dtype=np.uint8)
    copied = rng.integers(30, 220, (len(parents), 2, WIDTH), dtype=np.uint8)
    prior, _ = peel(parents, evidence, copied, 0.5)
    for marker in (0, 7, 15):
        exact = exact_prior(parents, LIKELIHOOD[evidence[..., marker]], (copied[..., marker] + 0.5) / (STEPS + 1))
        np.testing.assert_allclose(prior[..., marker], exact, atol=0.025)


@pytest.mark.parametrize("parents", PEDIGREES.values(), ids=PEDIGREES)
def test_the_prior_of_single_markers_is_exact(parents, monkeypatch):
    monkeypatch.setattr(mendel, "NOISE", 1e-7)
    count, rng = len(parents), np.random.default_rng(1)
    evidence = rng.integers(50, size=(1, count, 3), dtype=np.uint8)
    span, none = Span(0, 1, 0, 1, Layout.UNMAPPED), np.zeros(1, int)
    block = Block(span, Sites(none, none, none), Samples(np.full(count, 2)), 2, evidence[..., 0], likelihood=evidence)
    lineage = Lineage(np.arange(count), np.array(parents), np.zeros(count, bool))
    found = mendel.MendelianPrior(block, lineage, np.array([0.3])).dosage_prior(np.zeros(count, int), np.arange(count))
    exact = exact_prior(parents, LIKELIHOOD[evidence[0]], np.full((count, 2), 0.3))
    np.testing.assert_allclose(found.T, exact @ np.eye(3)[[0, 1, 1, 2]], atol=1e-3)


def test_a_crossover_is_spread_between_the_markers_that_show_it():
    """The sire's first haplotype has the allele throughout, and the child has it at marker 3 but not at 11."""
    evidence, copied = np.zeros((3, 3, WIDTH), np.uint8), np.zeros((3, 2, WIDTH), np.uint8)
    evidence[0, [0, 2]] = evidence[1, [1, 2]] = evidence[2, [0, 2], 3] = evidence[2, [1, 2], 11] = 255
    copied[0, 0] = STEPS
    prior, counts = peel([(-1, -1), (-1, -1), (0, 1)], evidence, copied, 0.002)
    np.testing.assert_allclose(prior[2, 2, 4:11], np.arange(7, 0, -1) / 8, atol=0.02)
    np.testing.assert_allclose(counts.crossovers[0, 4:12], 1 / 8, atol=0.01)
    assert counts.crossovers[0, [1, 2, 3, 12, 13]].max() < 0.01


def test_a_large_family_with_weak_evidence_keeps_its_parents_genotypes():
    """Only the sire is heterozygous, and his own calls say so. The offspring alone cannot tell him from the dam."""
    rng, count = np.random.default_rng(0), 600
    inherited = rng.integers(2, size=(count, 1)) ^ rng.integers(2, size=WIDTH)
    evidence, copied = np.zeros((count + 2, 3, WIDTH), np.uint8), np.full((count + 2, 2, WIDTH), 128, np.uint8)
    evidence[2:] = 30 * np.abs(np.arange(3)[:, None] - inherited[:, None])
    evidence[0, [0, 2]] = evidence[1, [1, 2]] = 40
    copied[0] = [40 + 175 * inherited[0], 215 - 175 * inherited[0]]
    prior, _ = peel([(-1, -1)] * 2 + [(0, 1)] * count, evidence, copied, 0.01, rounds=6)
    np.testing.assert_array_equal(prior[2:, 2] > 0.9, inherited)
    assert prior[1, 0].min() > 0.9

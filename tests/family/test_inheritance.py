"""Families through the default method."""

import numpy as np
import pytest
from breeder import Breeder

import charf
from charf.cohort import spans
from charf.cohort.markers import Cohort
from charf.cohort.source import MatrixSource
from charf.cohort.spans import Layout
from charf.cores import use_cores
from charf.engine.predict import predict_span
from charf.methods import MethodSettings, fit
from charf.methods.blend.relatives import WithRelatives
from charf.simulate.pedigree import drop_genes, herd

MARKERS = 600
POSITION = np.arange(1, MARKERS + 1) * 100_000
FOUNDED = [(-1, -1)]


def bred(parents, seed=0):
    """The founders share no haplotypes, so only the pedigree tells their descendants' alleles."""
    rng = np.random.default_rng(seed)
    population = rng.random((2 * len(parents), MARKERS)) < rng.uniform(0.2, 0.8, MARKERS)
    return drop_genes(np.array(parents), population.astype(np.int8), POSITION / 1e8, rng)


def on_chip(sparse, every=10):
    return np.outer(np.arange(MARKERS) % every > 0, sparse)


def errors(truth, hidden, parents, ploidy=2, contig=None, position=POSITION):
    """The real and the promised share of errors among the hidden calls."""
    source = MatrixSource(np.where(hidden, -1, truth), ploidy, contig, position, parents=parents)
    cohort = Cohort(source)
    with use_cores(1):
        model = fit(cohort, MethodSettings("blend-fast"))
        fills = [predict_span(cohort, model, span) for span in cohort.spans]
    probability = np.concatenate([each.probability for each in fills]).reshape(-1, ploidy + 1)
    return np.mean(probability.argmax(axis=1) != truth[hidden]), np.mean(1 - probability.max(axis=1))


@pytest.fixture(scope="module")
def three_generations():
    parents = herd(3, 60, 4, 12, np.random.default_rng(0))
    return parents, bred(parents), np.arange(180) >= 120


def test_offspring_on_a_sparse_chip_get_their_parents_haplotypes(three_generations):
    parents, alleles, young = three_generations
    truth, hidden = alleles.sum(axis=1).T, on_chip(young, 20)
    real, promised = errors(truth, hidden, parents)
    assert real < 0.035
    assert promised == pytest.approx(real, rel=0.35)
    assert errors(truth, hidden, None)[0] > 1.5 * real


def test_short_spans_see_the_whole_chromosome(three_generations, monkeypatch):
    parents, alleles, young = three_generations
    truth, hidden = alleles.sum(axis=1).T, on_chip(young, 20)
    whole = errors(truth, hidden, parents)[0]
    monkeypatch.setattr(spans, "BLOCK_VARIANTS", (100, 100))
    monkeypatch.setattr(WithRelatives, "halo", 0)
    assert errors(truth, hidden, parents)[0] < 1.15 * whole


def test_offspring_inform_their_parents():
    parents = np.array(FOUNDED * 13 + [(0, 1 + child % 12) for child in range(36)])
    truth = bred(parents).sum(axis=1).T
    assert errors(truth, on_chip(np.arange(len(parents)) == 0), parents)[0] < 0.03


def test_parents_without_genotypes_link_their_offspring_to_the_grandparents():
    """Samples are 8 inbred grandparents and 80 grandchildren. The four parents come last."""
    parents = np.array(FOUNDED * 8 + [(2 * one, 2 * one + 1) for one in range(4)] + [(8, 9), (10, 11)] * 40)
    rng = np.random.default_rng(0)
    alleles = drop_genes(parents, (rng.random((8, MARKERS)) < 0.5).astype(np.int8).repeat(2, 0), POSITION / 1e8, rng)
    order = np.r_[:8, 12:92, 8:12]
    number = np.append(np.argsort(order), -1)
    assert errors(alleles[order[:88]].sum(1).T, on_chip(np.arange(88) >= 8), number[parents[order]])[0] < 0.02


@pytest.mark.parametrize("doubled", [False, True], ids=["selfed", "doubled"])
def test_lines_that_are_listed_with_the_parents_of_their_cross(doubled):
    breeder = Breeder(each=120)
    lines = [breeder.founder(inbred=True) for _ in range(4)]
    for sire, dam in (lines[:2], lines[2:]):
        cross = breeder.cross(sire, dam)
        for _ in range(30):
            breeder.double(cross) if doubled else breeder.cross(cross, cross)
    samples = np.delete(np.arange(66), [4, 35])
    parents = np.array(FOUNDED * 4 + [(0, 1)] * 30 + [(2, 3)] * 30)
    truth, position = breeder.dosage(0)[:, samples], np.tile(np.arange(1, 121) * 800_000, 12)
    hidden = np.outer(np.arange(len(truth)) % 4 > 0, np.arange(64) >= 4)
    assert errors(truth, hidden, parents, contig=breeder.contigs, position=position)[0] < 0.04


@pytest.mark.parametrize("ploidy", [2, 4])
def test_unmapped_markers_get_the_mendelian_prior(ploidy):
    breeder = Breeder(ploidy, each=30)
    parents = breeder.herd(1, sires=10, dams=30, size=60)
    truth = breeder.dosage(0)
    hidden, nowhere = np.random.default_rng(0).random(truth.shape) < 0.2, np.zeros(len(truth), int)
    hidden[:, :40] = False
    assert Cohort(MatrixSource(truth, ploidy, None, nowhere)).spans[0].layout is Layout.UNMAPPED
    real, promised = errors(truth, hidden, parents, ploidy, position=nowhere)
    family = [truth[:, parents[40:, side]][hidden[:, 40:]] for side in range(2)]
    key, counts = family[0] * 5 + family[1], np.zeros((25, 5))
    np.add.at(counts, (key, truth[hidden]), 1)
    assert real < 1.08 * (1 - counts.max(axis=1).sum() / counts.sum())
    assert promised == pytest.approx(real, rel=0.15)


def test_the_sires_haplotype_comes_first(three_generations, monkeypatch):
    parents, alleles, _ = three_generations
    monkeypatch.setattr(spans, "BLOCK_VARIANTS", (200, 200))
    found = charf.impute(alleles.sum(axis=1), position=POSITION, pedigree=parents, phase=True)
    het = (alleles.sum(axis=1) == 1)[60:]
    assert np.mean((found[60:, :, 0] != alleles[60:, 0])[het]) < 0.005


@pytest.mark.parametrize("column", [0, 1], ids=["X", "Z"])
@pytest.mark.parametrize("written_as", [1, 2], ids=["haploid", "diploid"])
def test_one_sex_has_a_sex_chromosome_from_one_parent(column, written_as, tmp_path, make_store, read_dosage):
    breeder = Breeder(each=MARKERS // 4)
    parents = breeder.herd(2, sires=4, dams=12, size=60)
    single = np.isin(np.arange(len(parents)), parents[:, column]) | (np.arange(len(parents)) >= len(parents) - 30)
    x, rng = np.zeros((len(parents), 2, MARKERS), np.int8), np.random.default_rng(0)
    for child, pair in enumerate(parents):
        trio = np.array([*FOUNDED * 2, (0, 1)])
        sources = (rng.random((4, MARKERS)) < 0.5).astype(np.int8) if pair[0] < 0 else x[pair].reshape(4, -1)
        x[child] = drop_genes(trio, sources, POSITION / 1e8, rng)[2]
        x[child, column] = x[child, 1 - column] if single[child] else x[child, column]
    truth, hidden = x.sum(axis=1).T, on_chip(np.arange(len(parents)) >= 76)
    words = np.array([["0/0", "0/1", "1/1", "./."], ["0", "", "1", "."]])
    calls = np.vstack([words[0, breeder.dosage(0)[::3]], words[1 * (single & (written_as == 1)), truth | -1 * hidden]])
    contigs, position = [*breeder.contigs[::3], *"XZ"[column] * MARKERS], np.tile(POSITION, 2)
    make_store(calls, contig=contigs, position=position)
    pedigree = tmp_path / "pedigree.txt"
    pedigree.write_text("".join(f"s{one} s{sire} s{dam}\n" for one, (sire, dam) in enumerate(parents) if sire >= 0))
    charf.impute(tmp_path / "cohort0.vcf", tmp_path / "out.vcf", pedigree=pedigree, method="blend-fast")
    wrong = read_dosage(tmp_path / "out.vcf")[MARKERS:] != truth
    assert wrong[hidden & single].mean() < 0.02
    assert wrong[hidden & ~single].mean() < 0.02


def test_two_inbred_parents_are_all_the_dense_samples_that_a_cross_needs():
    breeder = Breeder(each=100)
    cross = breeder.cross(breeder.founder(inbred=True), breeder.founder(inbred=True))
    lines = [0, 1, *(breeder.double(cross) for _ in range(40))]
    truth, position = breeder.dosage(0)[:400, lines], np.tile(np.arange(1, 101) * 1_000_000, 4)
    hidden, parents = np.outer(np.arange(400) % 8 > 0, np.arange(42) >= 2), np.array(FOUNDED * 2 + [(0, 1)] * 40)
    assert errors(truth, hidden, parents, contig=breeder.contigs[:400], position=position)[0] < 0.04


def test_sparse_half_sibs_lose_nothing_by_a_sire_without_genotypes():
    """They descend from four founders, so the population tells far more than their sires, who come last."""
    rng = np.random.default_rng(0)
    ancestry = np.array(FOUNDED * 4 + [tuple(rng.choice(4, 2, replace=False)) for _ in range(100)])
    truth, parents = bred(ancestry)[4:].sum(axis=1).T, np.full((125, 2), -1)
    parents[:100, 0] = 100 + np.unique(ancestry[4:, 0] * 100 + np.arange(100) // 25, return_inverse=True)[1]
    hidden = on_chip(np.arange(100) % 2 == 0)
    assert errors(truth, hidden, parents)[0] < 1.1 * errors(truth, hidden, None)[0]

"""Checking and finding links, in simulated families whose parents are known."""

import numpy as np
import pytest
from breeder import CHROMOSOMES, EACH, Breeder

from charf.cohort.likelihoods import LIKELIHOOD
from charf.cohort.markers import Cohort
from charf.cohort.source import MatrixSource
from charf.family.links import check_links, find_duplicates
from charf.family.links.survey import Survey
from charf.family.links.trios import Judge, descent, sharing
from charf.genotypes import draws


def pairs(parents):
    return {(child, parent) for child, two in enumerate(parents.tolist()) for parent in two if parent >= 0}


def sparse(dosage, samples, every):
    return np.where(
        np.outer(np.arange(len(dosage)) % every > 0, np.isin(np.arange(dosage.shape[1]), samples)), -1, dosage
    )


@pytest.mark.parametrize(
    ("ploidy", "depth", "every", "error"),
    [(2, 0, 10, 0.002), (2, 0, 1, 0.04), (2, 1, 1, 0), (4, 0, 1, 0.002), (4, 20, 1, 0)],
)
def test_wrong_sires_are_dropped_and_the_right_ones_take_their_place(ploidy, depth, every, error):
    breeder = Breeder(ploidy, each=300 if depth else EACH)
    true = breeder.herd()
    given, wrong = true.copy(), np.arange(130, 226, 6)
    for child in wrong:
        given[child, 0] = breeder.rng.choice(np.setdiff1d(true[126:, 0], true[child]))
    links = breeder.links(sparse(breeder.dosage(error), range(126, 226), every), given, depth)
    assert links.dropped[wrong, 0].sum() >= 15
    assert links.dropped.sum() - links.dropped[wrong, 0].sum() <= 2
    assert (links.parents[wrong, 0] == true[wrong, 0]).sum() >= 13
    assert len(pairs(links.parents) - pairs(true)) <= 1
    assert links.line().startswith(f"Links to parents: 400 given, {links.dropped.sum()} of them dropped")


def test_a_link_with_too_little_data_stays():
    breeder = Breeder()
    given = breeder.herd(1)
    given[30], dosage = given[31] + 1, breeder.dosage()
    dosage[3:, 30] = -1
    assert np.array_equal(breeder.links(dosage, given).pedigree.parents, given)


@pytest.mark.parametrize(("ploidy", "every"), [(2, 1), (2, 8), (4, 1)])
def test_parents_are_found_without_a_pedigree(ploidy, every):
    breeder = Breeder(ploidy)
    true = breeder.herd()
    twin = breeder.add(breeder.haplotypes[true[-1, 0]])
    true = np.vstack([true, true[true[-1, 0]]])
    found = breeder.links(sparse(breeder.dosage(), [*range(40, 226), twin], every)).parents
    assert len(pairs(found) - pairs(true)) <= 2
    assert len(pairs(found)) > 0.93 * len(pairs(true))
    assert not (set(found[:, 0]) & set(found[:, 1])) - {-1}


def test_a_sire_is_found_without_the_dams_and_an_ungenotyped_one_is_kept():
    breeder = Breeder()
    true, samples = breeder.herd(1), np.r_[:6, 26:126]
    given = np.full((107, 2), -1)
    given[6:8] = 106, 106
    found = breeder.links(sparse(breeder.dosage()[:, samples], range(6, 106), 4), given).parents
    assert found[6:8].tolist() == [[106, 106]] * 2
    assert (found[8:, 0] == true[28:, 0]).mean() > 0.95
    assert (found[:6] == -1).all() and (found[8:, 1] == -1).all()


@pytest.mark.parametrize("chromosomes", [1, 3, CHROMOSOMES])
def test_sibs_clones_and_lines_are_not_each_others_parents(chromosomes):
    breeder = Breeder()
    breeder.herd(1, size=200)
    for original in range(26, 36):
        breeder.add(breeder.haplotypes[original])
        breeder.double(original - 26)
    dosage = sparse(breeder.dosage()[: chromosomes * EACH, 26:], range(0, 200, 2), 3)
    assert not breeder.links(dosage).pedigree


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("listed", ["parents", "f1", "f1 twice", "parents without genotypes"])
@pytest.mark.parametrize("doubled", [False, True])
def test_lines_descend_from_the_f1_of_their_cross(listed, doubled, depth):
    breeder = Breeder()
    lines = [breeder.founder(inbred=True) for _ in range(4)]
    hybrids = [breeder.cross(lines[0], line) for line in lines[1:]]
    young = [breeder.double(f1) if doubled else breeder.cross(f1, f1) for f1 in hybrids for _ in range(20)]
    true, dosage = np.array(breeder.parents), breeder.dosage()
    given = true.copy()
    given[young] = {"f1": true[young] * [1, 0] - [0, 1], "f1 twice": true[young]}.get(listed, true[true[young, 0]])
    if listed == "parents without genotypes":
        given = np.vstack([np.where(given < 0, -1, given + len(given)), np.full((4, 2), -1)])
    links = breeder.links(dosage, given, depth)
    parents = links.pedigree.parents
    assert not links.dropped.any()
    assert links.pedigree.doubled[young].tolist() == [doubled] * 60
    assert links.pedigree.doubled.sum() == 60 * doubled
    if listed == "parents without genotypes" and not doubled:  # they pass for full sibs
        assert np.array_equal(parents, given)
    else:
        assert np.array_equal(parents[young, 0], parents[young, 1])
        assert len(set(parents[young, 0])) == 3
        assert np.array_equal(parents[parents[young, 0]], given[true[young, 0]])


def test_a_line_of_another_cross_loses_the_wrong_parent():
    breeder = Breeder()
    lines = [breeder.founder(inbred=True) for _ in range(3)]
    hybrids = [breeder.cross(lines[0], line) for line in lines[1:]]
    young = [breeder.double(f1) for f1 in hybrids for _ in range(20)]
    given = np.array(breeder.parents)
    given[young] = given[given[young, 0]]
    given[young[0]] = 0, 2
    assert np.argwhere(breeder.links(breeder.dosage(), given).dropped).tolist() == [[young[0], 1]]


def test_x_tells_the_sire_from_the_dam():
    breeder = Breeder()
    true, dosage = breeder.herd(1), breeder.dosage(0)
    breeder.contigs[-EACH:] = "X"
    dosage[-EACH:, :6] = 2 * np.array(breeder.haplotypes)[:6, 0, -EACH:].T
    assert np.array_equal(breeder.links(dosage, true[:, ::-1]).parents, true)
    dosage[-EACH:, :26] = np.where(np.arange(26) < 6, breeder.dosage(0)[-EACH:, :26], dosage[-EACH:, :26] // 2 * 2)
    assert np.array_equal(breeder.links(dosage).parents, true[:, ::-1])


def test_a_chip_of_one_variant_in_a_thousand_is_found_all_over_the_genome():
    dosage = np.random.default_rng(0).integers(3, size=(100_000, 8))
    survey = Survey.of(Cohort(MatrixSource(sparse(dosage, [6, 7], 1000))), [], np.random.default_rng(0))
    assert survey.typed[6] > 95
    assert survey.typed[0] < 2000


@pytest.mark.parametrize("ploidy", [2, 4])
def test_the_kernel_sums_over_the_gametes(ploidy):
    rng = np.random.default_rng(0)
    penalties = rng.integers(80, size=(4, ploidy + 1, 37), dtype=np.uint8)
    penalties[3] = 0
    survey = Survey(penalties, rng.dirichlet(np.ones(ploidy + 1), 37), *np.full((2, 3), 37), has_doubt=False)
    own, *others = LIKELIHOOD[penalties] + 0.01
    genotypes = [one * survey.priors[0] / (one * survey.priors[0]).sum(axis=0) for one in others]
    sire, dam, stranger = (draws(ploidy, ploidy // 2).T @ one for one in genotypes)
    sire, dam = 0.7 * sire + 0.3 * stranger, 0.9 * dam + 0.1 * stranger
    crossed = sum(sire[one] * dam[other] * own[one + other] for one, other in np.ndindex(len(sire), len(dam)))
    expected = (
        0.6 * crossed + 0.4 * ((sire + dam) / 2 * own[::2]).sum(axis=0),
        (genotypes[0] * own * survey.rarity).sum(axis=0),
    )
    scores = Judge(survey, 0.01).scores(np.array([[0, 1, 2]]), [descent(0.3, 0.1, 0.6), sharing(0, 0, 1)])
    assert scores[0] == pytest.approx(np.log(expected).sum(axis=1), rel=1e-4)


@pytest.mark.parametrize("ploidy", [1, 2, 3, 6])
@pytest.mark.parametrize(("variants", "samples", "highest"), [(1, 2, 1), (400, 2, 0), (400, 3, 1), (400, 2, -1)])
def test_next_to_no_data_is_no_fault(ploidy, variants, samples, highest):
    dosage = np.random.default_rng(0).integers(-1, highest + 1, size=(variants, samples))
    for sire in (-1, 1):
        parents = np.full((samples, 2), -1)
        parents[0, 0] = sire
        cohort = Cohort(MatrixSource(dosage, ploidy, np.arange(variants) // 20 + 1, parents=parents))
        assert len(check_links(cohort, 0).parents) == samples
        assert len(find_duplicates(cohort, 0)) == 4


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("design", ["full sibs", "backcross", "F2"])
def test_a_cohort_of_one_family_keeps_its_links(design, depth):
    """Its allele frequencies are the parents' own, so that a stranger fits as well as they do."""
    breeder = Breeder()
    first, second = (breeder.founder(inbred=design != "full sibs") for _ in range(2))
    hybrid = breeder.cross(first, second)
    mates = {"full sibs": (first, second), "backcross": (hybrid, first), "F2": (hybrid, hybrid)}[design]
    young = [breeder.cross(*mates) for _ in range(100)]
    given = np.array(breeder.parents)
    given[young] = (first, second) if design == "F2" else mates
    links = breeder.links(breeder.dosage(), given, depth)
    assert links.dropped.sum() <= 4 * depth
    assert np.count_nonzero(links.kind) >= 98 if design == "F2" else not links.kind.any()
    if design == "full sibs" and not depth:
        assert (np.sort(breeder.links(sparse(breeder.dosage(), young, 5)).parents[young]) == mates).all()

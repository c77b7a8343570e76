from dataclasses import replace

import cyvcf2
import numpy as np
import pytest
from simulated import origins
from vcf_text import write

import charf
from charf.engine import panel as engine

CONTIGS, MARKERS, FOUNDERS, CHILDREN = ("1", "2", "X"), 400, 140, 16
CHIP = slice(4, None, 10)
SIRES, DAMS = np.arange(CHILDREN) % 4, 10 + np.arange(CHILDREN)
ROWS = np.arange(len(CONTIGS) * MARKERS)[:, None]


@pytest.fixture(scope="module")
def family(population, tmp_path_factory):
    """A panel whose markers are independent, so that little but a pedigree helps, its folder, and offspring."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("family")
    sites = [(contig, 200_000 * (row + 1), "A", "C") for contig in CONTIGS for row in range(MARKERS)]
    founders = rng.integers(2, size=(len(sites), FOUNDERS, 2))
    founders[-MARKERS:, :10, 1] = founders[-MARKERS:, :10, 0]
    founders[:, -2:] = founders[:, -2:, :1]  # two inbred lines
    gametes = [founders[ROWS, parent, origins(rng, len(sites), CHILDREN, 0.002)] for parent in (SIRES, DAMS)]
    panel = replace(population[0], sites=sites, alleles=founders)
    charf.panel(panel.write(folder / "panel.vcf", "|"), folder / "panel", threads=1)
    return panel, folder / "panel", replace(population[1], sites=sites, alleles=np.stack(gametes, axis=2))


@pytest.fixture
def impute(family, tmp_path):
    def run(targets, sires=SIRES, dams=DAMS):
        """The alleles, and the share of errors that GP promises."""
        parents = (["0" if one < 0 else f"p{one}" for one in np.resize(side, CHILDREN)] for side in (sires, dams))
        rows = [f"t{child} {sire} {dam}\n" for child, (sire, dam) in enumerate(zip(*parents, strict=True))]
        (tmp_path / "pedigree.txt").write_text("".join(rows))
        path = targets.write(tmp_path / "targets.vcf") if hasattr(targets, "sites") else targets
        charf.impute(path, tmp_path / "out.vcf", panel=family[1], pedigree=tmp_path / "pedigree.txt", threads=1)
        records = [(one.genotype.array()[:, :2], one.format("GP")) for one in cyvcf2.VCF(tmp_path / "out.vcf")]
        doubts = sum(np.nansum(1 - np.fmax.reduce(gp, axis=1)) for _, gp in records if gp is not None)
        return np.array([alleles for alleles, _ in records]), doubts / len(records) / CHILDREN

    return run


def wrong(found, truth):
    return found.clip(0).sum(axis=2) != truth.alleles.clip(0).sum(axis=2)


def test_offspring_copy_their_parents_with_the_sires_haplotype_first(family, impute, monkeypatch):
    monkeypatch.setattr(engine, "window_lengths", lambda *_: (20, 15))
    truth = family[2]
    found, promised = impute(truth.rows(CHIP))
    assert np.mean(found != truth.alleles) < 0.025
    assert promised == pytest.approx(wrong(found, truth).mean(), rel=0.6)
    assert wrong(impute(truth.rows(CHIP), -1, -1)[0], truth).mean() > 0.06


@pytest.mark.parametrize("side", [0, 1])
def test_one_parent_gives_its_haplotype_and_the_panel_the_other(family, impute, side):
    truth = family[2]
    found, promised = impute(truth.rows(slice(1, None, 4)), *[(SIRES, -1), (-1, DAMS)][side])
    assert np.mean(found[..., side] != truth.alleles[..., side]) < 0.02
    assert np.mean(found != truth.alleles) < 0.02
    assert promised == pytest.approx(wrong(found, truth).mean(), rel=0.6)


def test_a_wrong_sire_is_dropped_and_named(family, impute, capsys):
    truth, sires = family[2], np.where(np.arange(CHILDREN) == 5, 7, SIRES)
    found, _ = impute(truth.rows(slice(1, None, 4)), sires)
    assert (
        "contradict 1 of the links to parents in the panel, which are not used: 't5' to 'p7'" in capsys.readouterr().err
    )
    assert np.mean(found[:, 5] != truth.alleles[:, 5]) < 0.04


@pytest.mark.parametrize("second", ["absent", "doubled"])
def test_sons_have_their_x_from_the_dam(family, impute, second):
    alleles = family[2].alleles.copy()
    alleles[-MARKERS:, ::2, 0] = alleles[-MARKERS:, ::2, 1]
    if second == "absent":
        alleles[-MARKERS:, ::2, 1] = -2
    truth = replace(family[2], alleles=alleles)
    errors = wrong(impute(truth.rows(CHIP))[0], truth)
    assert errors[-MARKERS:, ::2].mean() < 0.04
    assert errors.mean() < 0.05


def test_doubled_haploids_copy_both_lines(family, impute):
    panel, _, offspring = family
    gametes = panel.alleles[ROWS, FOUNDERS - 2 + origins(np.random.default_rng(1), len(ROWS), CHILDREN, 0.002), 0]
    truth = replace(offspring, alleles=gametes[..., None].repeat(2, axis=2))
    found, _ = impute(truth.rows(CHIP), FOUNDERS - 2, FOUNDERS - 1)
    assert wrong(found, truth).mean() < 0.02


@pytest.mark.parametrize("dams", [DAMS, -1])
def test_shallow_reads_are_called_from_the_parents(family, impute, tmp_path, dams):
    truth, rng = family[2], np.random.default_rng(2)
    depth = rng.poisson(0.4, truth.alleles.shape[:2])
    alt = rng.binomial(depth, truth.alleles.mean(axis=2))
    records = [
        f"{contig} {at} . A C . . . GT:AD " + " ".join(f"./.:{all - own},{own}" for all, own in zip(*row, strict=True))
        for (contig, at, *_), *row in zip(truth.sites, depth, alt, strict=True)
    ]
    found, _ = impute(write(tmp_path / "reads.vcf", " ".join(f"t{n}" for n in range(CHILDREN)), *records), SIRES, dams)
    assert np.mean(found[..., 0] != truth.alleles[..., 0]) < 0.03
    assert wrong(found, truth).mean() < 0.03 or np.max(dams) < 0  # no marker tells of another in this panel


def test_parents_among_the_targets_put_the_sires_haplotype_first(family, tmp_path):
    panel, folder, children = family
    both = replace(children, alleles=np.concatenate([children.alleles, panel.alleles[:, :26]], axis=1))
    rows = [
        f"t{child} t{CHILDREN + sire} t{CHILDREN + dam}\n"
        for child, (sire, dam) in enumerate(zip(SIRES, DAMS, strict=True))
    ]
    (pedigree := tmp_path / "pedigree.txt").write_text("".join(rows))
    targets = both.rows(slice(0, 2 * MARKERS, 2)).write(tmp_path / "targets.vcf")
    charf.impute(targets, tmp_path / "out.vcf", panel=folder, pedigree=pedigree, threads=1)
    found = np.array([one.genotype.array()[:CHILDREN, :2] for one in cyvcf2.VCF(tmp_path / "out.vcf")])
    assert np.mean(found[: 2 * MARKERS] != children.alleles[: 2 * MARKERS]) < 0.03

import numpy as np
import pytest
from simulated import biparental, hide, origins

from charf.methods.common import ld
from charf.methods.common.factors import refine_factors
from charf.methods.common.ld import best_partners, co_inheritance, strongest_partners


def linked_partners(dosage, count):
    return best_partners(co_inheritance(dosage), len(dosage), count)


@pytest.mark.parametrize("near", [0, 5])
def test_partners_are_the_most_correlated_markers(near, monkeypatch):
    monkeypatch.setattr(ld, "TILE_COLUMNS", 70)
    dosage = hide(biparental(80, 300, 0.1, inbred=False), 0.1, seed=1)
    means = np.ma.masked_less(dosage, 0).mean(axis=1, keepdims=True).data
    r2 = np.corrcoef(np.where(dosage < 0, means, dosage)) ** 2
    r2[np.abs(np.subtract.outer(np.arange(300), np.arange(300))) <= near] = 0
    partners = strongest_partners(dosage, 6, near=near)
    np.testing.assert_allclose(partners.r2, -np.sort(-r2, axis=1)[:, :6], atol=1e-5)
    np.testing.assert_allclose(partners.r2, np.take_along_axis(r2, partners.index, axis=1), atol=1e-5)


def test_a_band_finds_near_copies_and_leaves_far_ones():
    dosage = np.random.default_rng(0).integers(3, size=(600, 100)).astype(np.int8)
    dosage[128], dosage[599] = dosage[108], dosage[0]
    best = strongest_partners(dosage, 1, band=20).index[:, 0]
    assert (best[108], best[128]) == (128, 108)
    assert best[0] != 599
    assert strongest_partners(dosage, 1).index[0, 0] == 599


@pytest.mark.parametrize("find", [strongest_partners, linked_partners])
def test_markers_that_do_not_vary_have_no_partners(find):
    dosage = np.zeros((3, 60), np.int8)
    dosage[1] = -1
    assert (find(dosage, 4).index == -1).all()


def test_linked_partners_share_a_chromosome_where_ld_only_shows_families():
    rng = np.random.default_rng(0)
    chromosomes, length, families, children = 8, 60, 20, 20
    markers = chromosomes * length
    switches = np.where(np.arange(markers) % length, 0.005, 0.5)[:, None]
    parents = rng.integers(2, size=(markers, families, 2, 2))
    rows, family = np.arange(markers)[:, None], np.arange(families).repeat(children)
    gametes = [parents[rows, family, parent, origins(rng, markers, len(family), switches)] for parent in (0, 1)]
    dosage = hide(sum(gametes), 0.1, seed=1)
    by_ld, by_descent = (
        np.mean(find(dosage, 20).index // length == rows // length) for find in (strongest_partners, linked_partners)
    )
    assert by_ld < 0.4
    assert by_descent > 0.8


def test_refined_factors_converge_to_the_singular_vectors():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(200, 3)) * [9, 5, 3] @ rng.normal(size=(3, 50))).astype(np.float32)
    factors = rng.normal(size=(50, 5)).astype(np.float32)
    for _ in range(3):
        factors, variances = refine_factors(values, factors)
    _, singular, axes = np.linalg.svd(values)
    np.testing.assert_allclose(variances[:3], singular[:3] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(axes[:3] @ factors[:, :3]), np.eye(3), atol=1e-3)

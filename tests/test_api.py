import re

import numpy as np
import pandas as pd
import pytest

import charf


@pytest.fixture(scope="module")
def matrix(demo_vcf, read_dosage):
    return read_dosage(demo_vcf).T


def test_a_file_and_its_matrix_give_the_same_calls(demo_vcf, matrix, read_dosage, tmp_path):
    summary = charf.impute(demo_vcf, tmp_path / "out.vcf.gz", method="charf")
    assert summary.filled == (matrix < 0).sum()
    filled = charf.impute(matrix, method="charf", contig=np.repeat(["chr1", "chr2", "chr3"], 200))
    assert filled.dtype == matrix.dtype and (filled == read_dosage(tmp_path / "out.vcf.gz").T).all()


def test_columns_may_come_in_any_order(matrix):
    order = np.random.default_rng(0).permutation(600)
    shuffled = charf.impute(matrix[:, order], method="charf", position=order + 1)
    assert (shuffled == charf.impute(matrix, method="charf")[:, order]).all()


def test_a_frame_keeps_its_labels_and_is_not_changed():
    frame = pd.DataFrame({"a": [2, 2, None], "b": [0, None, 0]}, index=["x", "y", "z"])
    filled = charf.impute(frame, method="mode")
    assert filled.to_dict() == {"a": {"x": 2, "y": 2, "z": 2}, "b": {"x": 0, "y": 0, "z": 0}}
    assert frame.isna().sum().sum() == 2


@pytest.mark.parametrize("ploidy", [1, 2, 4])
def test_calls_dosages_and_probabilities_agree(ploidy):
    rng = np.random.default_rng(0)
    given = np.where(rng.random((40, 30)) < 0.2, np.nan, rng.binomial(ploidy, 0.3, (40, 30)))
    given[0], given[:, 0] = np.nan, np.nan
    calls, dosages, chances = (
        charf.impute(given, method="mode", ploidy=ploidy, returns=kind)
        for kind in ("calls", "dosages", "probabilities")
    )
    np.testing.assert_allclose(chances @ np.arange(ploidy + 1), dosages, atol=1e-6)
    assert (chances.argmax(axis=2) == calls)[1:, 1:].all() and (calls == given)[~np.isnan(given)].all()
    assert np.isnan(calls[0]).all() and np.isnan(calls[:, 0]).all() and np.isnan(dosages[0]).all()
    np.testing.assert_allclose(dosages[1:, 1:].mean(axis=0), np.nanmean(given[1:, 1:], axis=0), atol=0.02)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ([[0, 3], [1, -1]], {}, "Row 0, column 1 holds 3"),
        ([[0, 0.5], [1, np.nan]], {}, "Row 0, column 1 holds 0.5"),
        ([[0, 1], [-1, np.nan]], {}, "Row 1, column 0 holds -1.0"),
        ([[0, 257], [1, -1]], {}, "Row 0, column 1 holds 257"),
        ([0, 1, -1], {}, "samples x markers"),
        ([["A", "C"], ["A", "A"]], {}, "of numbers"),
        ([[0, 1], [1, -1]], {"position": [1]}, "one value for each of the 2 columns"),
        ([[0, 1], [1, -1]], {"metod": "mode"}, "Did you mean method?"),
        ("in.vcf", {}, "Name the file to write"),
        ("absent.vcf", {"output": "out.vcf"}, "absent.vcf"),
    ],
)
def test_bad_input_is_named(source, settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(charf.CharfError, match=re.escape(message)):
        charf.impute(source, **settings)

import shutil
from dataclasses import replace

import numpy as np
import pytest
from vcf_text import alleles, read, write

from charf import results
from charf.engine.costs import Size
from charf.engine.panel import Targets
from charf.evaluate.stand_ins import PanelTrial, Plan
from charf.genotypes import MISSING
from charf.io.result_tables import read_facts, read_table
from charf.io.store import Store
from charf.settings.stages import Evaluation

CHIP = slice(1, None, 2)


@pytest.fixture
def trial_of(charf, panel, tmp_path):
    def make(targets, mark="/"):
        store = tmp_path / f"{len(list(tmp_path.iterdir()))}.zarr"
        path = targets.write(tmp_path / "targets.vcf", mark) if hasattr(targets, "sites") else targets
        charf("convert", path, "-o", store, "--panel", panel)
        cohort = Targets(Store(store))
        return PanelTrial.of(Plan(0, cohort.windows[0], np.arange(3, 11), 600, 1, 0), cohort)

    return make


def test_stand_ins_leave_the_panel_lose_their_phase_and_take_the_chips_in_proportion(population, trial_of):
    reference, targets = population[0].alleles, population[1].rows(CHIP)
    calls = targets.alleles.copy()
    calls[::2, :2] = MISSING
    trial = trial_of(replace(targets, alleles=calls), "|")
    assert np.array_equal(trial.window.haplotypes.dense(), np.delete(reference, range(3, 11), axis=1).reshape(600, -1))
    assert np.array_equal(trial.truth, reference[trial.scored, 3:11].sum(axis=2))
    given = trial.block.dosage[:, :8]
    assert np.array_equal(given[given >= 0], reference[CHIP, 3:11].sum(axis=2)[given >= 0])
    assert np.count_nonzero((given >= 0).mean(axis=0) < 0.6) == 2
    assert trial.block.phase[:, 8:].any()
    assert not trial.block.phase[:, :8].any()

    assert len(trial.hidden) == 15
    assert (trial.block.dosage[trial.hidden] == MISSING).all()
    calls[trial.hidden] = np.where(calls[trial.hidden] < 0, MISSING, 1 - calls[trial.hidden])
    other = trial_of(replace(targets, alleles=calls), "|")
    assert np.array_equal(other.block.dosage, trial.block.dosage)
    assert np.array_equal(other.block.phase, trial.block.phase)


def test_stand_ins_get_reads_of_their_own_genotypes_at_the_targets_depth(population, trial_of, tmp_path):
    truth, rng = population[1], np.random.default_rng(0)
    depth = rng.poisson(np.broadcast_to([0.5] * 4 + [2] * 4, (600, 8)))
    alt = rng.binomial(depth, truth.alleles.mean(axis=2))
    records = [
        f"1 {site[1]} . {site[2]} {site[3]} . . . GT:AD " + " ".join(map("./.:{},{}".format, total - own, own))
        for site, total, own in zip(truth.sites, depth, alt, strict=True)
    ]
    trial = trial_of(write(tmp_path / "reads.vcf", "a b c d e f g h", *records))
    reads = trial.block.reads[trial.scored, :8]
    assert np.sort(reads.sum(axis=2).mean(axis=0)) == pytest.approx([0.5] * 4 + [2] * 4, rel=0.2)
    assert reads[trial.truth == 2, 1].sum() > 30 * reads[trial.truth == 2, 0].sum()
    assert (trial.block.dosage == MISSING).mean() > 0.95
    assert not trial.block.reads[trial.hidden].any()
    assert not trial.block.likelihood[trial.hidden].any()
    assert trial.run().outcomes["wrong"].mean() < 0.05


def test_the_stated_error_is_the_real_one_even_for_targets_far_from_the_panel(population, charf, panel, tmp_path):
    truth = population[1]
    mutated = np.random.default_rng(1).random(truth.alleles.shape) < 0.1
    truth, work = replace(truth, alleles=truth.alleles ^ mutated), tmp_path / "work"
    targets = truth.rows(CHIP).write(tmp_path / "targets.vcf")
    charf("impute", targets, "-o", tmp_path / "out.vcf", "--panel", panel, "--work", work)
    charf("evaluate", work / "store.zarr", "--run", work / "run", "-o", tmp_path, "--repeats=3")
    called = np.array([[sum(alleles(call)) for call in record.calls] for record in read(tmp_path / "out.vcf").records])
    real = np.mean((called != truth.alleles.sum(axis=2))[::2])
    (row,) = read_table(tmp_path / results.BENCHMARK).to_dict("records")
    assert (row["method"], 1 - row["accuracy"]) == ("panel", pytest.approx(real, rel=0.35))
    kinds = read_table(tmp_path / results.BY_KIND).set_index("kind")
    assert kinds["calls"]["untyped"] == 300 * 8
    assert read_facts(tmp_path / results.EVALUATION_FACTS)["panel"]["matching"]["matched"] == 300
    charf("quality", work / "store.zarr", work / "run", "-o", tmp_path)
    charf("report", tmp_path)
    page = (tmp_path / results.REPORT).read_text()
    for words in ("Expected error at untyped sites", "further from the panel", "Records matched to the panel"):
        assert words in page
    assert "real gaps" not in page


def test_the_stated_error_holds_on_x_with_males(population, charf, tmp_path):
    def on_x(calls, share):
        given = calls.alleles ^ (np.random.default_rng(1).random(calls.alleles.shape) < share)
        given[:, ::2, 1] = -2
        return replace(calls, sites=[("X", *site[1:]) for site in calls.sites], alleles=given)

    truth, work = on_x(population[1], 0.05), tmp_path / "work"
    files = truth.rows(CHIP).write(tmp_path / "targets.vcf"), on_x(population[0], 0.05).write(tmp_path / "p.vcf", "|")
    charf("impute", files[0], "-o", tmp_path / "out.vcf", "--panel", files[1], "--work", work)
    charf("evaluate", work / "store.zarr", "--run", work / "run", "-o", tmp_path, "--repeats=3")
    called = np.array([[sum(alleles(call)) for call in record.calls] for record in read(tmp_path / "out.vcf").records])
    real = np.mean((called != truth.alleles.clip(0).sum(axis=2))[::2])
    assert 1 - read_table(tmp_path / results.BENCHMARK)["accuracy"][0] == pytest.approx(real, rel=0.25)


@pytest.mark.skipif(not shutil.which("beagle"), reason="Beagle is not installed")
def test_beagle_gets_the_same_panel_and_stand_ins(population, charf, panel, tmp_path):
    targets = population[1].rows(CHIP).write(tmp_path / "targets.vcf")
    charf("evaluate", targets, "--panel", panel, "-o", tmp_path, "--compare=knn,beagle", "--repeats=1")
    own, beagle = read_table(tmp_path / results.BENCHMARK).to_dict("records")
    assert (beagle["method"], beagle["hidden_calls"]) == ("beagle", own["hidden_calls"])
    assert beagle["accuracy"] > 0.9


def test_the_cost_counts_the_second_run_on_shallow_reads():
    size = Size(1000, 1000, 1, 1000, has_reads=True)
    first, both = (size.evaluating(methods, Evaluation()).cpu_seconds for methods in (["knn"], ["knn", "knn"]))
    assert both == pytest.approx(1.5 * first)

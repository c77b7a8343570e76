import json
import os
import shutil
import signal

import numpy as np
import pytest
from simulated import biparental, hide, pedigree

from charf import cli, results
from charf.engine.executors import isolated
from charf.engine.run import Run
from charf.errors import CharfError
from charf.evaluate.benchmark import Benchmark
from charf.evaluate.trials import Trial
from charf.evaluate.usage import peak_memory_mb
from charf.io.result_tables import read_table
from charf.methods import MethodSettings
from charf.settings.stages import Grid, Scenario

needs_beagle = pytest.mark.skipif(not shutil.which("beagle"), reason="Beagle is not installed")


def gaps(kind, shape):
    rng = np.random.default_rng(5)
    if kind == "uneven":
        return np.minimum(0.95, 0.3 * rng.gamma(2, 1 / 2, (shape[0], 1)) * rng.gamma(4, 1 / 4, shape[1]))
    return np.outer(np.arange(shape[0]) % 8 != 0, rng.random(shape[1]) < 0.5) if kind == "chip" else 0.1


@pytest.mark.parametrize("kind", ["random", "uneven", "chip"])
def test_the_stated_error_is_that_of_the_calls_really_filled(make_store, finished_run, charf, tmp_path, kind):
    truth = biparental(300, 600, recombination=0.04)
    store = make_store(hide(truth, gaps(kind, truth.shape)))
    run = finished_run(store, "blend-fast")
    fills = Run(store.path, run).fills.read(0, 600)
    true_error = np.mean(fills.probability.reshape(-1, 3).argmax(axis=1) != truth[fills.variant, fills.sample])

    repeats = 10 if kind == "chip" else "auto"  # ten samples stand in for a chip, so three leave more than a tenth open
    charf("evaluate", store.path, "--run", run, "-o", tmp_path, "--compare", "mode", "--repeats", repeats)
    table = read_table(tmp_path / results.BENCHMARK)
    assert table["method"].tolist() == ["blend-fast", "mode"]
    assert 1 - table["accuracy"][0] == pytest.approx(true_error, rel=0.1)
    assert table["p_value"][1] < 1e-4


@pytest.mark.parametrize("method", ["blend", "charf", "knn", "svd"])
def test_hidden_calls_reach_no_method_and_no_search(make_store, method):
    given = hide(pedigree(20, 40, 200), 0.05)

    def predictions(dosage):
        store = make_store(dosage)
        trial = Trial.plan(store, Scenario("own", 0.3), 10**9, 0)
        grid = Grid(grid_window_sizes=(1, 2, 3, 4), grid_stacked_windows=(1, 2))
        entry = Benchmark(store, MethodSettings(), grid, 1).run([method], [trial])[method]
        return entry.outcomes, trial.source.reveal(0, 200)[1]

    outcomes, hidden = predictions(given)
    other_outcomes, _ = predictions(np.where(hidden, (given + 1) % 3, given))
    assert len(outcomes) == hidden.sum()
    assert (outcomes["true_share"] != other_outcomes["true_share"]).all()
    assert np.array_equal(outcomes["dosage_share"], other_outcomes["dosage_share"])


def test_a_sweep_leaves_the_benchmark_one_row_for_each_method(make_store, charf, tmp_path):
    store = make_store(hide(biparental(80, 200, 0.03), 0.05))
    flags = "--method charf --compare mode,charf --patterns mcar,mnar --rates 0.1,0.6 --repeats 2"
    charf("evaluate", store.sources[0], "-o", tmp_path, *flags.split())
    assert read_table(tmp_path / results.BENCHMARK)["method"].tolist() == ["charf", "mode"]
    sweep = read_table(tmp_path / results.SWEEP).set_index(["method", "pattern", "rate"])["accuracy"]
    assert len(sweep) == 2 * 5
    assert sweep["charf", "mcar", 0.1] > sweep["charf", "mcar", 0.6] > sweep["charf", "mnar", 0.6]
    assert len(read_table(tmp_path / results.REPEATS)) == 2 * 5 * 2


def test_threads_change_no_score(make_store, charf, tmp_path):
    store = make_store(hide(biparental(60, 400), 0.1), contig=np.repeat(["1", "2", "3"], [150, 130, 120]))
    tables = []
    for threads in (1, 3):
        charf(
            "evaluate", store.path, "-o", tmp_path, "--method=charf", "--compare=", "--repeats=2", "--threads", threads
        )
        tables.append(read_table(tmp_path / results.BENCHMARK).drop(columns=["cpu_seconds", "peak_memory_mb"]))
    assert tables[0].equals(tables[1])


def test_the_grids_best_pair_is_used(make_store, charf, tmp_path):
    store = make_store(hide(biparental(120, 300), 0.1))
    charf("tune", store.path, "-o", tmp_path, "--grid-window-sizes=1,6", "--grid-stacked-windows=0,2")
    grid = read_table(tmp_path / results.GRID)
    (best,) = grid[grid["best"]].to_dict("records")
    assert best["accuracy"] == grid["accuracy"].max() > grid["accuracy"][0] + 0.2  # a lone marker has no evidence

    charf("fit", store.path, "-o", tmp_path / "run", "--method=charf", "--tuned", tmp_path / results.TUNED)
    settings = Run(store.path, tmp_path / "run").settings
    assert (settings.window_size, settings.stacked_windows) == (best["window_size"], best["stacked_windows"])


@pytest.mark.parametrize("calls", [[["0/0", "./."]], [["./.", "./."]] * 3, [["0/1"], ["1/1"]]])
def test_a_cohort_with_nothing_to_hide_gets_no_figure(make_store, finished_run, charf, tmp_path, calls):
    store = make_store(calls)
    run = finished_run(store, "mode")
    charf("evaluate", store.path, "--run", run, "-o", tmp_path, "--compare=charf", "--grid-window-sizes=1,2")
    charf("tune", store.path, "-o", tmp_path)
    charf("quality", store.path, run, "-o", tmp_path)
    charf("report", tmp_path)
    assert read_table(tmp_path / results.BENCHMARK)["accuracy"].isna().all()
    assert json.loads((tmp_path / results.TUNED).read_text())["window_size"] == 1
    assert "too few known calls" in (tmp_path / results.REPORT).read_text()


@needs_beagle
def test_beagle_is_scored_on_a_cohort_that_it_would_refuse_as_it_is(make_store, charf, tmp_path):
    calls = np.array(["0/0", "0/2", "2/2", "./."])[hide(biparental(60, 240), 0.05)]
    calls[:, :10] = calls[:, :10].astype("U1")  # haploid samples
    calls[7] = "./."
    contig = ["1"] * 236 + ["a", "b", "c", "d"]
    store = make_store(calls, contig=contig, position=np.arange(240) // 2 * 10_000, alt="C,G")
    charf("evaluate", store.path, "-o", tmp_path, "--method=mode", "--compare=beagle", "--repeats=1")
    mode, beagle = read_table(tmp_path / results.BENCHMARK).to_dict("records")
    assert beagle["hidden_calls"] == mode["hidden_calls"] > 300
    assert beagle["accuracy"] > 0.93 > 0.7 > mode["accuracy"]
    assert beagle["cpu_seconds"] > 0


@pytest.mark.parametrize(("ploidy", "cause"), [(2, "not installed"), (4, "ploidy 4")])
def test_beagle_is_refused_with_the_cause(make_store, tmp_path, monkeypatch, capsys, ploidy, cause):
    store = make_store(biparental(10, 20), ploidy)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli.run(["evaluate", str(store.path), "-o", str(tmp_path / "out"), "--compare=beagle"]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flag", "message"), [("--rates=10", "at most 0.9"), ("--patterns=mcr", "Did you mean"), ("--compare=kn", "knn")]
)
def test_a_bad_setting_is_named(tmp_path, capsys, flag, message):
    assert cli.run(["evaluate", "cohort.vcf", "-o", str(tmp_path), flag]) == 1
    assert message in capsys.readouterr().err


def allocate():
    before = peak_memory_mb()
    np.ones(100 * 2**20, np.uint8)
    return peak_memory_mb() - before


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_each_isolated_method_has_its_own_peak_memory():
    assert [isolated(allocate, "it") for _ in range(2)] == pytest.approx([100, 100], abs=15)


def test_a_killed_method_is_reported():
    with pytest.raises(CharfError, match="knn was killed"):
        isolated(die, "knn")

import gzip
import subprocess
import sys

import pytest

import charf
from charf import cli
from charf.files import writing

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"


def run(*words):
    return cli.run([str(word) for word in words])


def test_impute_fills_the_gaps_from_linkage_and_leaves_only_its_output(demo_vcf, demo_truth, read_dosage, tmp_path):
    given, truth = read_dosage(demo_vcf), read_dosage(demo_truth)
    errors = {}
    for method in ("mode", "charf"):
        assert run("impute", demo_vcf, "-o", tmp_path / "out.vcf.gz", "--method", method) == 0
        filled = read_dosage(tmp_path / "out.vcf.gz")
        assert (filled >= 0).all() and (filled == given)[given >= 0].all()
        errors[method] = (filled != truth)[given < 0].mean()
    assert errors["charf"] < 0.8 * errors["mode"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.vcf.gz", "out.vcf.gz.csi"]


def test_stages_parts_and_threads_change_no_byte(demo_vcf, tmp_path):
    store, fitted, whole, staged = (tmp_path / name for name in ("store", "run", "whole.vcf", "staged.vcf"))
    assert run("impute", demo_vcf, "-o", whole, "--method=charf", "--threads=1") == 0
    assert run("convert", demo_vcf, "-o", store) == 0
    assert run("fit", store, "-o", fitted, "--method=charf") == 0
    assert run("predict", store, fitted, "--part=2/2", "--threads=12") == 0
    assert run("export", store, fitted, "-o", staged) == 1 and not staged.exists()
    assert run("predict", store, fitted, "--part=1/2", "--threads=3") == 0
    assert run("export", store, fitted, "-o", staged, "--threads=3") == 0
    assert staged.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, [], "in.vcf: no such file"),
        ("sample,yield\nA,3\n", [], "in.vcf"),
        (f"{HEADER}\n1\t1\t.\tA\tC\t.\t.\t.\n", [], "no samples"),
        (f"{HEADER}\tFORMAT\tA\n1\t1\t.\tA\tC\t.\t.\t.\tDP\t3\n", [], "gt"),
        ("truncated", [], "truncated"),
        ("whole", ["--method=chraf"], "did you mean charf?"),
        ("whole", ["--window-size=0"], "--window-size must be auto or a whole number from 1"),
        ("whole", ["--threads=0"], "--threads must be"),
        ("whole", ["-o", "out.txt"], "must end in"),
        ("whole", ["-o", "in.vcf"], "is the input"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(demo_vcf, tmp_path, monkeypatch, capfd, content, flags, cause):
    monkeypatch.chdir(tmp_path)
    packed = demo_vcf.read_bytes()
    if content:
        forms = {"whole": packed, "truncated": packed[: len(packed) // 2]}
        (tmp_path / "in.vcf").write_bytes(forms.get(content, content.encode()))
    assert run("impute", "in.vcf", "-o", "out.vcf.gz", "--method=mode", "--quiet", *flags) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("charf: error: ") and cause in line.lower()
    assert [path.name for path in tmp_path.iterdir()] == (["in.vcf"] if content else [])


def test_a_second_run_on_one_output_is_refused(demo_vcf, tmp_path, capsys):
    with writing(tmp_path / "out.vcf.gz"):
        assert run("impute", demo_vcf, "-o", tmp_path / "out.vcf.gz") == 1
    assert "in use by another charf run" in capsys.readouterr().err


def test_fit_leaves_a_folder_of_other_files_alone(demo_vcf, tmp_path, capsys):
    assert run("convert", demo_vcf, "-o", tmp_path / "store") == 0
    assert run("fit", tmp_path / "store", "-o", tmp_path) == 1
    assert "holds other files" in capsys.readouterr().err


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as exit:
        run(command, "--help")
    assert exit.value.code == 0 and f"charf {command}" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["--version"], ["impute", "--help"]])
def test_help_loads_no_heavy_library(words):
    answer = subprocess.run([sys.executable, "-X", "importtime", "-m", "charf", *words], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in answer.stderr.splitlines()}
    assert "argparse" in loaded and not loaded & {"numpy", "numba", "dask", "zarr"}
    assert answer.stdout.startswith((f"charf {charf.__version__}\n", "usage: charf impute"))


@pytest.mark.parametrize("ploidy", [1, 2, 4])
def test_simulate_makes_the_cohort_asked_for(tmp_path, ploidy):
    flags = ["--samples=50", "--markers=401", "--chromosomes=2", f"--ploidy={ploidy}", "--missing=0.3"]
    assert run("simulate", "-o", tmp_path / "cohort.vcf.gz", *flags) == 0
    with gzip.open(tmp_path / "cohort.vcf.gz", "rt") as lines:
        records = [line.split() for line in lines if not line.startswith("#")]
    calls = [call for record in records for call in record[9:]]
    assert (len(records), len(calls), {record[0] for record in records}) == (401, 401 * 50, {"chr1", "chr2"})
    assert {len(call.split("/")) for call in calls} == {ploidy} and all(record[3] != record[4] for record in records)
    assert sum("." in call for call in calls) / len(calls) == pytest.approx(0.3, abs=0.02)

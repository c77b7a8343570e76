import pytest

import charf
from charf.engine import run as runs
from charf.engine.run import Run, part_of
from charf.methods.seam import Layout, Span


@pytest.fixture
def impute(tmp_path, monkeypatch):
    """Imputes to one output and returns how many blocks it computed. It can be interrupted after some."""
    fill = Run.fill

    def impute(source, interrupt_after=None, **settings):
        done = []

        def counted(run, span):
            if interrupt_after is not None and len(done) >= interrupt_after:
                raise KeyboardInterrupt
            fill(run, span)
            done.append(span)

        monkeypatch.setattr(Run, "fill", counted)
        charf.impute(source, tmp_path / "out.vcf", **{"method": "charf", "threads": 1, **settings})
        return len(done)

    return impute


@pytest.fixture
def interrupted(impute, demo_vcf, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        impute(demo_vcf, interrupt_after=2)
    assert not (tmp_path / "out.vcf").exists()


def test_a_rerun_does_only_the_rest(interrupted, impute, demo_vcf, tmp_path):
    assert impute(demo_vcf) == 1
    resumed = (tmp_path / "out.vcf").read_bytes()
    assert impute(demo_vcf) == 3
    assert (tmp_path / "out.vcf").read_bytes() == resumed


@pytest.mark.parametrize("change", [{"seed": 1}, {"window_size": 2}, {"method": "mode"}, {"min_depth": 2}])
def test_other_settings_reuse_no_block(interrupted, impute, demo_vcf, change):
    assert impute(demo_vcf, **change) == 3


def test_other_input_reuses_no_block(interrupted, impute, demo_truth):
    assert impute(demo_truth) == 3


def test_other_code_reuses_no_block(interrupted, impute, demo_vcf, monkeypatch):
    monkeypatch.setattr(runs, "_code_digest", lambda: "upgraded")
    assert impute(demo_vcf) == 3


def test_a_named_work_folder_serves_other_output_settings(impute, demo_vcf, tmp_path):
    assert impute(demo_vcf, work=tmp_path / "work") == 3
    assert impute(demo_vcf, work=tmp_path / "work", gp=False, min_probability=0.9) == 0


def test_a_run_refuses_another_store(demo_vcf, demo_truth, tmp_path):
    for name, source in (("a", demo_vcf), ("b", demo_truth)):
        charf.impute(source, tmp_path / "out.vcf", method="mode", work=tmp_path / name)
    with pytest.raises(charf.CharfError, match="fitted to other data"):
        Run(tmp_path / "a/store.zarr", tmp_path / "b/run")


@pytest.mark.parametrize("parts", [1, 2, 3, 7, 50])
def test_parts_cover_each_span_once_and_are_even(parts):
    spans = [Span(0, length, 0, 0, Layout.CHROMOSOME) for length in [100, 3, 60, 80, 1, 100, 90] * 3]
    shares = [part_of(spans, part, parts) for part in range(1, parts + 1)]
    assert [span for share in shares for span in share] == spans
    assert max(sum(map(len, share)) for share in shares) <= sum(map(len, spans)) / parts + 100

import shutil
from dataclasses import replace

import cyvcf2
import distributed
import numpy as np
import pytest
from vcf_text import alleles, genotypes_in_order, numbers, read, write

import charf as api
from charf import CharfError
from charf.engine import panel as engine
from charf.engine import run as runs
from charf.io.formats import source
from charf.io.panel import prepare, untyped

CHIP = slice(1, None, 3)
OTHER_STRAND = str.maketrans("ACGT", "TGCA")


@pytest.fixture
def impute(tmp_path, panel):
    def run(targets, panel=panel, name="out.vcf", mark="/", **settings):
        path = targets.write(tmp_path / "targets.vcf", mark) if hasattr(targets, "sites") else targets
        run.summary = api.impute(path, tmp_path / name, panel=panel, **{"threads": 1, "method": "mode"} | settings)
        return read(tmp_path / name) if ".vcf" in name else tmp_path / name

    return run


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(engine, "window_lengths", lambda *_: (50, 25))
    monkeypatch.setattr(untyped, "PIECE_VARIANTS", 7)
    monkeypatch.setattr(source, "SPAN_BYTES", 2_000)
    monkeypatch.setattr(prepare, "CHUNK_VARIANTS", 64)


def haplotypes(vcf):
    return np.array([[alleles(call) for call in record.calls] for record in vcf.records])


def sites(vcf):
    return [(record.site[0], int(record.site[1]), *record.site[3:5]) for record in vcf.records]


def test_targets_get_the_panels_variants_and_keep_their_calls(population, impute):
    truth = population[1]
    out = impute(truth.rows(CHIP))
    assert (out.samples, sites(out)) == ([f"t{n}" for n in range(8)], truth.sites)
    assert [("TYPED" in r.info, "IMPUTED" in r.info) for r in out.records] == [
        (n % 3 == 1, n % 3 != 1) for n in range(600)
    ]
    assert all("|" in call for record in out.records for call in record.field("GT"))
    assert np.array_equal(haplotypes(out)[CHIP].sum(axis=2), truth.alleles[CHIP].sum(axis=2))
    assert np.mean(haplotypes(out).sum(axis=2) != truth.alleles.sum(axis=2)) < 0.01
    for record, called in zip(out.records, haplotypes(out), strict=True):
        assert float(record.info["AF"]) == pytest.approx(called.mean())
        probability = np.array([numbers(call["GP"]) for call in record.calls])
        assert probability.sum(axis=1) == pytest.approx(1, abs=0.002)
        assert np.array_equal(probability.argmax(axis=1), called.sum(axis=1))
        assert numbers(",".join(record.field("DS"))) == pytest.approx(probability @ [0, 1, 2], abs=0.003)
    assert (impute.summary.untyped_sites, impute.summary.findings.panel["matched"]) == (400, 200)


def test_untyped_variants_follow_the_targets_own_phase_through_all_windows(population, impute, small_pieces, tmp_path):
    reference, truth = population
    out = impute(truth.rows(CHIP), reference.write(tmp_path / "panel.vcf", "|"), mark="|")
    assert sites(out) == truth.sites
    assert np.array_equal(haplotypes(out)[CHIP], truth.alleles[CHIP])
    assert np.mean(haplotypes(out) != truth.alleles) < 0.01


def test_phase_is_joined_between_windows(population, impute, small_pieces):
    truth = population[1].alleles
    found = haplotypes(impute(population[1].rows(CHIP)))
    assert np.minimum(*((found != order).mean(axis=(0, 2)) for order in (truth, truth[..., ::-1]))).max() < 0.03


def test_result_is_the_same_in_stages_parts_and_threads(population, impute, panel, charf, small_pieces, tmp_path):
    targets = population[1].rows(CHIP)
    targets = replace(
        targets, alleles=np.where(np.random.default_rng(0).random((200, 8, 1)) < 0.1, -1, targets.alleles)
    )
    whole = impute(targets)
    assert "." not in "".join(whole.field("GT"))
    store, run = tmp_path / "store", tmp_path / "run"
    charf("convert", tmp_path / "targets.vcf", "-o", store, "--panel", panel)
    charf("fit", store, "-o", run)
    for part in ("3/3", "1/3", "2/3"):
        charf("predict", store, run, "--part", part, "--threads=2")
    windows = sorted(run.glob("fills-*/window.*"))
    assert len(windows) == 4
    windows[1].write_bytes(b"cut short")
    kept = windows[0].stat().st_mtime_ns
    charf("predict", store, run)
    charf("export", store, run, "-o", tmp_path / "staged.vcf.gz", "--threads=3")
    assert read(tmp_path / "staged.vcf.gz").records == whole.records
    assert windows[0].stat().st_mtime_ns == kept
    assert [record.POS for record in cyvcf2.VCF(tmp_path / "staged.vcf.gz")("1:300000-303000")] == [
        300_000,
        301_000,
        302_000,
        303_000,
    ]


def test_result_is_the_same_on_a_cluster(population, impute, small_pieces):
    targets = population[1].rows(CHIP)
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **where) as local:
        assert impute(targets, scheduler=local.scheduler_address).records == impute(targets).records


def test_targets_on_two_chips(population, impute, tmp_path):
    truth = population[1]
    first = replace(truth, alleles=truth.alleles[:, :4]).rows(CHIP).write(tmp_path / "a.vcf")
    second = replace(truth, alleles=truth.alleles[:, 4:], prefix="u").rows(slice(0, None, 5)).write(tmp_path / "b.vcf")
    out = impute([first, second])
    assert sites(out) == truth.sites
    assert np.mean(haplotypes(out).sum(axis=2) != truth.alleles.sum(axis=2)) < 0.01


@pytest.mark.parametrize("own_sites", [False, True])
def test_shallow_reads_are_called_from_the_panel_and_kept(population, impute, small_pieces, tmp_path, own_sites):
    truth, rng = population[1], np.random.default_rng(0)
    depth = rng.poisson(1, (300, 8))
    alt = rng.binomial(depth, truth.alleles[::2].mean(axis=2))
    counts = [[f"{total - own},{own}" for total, own in zip(*row, strict=True)] for row in zip(depth, alt, strict=True)]
    records = [
        f"1 {at} . {ref} {other} . . . GT:AD ./.:{' ./.:'.join(row)}"
        for (_, at, ref, other), row in zip(truth.sites[::2], counts, strict=True)
    ]
    shared = (np.arange(600) % 20 != 10) | (not own_sites)
    reference = population[0].rows(shared).write(tmp_path / "panel.vcf", "|")
    out = impute(write(tmp_path / "reads.vcf", "a b c d e f g h", *records), reference)
    assert [record.field("AD") for record in out.records[::2]] == counts
    assert np.mean((haplotypes(out).sum(axis=2) != truth.alleles.sum(axis=2))[shared]) < 0.03


def test_one_target_has_its_gaps_filled_from_the_panel(population, impute, monkeypatch):
    monkeypatch.setattr(runs.methods, "fit", None)  # nothing needs it
    truth = replace(population[1], alleles=population[1].alleles[:, :1])
    given = truth.rows(CHIP).alleles.copy()
    given[::10] = -1
    out = impute(replace(truth.rows(CHIP), alleles=given))
    assert (impute.summary.filled, impute.summary.uncalled_sites) == (20, 0)
    assert np.mean(haplotypes(out).sum(axis=2) != truth.alleles.sum(axis=2)) < 0.01
    assert np.median([float(record.info["R2"]) for record in out.records]) > 0.8


def test_other_spellings_of_the_targets_give_the_same_result(population, impute):
    targets = population[1].rows(CHIP)
    clean, changed, given = impute(targets), [], targets.alleles.copy()
    for row, (_, position, ref, alt) in enumerate(targets.sites):
        if row % 4 == 0:
            ref, alt, given[row] = alt, ref, 1 - given[row]
        changed.append(("chr1", position, ref.translate(OTHER_STRAND), alt.translate(OTHER_STRAND)))
    assert impute(replace(targets, sites=changed, alleles=given)).records == clean.records
    counts = impute.summary.findings.panel
    ambiguous = sum(ref.translate(OTHER_STRAND) == alt for *_, ref, alt in targets.sites)
    assert [counts[name] for name in ("matched", "swapped", "flipped", "flipped_by_ld", "renamed_contigs")] == [
        200,
        50,
        200,
        ambiguous,
        1,
    ]


def test_sites_and_contigs_that_the_panel_lacks_are_filled_by_the_method(population, impute):
    targets = population[1].rows(CHIP)
    own = [
        ("1", 5, "A", "C"),
        ("1", 50_500, "A", "C"),
        ("1", 52_000, "AT", "A"),
        ("1", 900_000, "A", "C"),
        ("2", 7, "A", "C"),
    ]
    calls = np.ones((5, 8, 2), np.int8)
    calls[:, 0], calls[:, 1] = -1, [0, 1]
    out = impute(replace(targets, sites=targets.sites + own, alleles=np.concatenate([targets.alleles, calls])))
    assert sorted(sites(out)) == sorted(population[1].sites + own)
    lacking = [record for record in out.records if "TYPED_ONLY" in record.info]
    assert [record.field("GT")[0] for record in lacking] == ["1|1"] * 5
    counts = impute.summary.findings.panel
    assert (counts["absent"], counts["other_alleles"], counts["own_contigs"]) == (4, 1, 1)


def test_sites_that_the_panel_lacks_are_phased_by_the_cohort(population, impute, tmp_path):
    reference, _ = population
    own = np.arange(600) % 12 == 1
    truth = replace(reference, prefix="t")
    out = impute(truth.rows(CHIP), reference.rows(~own).write(tmp_path / "panel.vcf", "|"))
    found, true = (np.diff(calls, axis=2)[..., 0] for calls in (haplotypes(out), truth.alleles))
    agreement = found * true
    with_neighbour = agreement[own] * agreement[np.roll(own, 3)]
    assert np.count_nonzero(with_neighbour < 0) < 0.1 * np.count_nonzero(with_neighbour)


@pytest.mark.parametrize("is_typed", [False, True])
def test_multiallelic_variants_stay_whole(population, impute, tmp_path, is_typed):
    def with_third_allele(calls):
        merged = calls.alleles.copy()
        merged[1::6] = np.where(merged[1::6], 1 + calls.alleles[3::6], 0)
        named = [(*site[:2], "A", "C,ATT") if row % 6 == 1 else site for row, site in enumerate(calls.sites)]
        return replace(calls, sites=named, alleles=merged)

    reference, truth = map(with_third_allele, population)
    given = truth.alleles.copy()
    given[1::12, :4] = -1
    targets = replace(truth, alleles=given).rows(slice(is_typed, None, 3))
    out = impute(targets, reference.write(tmp_path / "panel.vcf", "|"))
    assert sites(out) == truth.sites
    assert np.mean(np.sort(haplotypes(out)[1::12, :4]) != np.sort(truth.alleles[1::12, :4])) < 0.01
    for call in (call for record in out.records[1::6] for call in record.calls):
        assert genotypes_in_order(3, 2)[np.argmax(numbers(call["GP"]))] == tuple(sorted(alleles(call)))
        assert sum(numbers(call["GP"])) == pytest.approx(1, abs=0.004)
    with pytest.raises(CharfError, match="cannot hold the"):
        impute(targets, tmp_path / "panel.vcf", "out.bed")


def test_split_and_joint_records_meet(population, impute, tmp_path):
    def with_sites(calls, name, mark, *records):
        text = calls.write(tmp_path / name, mark).read_text()
        count = calls.alleles.shape[1] // 2
        extra = [
            f"1 {at} . {ref} {alt} . . . GT {' '.join([f'0{mark}0 0{mark}1'] * count)}\n" for at, ref, alt in records
        ]
        (tmp_path / name).write_text(text + "".join(extra).replace(" ", "\t"))
        return tmp_path / name

    joint = [(1100, "A", "C,G"), (1200, "A", "C"), (1200, "A", "G"), (1300, "A", "C,G"), (1400, "A", "AT")]
    given = [(1100, "A", "C"), (1100, "A", "G"), (1200, "A", "C,G"), (1300, "A", "G"), (1400, "AT", "A")]
    reference = with_sites(population[0], "panel.vcf", "|", *joint)
    out = impute(with_sites(population[1].rows(CHIP), "given.vcf", "/", *given), reference)
    assert [site[1:] for site in sites(out)[1:7]] == [*given[:3], joint[3], given[4], joint[4]]
    assert sorted(alleles(out.records[4].calls[1])) == [0, 2]


def test_males_are_haploid_past_the_pseudoautosomal_region(population, impute, tmp_path):
    def on_x(calls):
        given = calls.alleles.copy()
        given[102:, ::2, 1] = -2
        return replace(calls, sites=[("X", *site[1:]) for site in calls.sites], alleles=given)

    reference, truth = map(on_x, population)
    out = impute(truth.rows(CHIP), reference.write(tmp_path / "panel.vcf", "|"))
    found = np.array([[[*alleles(call), -2][:2] for call in record.calls] for record in out.records])
    assert np.array_equal(found == -2, truth.alleles == -2)
    assert np.mean(found[102:, ::2, 0] != truth.alleles[102:, ::2, 0]) < 0.01
    assert len(numbers(out.records[300].calls[0]["GP"])) == 2
    males = replace(truth, alleles=truth.alleles[:, ::2]).rows(slice(103, None, 3))
    males = replace(males, sites=[("23", *site[1:]) for site in males.sites])
    assert haplotypes(impute(males, tmp_path / "panel.vcf")).shape == (600, 4, 1)


def test_filters_and_switches_reach_untyped_variants(population, impute):
    targets = population[1].rows(CHIP)
    whole, out = impute(targets), impute(targets, min_maf=0.3, min_r2=0.5, gp=False, ds=False)
    passing = [r for r in whole.records if 0.3 <= float(r.info["AF"]) <= 0.7 and float(r.info["R2"]) >= 0.5]
    assert 50 < len(passing) < 550
    assert [(r.site, r.field("GT")) for r in out.records] == [(r.site, r.field("GT")) for r in passing]
    assert {tuple(call) for record in out.records for call in record.calls} == {("GT", "IMP")}
    assert impute.summary.dropped_sites == 600 - len(passing)


@pytest.mark.parametrize("name", ["out.bcf", "out.bed", "out.hmp.txt"])
def test_every_format_has_the_same_calls(population, impute, tmp_path, name):
    targets = population[1].rows(CHIP)
    expected = impute(targets)
    api.impute(impute(targets, name=name), tmp_path / "back.vcf", threads=1)
    back = read(tmp_path / "back.vcf")
    assert sites(back) == sites(expected)
    assert np.array_equal(haplotypes(back).sum(axis=2), haplotypes(expected).sum(axis=2))


def test_dosage_matrix_has_the_untyped_variants(population, impute, charf, small_pieces, tmp_path):
    out = impute(population[1].rows(CHIP), work=tmp_path / "work", min_maf=0.2)
    run = tmp_path / "work/store.zarr", tmp_path / "work/run"
    charf("dosage", *run, "-o", tmp_path / "out.csv", "--format=gwaspoly", "--min-maf=0.2")
    rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()[1:]]
    assert [row[0] for row in rows] == [f'"1:{record.site[1]}"' for record in out.records]
    dosages = np.array([record.field("DS") for record in out.records], float)
    assert np.array([row[3:] for row in rows], float) == pytest.approx(dosages, abs=0.007)


def test_sample_without_calls_stays_missing(population, impute):
    targets = population[1].rows(CHIP)
    out = impute(replace(targets, alleles=np.where(np.arange(8)[:, None] == 2, -1, targets.alleles)))
    assert {record.field("GT")[2] for record in out.records} == {"./."}


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda contig, at: (contig, at + 17), "0 of 200 variants are in it.*same genome build"),
        (lambda contig, at: (contig, at + 1000), "have other alleles there.*same genome build"),
        (lambda contig, at: ("2", at), "share no chromosome"),
    ],
)
def test_too_little_overlap_is_refused(population, impute, tmp_path, move, cause):
    targets = population[1].rows(CHIP)
    with pytest.raises(CharfError, match=cause):
        impute(replace(targets, sites=[(*move(*site[:2]), *site[2:]) for site in targets.sites]))
    assert [path.name for path in tmp_path.iterdir()] == ["targets.vcf"]


def test_polyploid_targets_are_refused(impute, tmp_path):
    with pytest.raises(CharfError, match="ploidy 4"):
        impute(write(tmp_path / "in.vcf", "a", "1 1000 . A C . . . GT 0/0/0/1"))


def test_store_follows_its_panel_and_refuses_another(population, panel, charf, tmp_path):
    shutil.copytree(panel, tmp_path / "a/panel")
    targets = population[1].rows(CHIP).write(tmp_path / "in.vcf")
    charf("convert", targets, "-o", tmp_path / "a/store", "--panel", tmp_path / "a/panel")
    folder = (tmp_path / "a").rename(tmp_path / "b")
    charf("fit", folder / "store", "-o", folder / "run")
    charf("panel", population[0].rows(slice(300)).write(tmp_path / "half.vcf", "|"), "-o", folder / "panel")
    with pytest.raises(CharfError, match="no longer at"):
        runs.Run(folder / "store", folder / "run").unfinished()

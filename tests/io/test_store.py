import json
import multiprocessing
import pickle
import random
import sys
from pathlib import Path

import bed_reader
import cyvcf2
import numpy as np
import pytest
import zarr
from vcf_text import parse, read, snps, write

from charf.cores import in_order, spread, use_cores
from charf.errors import CharfError
from charf.io import schema
from charf.io.convert import convert, encoding
from charf.io.fills import Fills, FillStore
from charf.io.formats.vcf.records import Records
from charf.io.store import Store

RECORDS = ["1 5 m1 A C,G . . . GT 0|2 ./1", "1 9 m2 AT . . . . GT 0/0 .", "X 2 m3 G T . . . GT 1 1/0"]


@pytest.fixture
def store(tmp_path, shrink, monkeypatch):
    shrink(monkeypatch, 200)
    return convert([write(tmp_path / "in.vcf", "a bé", *RECORDS)], tmp_path / "store.zarr")


def test_zarr_opens_the_store_in_the_vcf_zarr_layout(store):
    group = store.open_zarr()
    assert group["call_genotype"][:].tolist() == [[[0, 2], [1, -1]], [[0, 0], [-1, -1]], [[1, -2], [1, 0]]]
    assert group["call_genotype"].attrs["_ARRAY_DIMENSIONS"] == ["variants", "samples", "ploidy"]
    assert group["call_genotype_phased"][:].tolist() == [[True, False], [False, False], [False, False]]
    assert group["variant_allele"][:].tolist() == [["A", "C", "G"], ["AT", "", ""], ["G", "T", ""]]
    assert group["variant_length"][:].tolist() == [1, 2, 1]
    assert group["sample_id"][:].tolist() == store.samples == ["a", "bé"]
    assert store.ploidy_counts == {1: 1, 2: 3}


def test_vcztools_reads_regions_of_the_store(store, program):
    vcf = parse(program(Path(sys.executable).with_name("vcztools"), "view", "-r", "1:10-20,X", store.path))
    assert [record.site[2] for record in vcf.records] == ["m2", "m3"]
    assert vcf.field("GT") == ["0/0 ./.", "1 1/0"]


@pytest.mark.parametrize("span_bytes", [3000, 1 << 22])
def test_genotypes_are_those_that_htslib_reads(tmp_path, demo_vcf, shrink, monkeypatch, span_bytes):
    shrink(monkeypatch, span_bytes)
    with use_cores(2):
        store = pickle.loads(pickle.dumps(convert([demo_vcf], tmp_path / "store")))
    expected = np.array([record.genotype.array()[:, :2] for record in cyvcf2.VCF(str(demo_vcf))])
    assert np.array_equal(store.genotypes(0, 600), expected)
    assert np.array_equal(store.genotypes(77, 431), expected[77:431])
    assert store.variant_position.tolist() == [int(record.site[1]) for record in read(demo_vcf).records]


def test_the_fingerprint_follows_content_and_settings(tmp_path):
    def fingerprint(name, calls, **settings):
        return convert([write(tmp_path / name, "a", *snps(calls))], tmp_path / "store", **settings).fingerprint

    assert fingerprint("1.vcf", "0/1") == fingerprint("2.vcf", "0/1")
    assert len({fingerprint("1.vcf", "0/1"), fingerprint("1.vcf", "1/1"), fingerprint("1.vcf", "0/1", min_gq=1)}) == 3


def test_a_reader_never_sees_the_cohort_that_replaced_its_own(tmp_path, store):
    convert([write(tmp_path / "other.vcf", "a b", *snps(*["1/1 1/1"] * 3))], store.path)
    for reading in (lambda: store.genotypes(0, 3), lambda: store.span_text(0), store.header_text):
        with pytest.raises(CharfError, match="replaced by another run"):
            reading()


def test_a_folder_that_is_no_store_is_not_replaced(tmp_path, store):
    with pytest.raises(CharfError, match="will not be replaced"):
        convert([tmp_path / "in.vcf"], tmp_path)


def test_a_damaged_or_newer_store_is_refused(store):
    chunk = store.path / "call_genotype" / "0.0.0"
    chunk.write_bytes(chunk.read_bytes()[:-1] + b"?")
    with pytest.raises(CharfError, match="damaged"):
        store.genotypes(0, 1)
    facts = store.path / "charf" / ".zattrs"
    facts.write_text(json.dumps(json.loads(facts.read_text()) | {"format_version": 99}))
    with pytest.raises(CharfError, match="newer charf"):
        Store(store.path)


@pytest.mark.parametrize("chunk", ["call_genotype/1.0.0", "variant_allele/0.0"])
def test_a_lost_chunk_is_not_read_as_zeros(store, chunk):
    (store.path / chunk).unlink()
    with pytest.raises(CharfError, match=f"{Path(chunk).parent} is damaged"):
        store.genotypes(0, 3), store.alleles(0, 3)


def test_chunks_may_cut_the_samples(tmp_path, store, monkeypatch):
    monkeypatch.setattr(encoding, "CHUNK_SAMPLES", 1)
    cut = convert([tmp_path / "in.vcf"], tmp_path / "cut")
    assert cut.open_zarr()["call_genotype"].chunks == (2, 1, 2)
    np.testing.assert_equal(vars(cut.read(1, 3)), vars(store.read(1, 3)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_open_store_is_read_by_threads_and_after_a_fork(store):
    expected = store.genotypes(0, 3)
    with use_cores(4):
        assert all(np.array_equal(read, expected) for read in spread(lambda _: store.genotypes(0, 3), range(20)))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(store.genotypes(0, 3), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_phase_is_read_only_from_a_cohort_that_has_some(tmp_path, store):
    assert store.read(0, 2).phased.tolist() == [[True, False], [False, False]]
    assert not store.read(1, 3).phased.any()
    assert convert([write(tmp_path / "in.vcf", "a", *snps("0/1", ".|."))], store.path).read(0, 2).phased is None


def test_parents_are_found_within_their_family(tmp_path, store):
    people = {"fid": list("fffggg"), "iid": list("123130"), "father": list("001110"), "mother": list("002200")}
    bed_reader.to_bed(tmp_path / "in.bed", np.zeros((6, 1), np.int8), people, num_threads=1)
    parents = convert([tmp_path / "in.bed"], tmp_path / "plink").parents
    assert parents.tolist() == [[-1, -1], [-1, -1], [0, 1], [-1, 6], [3, -1], [-1, -1], [-1, -1]]
    assert store.parents.tolist() == [[-1, -1]] * 2


@pytest.mark.parametrize(("name", "parses"), [("out.vcf", 1), ("out.bcf", 0), ("out.bed", 0)])
def test_text_is_parsed_once_and_binary_calls_never(tmp_path, impute, monkeypatch, name, parses):
    impute(write(tmp_path / "in.vcf", "a b", *snps("0/1 1", "./. .", "1/1 0")), output=name)
    parsed, read_calls = [], Records.read_calls
    monkeypatch.setattr(Records, "read_calls", lambda *given: parsed.append(1) or read_calls(*given))
    convert([tmp_path / name], tmp_path / "store")
    assert len(parsed) == parses


@pytest.mark.parametrize("span_bytes", [20, 1 << 22])
def test_bcf_gives_the_arrays_that_its_text_does(tmp_path, program, shrink, monkeypatch, span_bytes):
    shrink(monkeypatch, span_bytes)
    records = snps("0|1 1|. ./. 1", "0|0|1 0|1/1 ./0/. .", "1 0 . 1", "1/0 .|. 0|0|0|0|1 0/1")
    records += ["2 1 . A C . . . DP 1 2 3 4", "2 2 . A C . . . GT:DP:GQ 0|0:0:0 0|1:9:9 0/0:0:0 1:3"]
    text = convert([write(tmp_path / "in.vcf", "a b c d", *records)], tmp_path / "text")
    (tmp_path / "declared.vcf").write_bytes(text.header_text() + "\n".join(records).replace(" ", "\t").encode() + b"\n")
    program("bcftools", "view", "-o", tmp_path / "in.bcf", tmp_path / "declared.vcf")
    binary = convert([tmp_path / "in.bcf"], tmp_path / "binary")
    np.testing.assert_equal(vars(binary.read(0, 6)), vars(text.read(0, 6)))
    assert (binary.findings, binary.ploidy_counts) == (text.findings, text.ploidy_counts)
    assert binary.findings.without_reads == 2


def test_fills_are_read_back_for_any_range(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "CHUNK_VALUES", 16)
    rng = np.random.default_rng(0)
    variant, sample = np.nonzero(rng.random((30, 6)) < 0.3 * (np.arange(30) // 10 != 1)[:, None])
    ploidy = rng.integers(1, 5, len(variant))
    fills = Fills(variant, sample, ploidy, np.cumsum([0, *ploidy + 1]), rng.integers(9, size=(ploidy + 1).sum()) / 8)
    stored = FillStore(tmp_path / "fills")
    with use_cores(2):
        spread(lambda start: stored.write(start, start + 10, fills.between(start, start + 10)), [20, 0, 0, 10])
    for start, stop in [(0, 30), (3, 4), (12, 15), (7, 26), (5, 5)]:
        expected = fills.take(np.flatnonzero((start <= variant) & (variant < stop)))
        np.testing.assert_equal(vars(stored.read(start, stop)), vars(expected))
    part = zarr.open_group(stored.path / "0-10", mode="r")
    assert np.array_equal(part["probability"][:] / 60_000, fills.between(0, 10).probability)
    assert stored.has(10, 20) and not stored.has(30, 40)
    with pytest.raises(CharfError, match="lacks some"):
        stored.read(25, 31)


def test_parallel_results_are_consumed_in_order_and_few_wait():
    drawn, consumed = [], []

    def consume(number):
        assert len(drawn) - len(consumed) <= 12
        consumed.append(number)

    def work(number):
        sum(range(random.Random(number).randrange(30_000)))
        return number

    with use_cores(4):
        in_order(work, (drawn.append(number) or number for number in range(200)), consume)
    assert consumed == list(range(200))


def test_vcztools_queries_quality_and_filters(tmp_path, program):
    records = ["1 5 . A C 29.5 PASS . GT 0/1", "1 6 . A C . q10;s50 . GT 0/1", "1 7 . A C 3 . . GT 0/1"]
    store = convert([write(tmp_path / "in.vcf", "a", *records)], tmp_path / "store")
    text = program(Path(sys.executable).with_name("vcztools"), "query", "-f", r"%QUAL %FILTER\n", store.path)
    assert text.splitlines() == ["29.5 PASS", ". q10;s50", "3 ."]
    assert store.open_zarr()["region_index"].dtype == store.open_zarr()["variant_position"].dtype

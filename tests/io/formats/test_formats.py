"""Each format in and out, checked by other programs' readers."""

import gzip
import os
import random

import allel
import bed_reader
import cyvcf2
import numpy as np
import pytest
from vcf_text import parse, read, snps, text_of, write

from charf.io.formats import bgzf

HAPMAP_COLUMNS = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panel QCcode"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("\n" + text.replace("\n", " \t\n\n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: gzip.compress(text[:60].encode()) + gzip.compress(text[60:].encode()),
        lambda text: text.partition("\n")[2].encode(),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_output(tmp_path, impute, save):
    text = text_of("a b", *snps("0/1 ./.", "1/1 0/0"))
    (tmp_path / "clean.vcf").write_text(text)
    (tmp_path / "saved.vcf").write_bytes(save(text))
    assert impute(tmp_path / "saved.vcf") == impute(tmp_path / "clean.vcf")


def test_bytes_that_are_not_utf8_survive(tmp_path, impute):
    (tmp_path / "in.vcf").write_bytes(text_of("Jos\xe9", *snps("0/1"), meta=["##note=caf\xe9"]).encode("latin-1"))
    with pytest.raises(UnicodeDecodeError):
        impute(tmp_path / "in.vcf")
    assert {b"##note=caf\xe9", b"Jos\xe9"} <= set((tmp_path / "out.vcf").read_bytes().split())


@pytest.mark.parametrize("name", ["out.vcf.gz", "out.bcf"])
def test_the_index_finds_what_a_scan_finds(tmp_path, impute, shrink, monkeypatch, name):
    shrink(monkeypatch, 20_000)
    rng = random.Random(0)
    sites = [
        (f"c{rng.choice([0, rng.randrange(40)])}", rng.randrange(1, 2 ** rng.randint(10, 30))) for _ in range(1500)
    ]
    sites = [(contig, start, start + rng.choice([0, 0, 0, 10 ** rng.randint(1, 8)])) for contig, start in sites]
    records = [f"{contig} {start} . A <DEL> . . END={end};PAD={'x' * 200} GT 0/1" for contig, start, end in sites]
    impute(write(tmp_path / "in.vcf", "a", *records, meta=["##contig=<ID=unused>"]), output=name, threads=2)
    indexed = cyvcf2.VCF(str(tmp_path / name))
    assert indexed.num_records == len(sites)
    for contig, _, low in rng.sample(sites, 60):
        high = low + 10 ** rng.randint(0, 8)
        expected = sorted(start for on, start, end in sites if on == contig and start <= high and end >= low)
        assert [record.POS for record in indexed(f"{contig}:{low}-{high}")] == expected


def test_the_output_does_not_depend_on_threads(tmp_path, impute, demo_vcf, shrink, monkeypatch):
    shrink(monkeypatch, 9000)
    impute(demo_vcf, output="1.vcf.gz")
    impute(demo_vcf, output="3.vcf.gz", threads=3)
    assert (tmp_path / "1.vcf.gz").read_bytes() == (tmp_path / "3.vcf.gz").read_bytes()


def test_bcf_holds_what_vcf_does(tmp_path, impute):
    records = ["1 5 . A C,G 3 low K=x;F GT:XQ 0|2:a ./.", "X 7 . A C . . . GT 1 0/1"]
    source = write(tmp_path / "in.vcf", "a b", *records)
    assert impute(impute(source, output="out.bcf")).records == impute(source).records


def test_bcf_gives_each_sample_its_own_cell_however_many_are_alike(tmp_path, impute):
    rng, keys = np.random.default_rng(0), {"XI": "Integer", "XS": "String", "XF": "Float"}
    meta = [f'##FORMAT=<ID={key},Number=.,Type={kind},Description="">' for key, kind in keys.items()]
    cells = ["0/1", "1/1:.", "0|1:7,-200:" + "long" * 40, "0/0:" + ",".join("123456789" * 2) + ":a:0.5,.", "1:70000"]
    cells += [f"0/0:{number}:b:{number}.25" for number in range(35)]
    rows = [" ".join(rng.choice(cells[:count], 40)) for count in (1, 40, 2, 5, 3, 20, 1, 4)]
    samples = " ".join(f"s{number}" for number in range(40))
    source = write(tmp_path / "in.vcf", samples, *snps(*rows, keys="GT:XI:XS:XF"), meta=meta)
    written, expected = impute(impute(source, output="out.bcf")), impute(source)
    for key in ("GT", *keys):
        assert written.field(key) == expected.field(key)


@pytest.mark.parametrize("version", ["4.4", "4.5"])
def test_the_first_alleles_phase_goes_into_bcf(tmp_path, impute, version):
    text = text_of("a b c d e f g h", "1 5 |x A C . . . GT:DP |0|1:3 /0/1 |1/0 /0|1 0|1 0/1 |1 /1")
    (tmp_path / "in.vcf").write_text(text.replace("v4.2", f"v{version}"))
    output = impute(tmp_path / "in.vcf", output="out.bcf")
    (record,) = impute(output).records
    assert record.site[2] == "|x"
    assert [call.lstrip("/|") for call in record.field("GT")] == ["0|1", "0/1", "1/0", "0|1", "0|1", "0/1", "1", "1"]
    assert bytes([0x21, 3, 5, 2, 4, 5, 2, 2, 5, 3, 5, 2, 4, 5, 0x81, 4, 0x81]) in gzip.decompress(output.read_bytes())


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "a##idx##b"])
def test_bcf_is_written_and_read_in_any_folder(tmp_path, impute, name):
    (tmp_path / name).mkdir()
    source = write(tmp_path / "in.vcf", "a b", *snps("0/1 1/1"))
    assert impute(impute(source, output=f"{name}/out.bcf")).field("GT") == ["0/1 1/1"]


def test_a_value_that_bcf_cannot_hold_is_refused(tmp_path, impute):
    meta = ['##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">']
    source = write(tmp_path / "in.vcf", "a", *snps("0/1:3", "0/1:deep", keys="GT:DP"), meta=meta)
    with pytest.raises(ValueError, match="cannot hold the record at 1:20"):
        impute(source, output="out.bcf")
    assert not (tmp_path / "out.bcf").exists()


def test_other_programs_read_the_output(tmp_path, impute, demo_vcf, program):
    vcf, output = impute(demo_vcf, output="out.vcf.gz"), tmp_path / "out.vcf.gz"
    dosage = np.array([record.field("DS") for record in vcf.records], float)
    by_allel = allel.read_vcf(str(output), fields=["DS", "GT"], numbers={"DS": 1})
    assert by_allel["calldata/GT"].min() == 0
    assert by_allel["calldata/DS"] == pytest.approx(dosage)

    assert parse(program("bcftools", "view", output)).records == vcf.records
    contig = vcf.records[-1].site[0]
    assert len(program("tabix", output, contig).splitlines()) == sum(record.site[0] == contig for record in vcf.records)

    for source in ["--vcf", output], ["--bcf", impute(demo_vcf, output="out.bcf")]:
        program(
            "plink2",
            *source,
            "dosage=DS",
            "--export",
            "Av",
            "--threads",
            1,
            "--memory",
            640,
            "--out",
            tmp_path / "plink",
        )
        reference_dosage = np.loadtxt(tmp_path / "plink.traw", str, skiprows=1)[:, 6:].astype(float)
        assert 2 - reference_dosage == pytest.approx(dosage, abs=2e-3)


def hapmap(path, *rows, separator="\t"):
    lines = [f"{HAPMAP_COLUMNS} a b c d"]
    lines += [
        f"m{n} {row.split()[0]} 1 {n} + v;2 NA NA NA p NA {row.partition(' ')[2]}" for n, row in enumerate(rows, 1)
    ]
    path.write_text("\r\n".join([*lines, ""]).replace(" ", separator))
    return path


@pytest.mark.parametrize(
    ("given", "calls", "filled"),
    [
        ("A/C CC CC CA NN", "1/1 1/1 1/0 1/1", "A/C CC CC CA CC"),
        ("A/C C C M N", "1/1 1/1 0/1 1/1", "A/C C C M C"),
        ("A/C C/C C/C A/C -/-", "1/1 1/1 0/1 1/1", "A/C C/C C/C A/C C/C"),
        ("+/- -- -- +- NN", "1/1 1/1 0/1 1/1", "+/- -- -- +- --"),
        ("A/C GG GG AC GN", "2/2 2/2 0/1 2/2", "A/C GG GG AC GG"),
        ("A/C ACCC ACCC ACCC NNNN", "0/1/1/1 0/1/1/1 0/1/1/1 0/1/1/1", "A/C ACCC ACCC ACCC ACCC"),
    ],
)
def test_hapmap_is_read_and_written_as_it_was_spelt(tmp_path, impute, given, calls, filled):
    complete = " ".join(given.split()[:4] + given.split()[1:2])
    source = hapmap(tmp_path / "in.txt", given, complete)
    assert impute(source).field("GT")[0] == calls
    assert impute(source, output="out.hmp.txt").read_text() == hapmap(tmp_path / "x", filled, complete).read_text()


@pytest.mark.parametrize("separator", [" ", ","])
def test_hapmap_may_have_other_separators(tmp_path, impute, separator):
    assert impute(hapmap(tmp_path / "in.txt", "A/C AA AC CC AA", separator=separator)).field("GT") == [
        "0/0 0/1 1/1 0/0"
    ]


@pytest.mark.parametrize(
    ("row", "cause"), [("A/C AA AA AA", "too few"), ("A/C AA AA AA 12", "'12'"), ("A/C AA AA AA A", "truncated")]
)
def test_a_bad_hapmap_row_is_refused(tmp_path, refusal, row, cause):
    message = refusal(hapmap(tmp_path / "in.txt", "A/C AA AA AA AA", row))
    assert "line 3" in message
    assert cause in message


@pytest.mark.parametrize("name", ["out.hmp.txt.gz", "out.bed"])
def test_calls_survive_a_passage_through_another_format(tmp_path, impute, demo_vcf, shrink, monkeypatch, name):
    shrink(monkeypatch, 9000)
    direct, passed = impute(demo_vcf), impute(impute(demo_vcf, output=name), threads=2)
    assert (passed.samples, passed.field("GT")) == (direct.samples, direct.field("GT"))
    assert [record.site[:5] for record in passed.records] == [record.site[:5] for record in read(demo_vcf).records]


def plink(path, dosage, chromosomes):
    count = len(chromosomes)
    people = {"fid": list("ffggh"), "iid": list("12123"), "father": list("01000"), "sex": [1, 1, 2, 2, 2]}
    markers = {"chromosome": chromosomes, "bp_position": range(1, count + 1), "cm_position": [0.5] * count}
    alleles = {"allele_1": ["T"] * count, "allele_2": ["G"] * count}
    bed_reader.to_bed(path, np.array(dosage, np.int8).T, people | markers | alleles, num_threads=1)
    return path


def test_plink_keeps_its_pedigree_and_map(tmp_path, impute):
    source = plink(tmp_path / "in.bed", [[2, 2, 2, 1, -127], [0, 1, 2, 0, 0]], ["1", "1"])
    vcf = impute(tmp_path / "in")
    assert vcf.samples == ["f_1", "f_2", "g_1", "g_2", "h_3"]
    assert (vcf.records[0].site[3:5], vcf.field("GT")[0]) == (["G", "T"], "1/1 1/1 1/1 0/1 1/1")
    output = impute(source, output="out.bed")
    assert bed_reader.open_bed(output).read().T.tolist() == [[2, 2, 2, 1, 2], [0, 1, 2, 0, 0]]
    for suffix in (".bim", ".fam"):
        assert output.with_suffix(suffix).read_text().split() == source.with_suffix(suffix).read_text().split()


def test_plinks_numbered_sex_chromosomes_are_told_from_autosomes(tmp_path, impute):
    human = plink(tmp_path / "human.bed", [[2, 2, 1, 1, 0], [2, 2, -127, -127, -127]], ["23", "24"])
    assert impute(human).field("GT") == ["1 1 0/1 0/1 0/0", "1 1 ./. ./. ./."]
    cattle = plink(tmp_path / "cattle.bed", [[2, 1, 1, 1, 0], [2, 2, 2, 2, -127]], ["23", "24"])
    assert impute(cattle).field("GT") == ["1/1 0/1 0/1 0/1 0/0", "1/1 1/1 1/1 1/1 1/1"]


def test_a_plink_call_of_an_allele_without_a_name_is_refused(tmp_path, refusal):
    source = plink(tmp_path / "in.bed", [[0, 0, 1, 0, 0]], ["1"])
    (tmp_path / "in.bim").write_text("1 m 0 5 0 G\n")
    assert "variant 1: the call '0/1' of sample 'g_1' has an allele number past ALT" in refusal(source)


@pytest.mark.parametrize("mark", [b"\t", b":", b"\n"])
def test_a_bcf_value_that_would_break_its_line_is_refused(tmp_path, impute, refusal, mark):
    source = impute(write(tmp_path / "in.vcf", "a b", *snps("0/1:x_y 1/1:z", keys="GT:XQ")), output="in.bcf")
    source.write_bytes(
        bgzf.compress(gzip.decompress(source.read_bytes()).replace(b"x_y", b"x%by" % mark)).data + bgzf.END_MARKER
    )
    assert "record 1: a value holds a tab" in refusal(source)


def test_a_broken_plink_set_is_refused(tmp_path, refusal):
    source = plink(tmp_path / "in.bed", [[0] * 5] * 2, ["1", "1"])
    assert "is the input" in refusal(tmp_path / "in.fam", output="in.bed")
    source.write_bytes(source.read_bytes()[:-1])
    assert "truncated" in refusal(source)
    (tmp_path / "in.bim").unlink()
    assert "in.bim: no such file" in refusal(source)


@pytest.mark.parametrize(
    ("record", "name", "cause"),
    [
        ("1 5 . A C,G . . . GT 0/2", "out.bed", "the variant at 1:5"),
        ("1 5 . A C . . . GT 0/1/1/1", "out.bed", "ploidy 4"),
        ("1 5 . A AT . . . GT 0/1", "out.hmp.txt", "the variant at 1:5"),
        ("1 2147483648 . A C . . . GT 0/1", "out.bcf", "positions end at"),
    ],
)
def test_a_format_that_would_lose_calls_is_refused(tmp_path, refusal, record, name, cause):
    assert cause in refusal(write(tmp_path / "in.vcf", "a", record), output=name)


def test_hapmap_alleles_between_slashes_may_be_long(tmp_path, impute):
    (record,) = impute(hapmap(tmp_path / "in.txt", "AT/A AT/AT A/AT A/A A/ATT")).records
    assert (record.site[3:5], record.field("GT")) == (["AT", "A,ATT"], ["0/0", "1/0", "1/1", "1/2"])


@pytest.mark.parametrize(
    ("written", "position"), [("1e+05", "100000"), ("1.2e+07", "12000000"), ("7.0", "7"), ("-1", "0"), ("NA", "0")]
)
def test_a_tables_position_is_read_as_r_and_pandas_write_it(tmp_path, impute, written, position):
    table = hapmap(tmp_path / "in.txt", "A/C AA AC CC AA")
    table.write_text(table.read_text().replace("\t1\t+", f"\t{written}\t+"))
    bed = plink(tmp_path / "in.bed", [[0] * 5], ["1"])
    (tmp_path / "in.bim").write_text(f"1 m 0 {written} T G\n")
    assert [impute(source).records[0].site[1] for source in (table, bed)] == [position] * 2


def test_a_position_that_a_spreadsheet_rounded_is_refused(tmp_path, refusal):
    table = hapmap(tmp_path / "in.txt", "A/C AA AC CC AA")
    table.write_text(table.read_text().replace("\t1\t+", "\t1.23E+08\t+"))
    assert "POS is '1.23E+08'" in refusal(table)


def test_plink_output_has_every_column(tmp_path, impute):
    output = impute(write(tmp_path / "in.vcf", "a", "1 5  A N . . . GT 0/1"), output="out.bed")
    assert output.with_suffix(".bim").read_text() == "1\t.\t0\t5\tN\tA\n"


def test_a_frequency_declared_as_an_integer_is_not_rounded(tmp_path, impute):
    meta = ['##INFO=<ID=AF,Number=A,Type=Integer,Description="Frequency">']
    output = impute(write(tmp_path / "in.vcf", "a", "1 5 . A C . . AF=1 GT 0/1", meta=meta), output="out.bcf")
    assert impute(output).records[0].info["AF"] == "0.5"
    assert any("ID=AF,Number=A,Type=Float" in line for line in impute(output).meta)

"""Genetic maps as people save them, and the centimorgans that the variants get."""

import gzip

import numpy as np
import pytest
from vcf_text import write

import charf
from charf.cohort.markers import Cohort
from charf.errors import CharfError
from charf.io.convert import convert
from charf.io.formats.plink import MAGIC

POINTS = [(100_000, 0.0), (200_000, 0.5), (400_000, 0.7), (500_000, 2.0)]
VARIANTS, EXPECTED = [50_000, 150_000, 200_000, 300_000, 600_000], [-0.25, 0.25, 0.5, 0.6, 2.5]
PLINK = "".join(f"20 . {centimorgans} {position}\n" for position, centimorgans in POINTS)


@pytest.fixture
def placed(tmp_path):
    def run(text, name="genetic.map", contigs=("20",), positions=VARIANTS):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        records = [
            f"{contig} {at} m{row} A C . . . GT 0/1 0/0" for contig in contigs for row, at in enumerate(positions)
        ]
        run.store = convert([write(tmp_path / "in.vcf", "a b", *records)], tmp_path / "store", map=tmp_path / name)
        return run.store.centimorgans

    return run


@pytest.mark.parametrize("name", ["genetic.map", "genetic.txt.gz"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "20\t.\t{cm}\t{bp}\n"),
        ("", "  chr20  rs{bp}\t{cm} {bp} \r\n"),
        ("", "20 {bp} {cm} {bp} A C\n"),
        ("pos\tchr\tcM\n", "{bp}\t20\t{cm}\n"),
        ("", "{bp} 20 {cm}\n"),
        ("", "20 {bp} {cm}\n"),
        ("", "20 {bp} 1.5 {cm}\n"),
        ("position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n", "{bp} 1.5 {cm}\n"),
        ("pposition rrate gposition\n", "{bp:.0e} 1.5 {cm}\n"),
        ("Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\n", "chr20\t{bp}\t1.5\t{cm}\n"),
        ("\ufeffOur map, 2024\n\nMarker;Chr;Position (cM);Position (bp)\n", "m;Chr20;{comma};{bp}\n;;;\n"),
        ('"chr" "pos" "cM"\n', '"{bp}" "20" {bp} {cm}\n'),
        ("#chrom,Mb,cM\n", "20,{mb},{cm}\n"),
        ("chr,bp,cM\n", '20,"{bp:,}",{cm}\n20,1,NA\n'),
    ],
)
def test_every_form_gives_the_same_centimorgans(placed, name, header, row):
    rows = [row.format(bp=bp, mb=bp / 1e6, cm=cm, comma=str(cm).replace(".", ",")) for bp, cm in POINTS]
    assert placed(header + "".join(rows), name) == pytest.approx(EXPECTED)


def test_the_blocks_get_them_and_a_contig_that_the_map_lacks_gets_none(placed):
    placed(PLINK.replace("20 .", "23 ."), contigs=["chr1", "chrX"])
    cohort = Cohort(placed.store)
    centimorgans = np.concatenate([cohort.read(span).sites.centimorgans for span in cohort.spans])
    assert centimorgans == pytest.approx([np.nan] * 5 + EXPECTED, nan_ok=True)


def test_a_map_without_chromosomes_is_of_the_one_in_its_name(placed):
    text = "".join(f"{position} {centimorgans}\n" for position, centimorgans in POINTS)
    assert placed(text, "map_chr2_b37.txt", ["1", "2"]) == pytest.approx([np.nan] * 5 + EXPECTED, nan_ok=True)
    with pytest.raises(CharfError, match="no column of chromosomes"):
        placed(text, "map.txt", ["1", "2"])


def test_a_linkage_map_may_run_backwards_be_in_morgans_and_have_inversions(placed):
    morgans = [0.6, 0.5, 0.38, 0.42, 0, 0.2, 0.1]
    text = "".join(f"20 . {value} {row}0000000\n" for row, value in enumerate(morgans, 1))
    centimorgans = placed(text, positions=[row * 10**7 for row in range(1, 8)])
    assert centimorgans == pytest.approx([0, 10, 20, 20, 30, 40, 50])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLINK.replace("20 .", "NC_000020.11 ."), "it has NC_000020.11, and they have 20"),
        (PLINK.replace("00000\n", "00000000\n"), "another build or region: 5 of 5 variants lie beyond"),
        ("20 . 0 100\n20 . 0 200\n", "has no centimorgans"),
        ("20 a 100\n20 b 200\n", "unclear which columns"),
        ("20 . 100000 100000\n20 . 500000 500000\n", "columns mixed up"),
        ("pos rate\n1 0.5\n9 0.5\n", "rates but no column"),
        (PLINK + "20 . x 900000\n", "line 5: '900000' and 'x'"),
        ("", "no line has"),
        ("PK\x03\x04\x14\0\0\0", "is not text"),
    ],
)
def test_a_map_that_does_not_fit_is_refused_with_the_cause(placed, text, cause):
    with pytest.raises(CharfError, match=cause):
        placed(text)


@pytest.mark.parametrize(("name", "cause"), [("m{}", "shared markers lie elsewhere"), (".", r"shifted by \+7,000")])
def test_another_build_shows_in_the_markers_names_or_in_their_spacing(placed, name, cause):
    positions = np.random.default_rng(0).integers(100, 9000, 300).cumsum()

    def text(shift):
        return "".join(f"20 {name.format(row)} {at / 1e6} {at + shift}\n" for row, at in enumerate(positions))

    assert placed(text(0), positions=positions) == pytest.approx(positions / 1e6)
    with pytest.raises(CharfError, match=f"another build.*{cause}"):
        placed(text(7000), positions=positions)


def test_a_regular_grid_is_no_shifted_map(placed):
    text = "".join(f"20 . {at / 1e6} {at}\n" for at in range(1000, 400_000, 1000))
    positions = np.arange(1500, 300_000, 1000)
    assert placed(text, positions=positions) == pytest.approx(positions / 1e6)


def test_the_fingerprint_follows_the_maps_content_and_not_its_name(placed):
    prints = []
    for text, name in [(PLINK, "a.map"), (PLINK, "b.map"), (PLINK.replace("0.7", "0.8"), "a.map")]:
        placed(text, name)
        prints.append(placed.store.fingerprint)
    assert prints[0] == prints[1] != prints[2]


def test_the_map_is_never_overwritten(tmp_path, placed):
    placed(PLINK, "map.vcf")
    with pytest.raises(CharfError, match="input"):
        charf.impute(tmp_path / "in.vcf", tmp_path / "map.vcf", map=tmp_path / "map.vcf")
    assert (tmp_path / "map.vcf").read_text() == PLINK


@pytest.mark.parametrize(
    ("column", "expected"), [("0 1 0 4", [0, 1, 2.5, 4]), ("0 0 0 0", None), ("3 9 1 5", None), ("1 2e4 3e4 4e4", None)]
)
def test_a_bim_brings_its_own_centimorgans_if_they_are_a_map(tmp_path, column, expected):
    rows = [f"1 m{row} {value} {row}000 A C\n" for row, value in enumerate(column.split(), 1)]
    (tmp_path / "in.bim").write_text("".join(rows[::-1]))
    (tmp_path / "in.fam").write_text("f a 0 0 0 -9\n")
    (tmp_path / "in.bed").write_bytes(MAGIC + b"\x03" * 4)
    centimorgans = convert([tmp_path / "in.bed"], tmp_path / "store").centimorgans
    assert (None if centimorgans is None else centimorgans.tolist()) == expected

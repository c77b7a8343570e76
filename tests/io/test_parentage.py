"""Pedigrees as people save them."""

import gzip

import bed_reader
import numpy as np
import pandas as pd
import pytest
from vcf_text import snps, write

import charf
from charf.errors import CharfError
from charf.io.convert import convert
from charf.io.formats.pedigree import read_pedigree
from charf.io.parentage import parentage

SAMPLES = ["007", "Zoë", "kid1", "kid2", "kid3"]
ROWS = [("kid3", "bull", "kid1"), ("007", "", ""), ("kid1", "007", "Zoë"), ("kid2", "bull", ""), ("Zoë", "", "")]
LINKS = {"kid1": ("007", "Zoë"), "kid2": ("bull", ""), "kid3": ("bull", "kid1")}


def named(parents, names):
    return {
        names[one]: tuple([*names, ""][parent] for parent in two) for one, two in enumerate(parents) if max(two) >= 0
    }


@pytest.fixture
def links(tmp_path):
    def read(text, samples=SAMPLES, name="pedigree.txt", fam=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        parents, ancestors = parentage(samples, fam or {}, read_pedigree(tmp_path / name, set(samples)))
        return named(parents, [*samples, *ancestors])

    return read


def table(head, row, unknown="0"):
    cells = [[cell or unknown for cell in cells] for cells in ROWS]
    return head + "".join(row.format(*cells, n=number) for number, cells in enumerate(cells, 1))


@pytest.mark.parametrize(
    "text",
    [
        table("", "{} {}  {}\n"),
        table("", "{}\t{}\t{}\r", ""),
        table("", "{},{},{},F,2021-03-0{n},1\r\n", "NA"),
        table("\ufeffHerd book, 2024\n\nDam ID;Sex;Animal;Sire ID\n", "{2};male;{0};{1}\n;;;\n", "-"),
        table('"id" "father" "mother"\n', '"{n}" "{}" "{}" "{}"\n', "NA"),
        table(",Progeny,Parent1,Parent2\n", "{n},{},{},{}\n", "."),
        table("# made by us, today\n# id sire dam\n", "{} {} {}\n") * 2,
        table("Tier|Vater|Mutter\n", "{}|{}|{}\n", "000"),
        table("", "herd {} {} {} 1 -9 A A C T\n"),
        table("", "{0} {0} {1} {2} 0 -9\n"),
        table("#FID\tIID\tPAT\tMAT\tSEX\n", "f{n}\t{}\t{}\t{}\t1\n"),
        table("", "{},{},{}\n").replace("007", "7"),
        table("", "{},{},{}\n").replace(",007", ",7.0"),
        table("kid1,007,0\nkid1,Zoë,007\n", "{},{},{}\n"),
        "".join(f"founder{number}\n" for number in range(300)) + table("", "{},{},{}\n"),
        table("", "{},{},{}\n").encode("cp1252"),
        table("", "{},{},{}\n").replace("ë", "e\N{COMBINING DIAERESIS}"),
        table("", "{}\t{}\t{}\n").encode("utf-16"),
        gzip.compress(table("", "{} {} {}\n").encode(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_every_form_gives_the_same_links(links, text):
    assert links(text) == LINKS


def test_names_may_look_like_a_header_or_hold_spaces(links):
    assert links("child father mother\n", ["child", "father", "mother"]) == {"child": ("father", "mother")}
    assert links("a P1 P2\nb P1 P2\n", ["b"]) == {"b": ("P1", "P2")}
    for separator in ",\t":
        assert links(separator.join(["a 1", "Big Bull 12", "0\n"]), ["a 1"]) == {"a 1": ("Big Bull 12", "")}


def test_names_that_differ_only_in_zeros_are_not_confused(links):
    assert links("07 a 0\n7 b 0\nc 7 0\n", ["007", "c"]) == {"c": ("7", "")}
    assert links("7 a 0\nc 0 0\n", ["007", "07", "c"]) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kid1 a 0\na 0 b\nb kid1 0\n", "loop: 'kid1', a child of 'a', a child of 'b', a child of 'kid1'"),
        ("kid1 kid1 0\n", "loop: 'kid1', a child of 'kid1'"),
        ("kid1 a b\nkid2 a b\nkid1 a c\n", "line 3: 'kid1' has other parents than on line 1"),
        ("8.4E+14,a,b\n8.4E+14,c,d\n", "rounded"),
        ("x y z\n", "none of the samples: it has 'x', 'y', 'z', and the genotypes have '007'"),
        ("id,sire,dam\n", "none of the samples"),
        ("\n", "is empty"),
        ("PK\x03\x04\x14\0\0\0", "is not text"),
    ],
)
def test_a_refusal_names_its_cause(links, text, cause):
    with pytest.raises(CharfError, match=cause):
        links(text)


def test_only_near_ancestors_that_link_samples_are_kept(links):
    deep = "".join(f"g{number} g{number + 1} g{number + 1}\n" for number in range(5000))
    found = links(f"a g0 x\nx y z\nb u 0\nu v w\nw a 0\nstranger a b\n{deep}", ["a", "b"])
    assert found == {
        "a": ("g0", "x"),
        "b": ("u", ""),
        "u": ("", "w"),
        "w": ("a", ""),
        "g0": ("g1",) * 2,
        "g1": ("g2",) * 2,
    }


def test_families_keep_their_names_apart(links):
    text = "f 1 0 0 1 0\nf 2 1 9 1 0\ng 1 0 0 1 0\ng 2 1 9 1 0\n"
    assert links(text, ["f_1", "f_2", "g_1", "g_2"]) == {"f_2": ("f_1", "f_9"), "g_2": ("g_1", "g_9")}


def test_a_fam_serves_unasked_and_the_file_wins(tmp_path):
    people = {"fid": list("abcde"), "iid": list("abcde"), "father": list("0ass0"), "mother": list("000be")}
    bed_reader.to_bed(tmp_path / "in.bed", np.zeros((5, 1), np.int8), people, num_threads=1)
    store = convert([tmp_path / "in.bed"], tmp_path / "store")
    expected = {"b": ("a", ""), "c": ("s", ""), "d": ("s", "b")}
    assert named(store.parents, store.samples + store.ancestors) == expected
    old = convert([tmp_path / "in.bed"], tmp_path / "old")
    old.format_version = 1
    assert named(old.parents, old.samples + old.ancestors) == expected
    (tmp_path / "pedigree").write_text("b s e\n")
    changed = convert([tmp_path / "in.bed"], tmp_path / "other", pedigree=tmp_path / "pedigree")
    assert named(changed.parents, changed.samples + changed.ancestors) == expected | {"b": ("s", "e")}
    assert changed.fingerprint != store.fingerprint


def test_the_pedigree_is_an_input(tmp_path):
    (tmp_path / "out.vcf").write_text("a b 0\n")
    with pytest.raises(CharfError, match="is the input"):
        charf.impute(
            write(tmp_path / "in.vcf", "a b", *snps("0/1 0/0")), tmp_path / "out.vcf", pedigree=tmp_path / "out.vcf"
        )


def test_a_matrix_takes_row_numbers_and_a_frame_a_file(tmp_path):
    (tmp_path / "pedigree").write_text("a b 0\nb a 0\n")
    frame = pd.DataFrame([[0, 1], [1, 1]], index=["a", "b"])
    for pedigree, cause in [
        (tmp_path / "pedigree", "'a', a child of 'b'"),
        ([[1, -1], [0, -1]], "row 0"),
        ([[2, 0]], "2 x 2"),
    ]:
        with pytest.raises(CharfError, match=cause):
            charf.impute(frame, pedigree=pedigree)

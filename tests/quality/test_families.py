import numpy as np
from breeder import Breeder

from charf import results
from charf.cohort.markers import Cohort
from charf.cohort.pedigree import Pedigree
from charf.cohort.source import MatrixSource
from charf.io.convert import convert
from charf.io.result_tables import read_table
from charf.quality.families import Mendel


def test_tables_and_report_name_the_links_duplicates_and_errors(make_store, finished_run, charf, tmp_path):
    breeder = Breeder()
    true = breeder.herd(1, sires=2, dams=4, size=30)
    breeder.add(breeder.haplotypes[20])
    dosage, names = breeder.dosage(0), np.array(["=1+1", "<b>007", *(f"s{number}" for number in range(2, 37)), "0"])
    site = np.flatnonzero((dosage[:, true[10]] == 0).all(axis=1))[0]
    dosage[site, 10] = 2
    given = true.copy()
    given[7, 0], given[8, 1] = 1 - true[7, 0], -1
    rows = "".join(f"{names[one]},{names[sire]},{names[dam]}\n" for one, (sire, dam) in enumerate(given))
    (tmp_path / "pedigree.csv").write_text(rows + f"s36,{','.join(names[true[20]])}\n")
    plain = make_store(dosage, contig=breeder.contigs, samples=names[:-1].tolist())
    store = convert(plain.sources, tmp_path / "herd.zarr", pedigree=tmp_path / "pedigree.csv")
    charf("quality", store.path, finished_run(store, "mode"), "-o", tmp_path)
    charf("report", tmp_path)

    dropped = read_table(tmp_path / results.DROPPED_LINKS, ["sample", "role", "parent", "likelier_parent"])
    assert dropped.to_numpy().tolist() == [["s7", "sire", names[given[7, 0]], names[true[7, 0]]]]
    found = read_table(tmp_path / results.FOUND_LINKS).to_numpy().tolist()
    assert found == [["s7", "sire", names[true[7, 0]]], ["s8", "dam", names[true[8, 1]]]]
    assert "\t=" not in (tmp_path / results.DROPPED_LINKS).read_text()
    (duplicate,) = read_table(tmp_path / results.DUPLICATES, ["sample", "duplicate_of", "discordant"]).to_numpy()
    assert duplicate.tolist() == ["s36", "s20", 0]
    for name, place in ((results.SITES, site), (results.SAMPLES, 10)):
        assert np.flatnonzero(read_table(tmp_path / name)["mendelian_errors"]).tolist() == [place]
    page = (tmp_path / results.REPORT).read_text()
    assert "61 given, 1 of them dropped, and 2 found" in page
    assert "&lt;b&gt;007" in page


def test_a_line_is_checked_through_the_f1_of_its_cross():
    cohort = Cohort(MatrixSource(np.array([[0, 2, 0], [0, 0, 2], [2, -1, 0], [2, 2, 1], [-1, -1, 1]])))
    pedigree = Pedigree.of(np.array([[-1, -1], [-1, -1], [3, 3], [0, 1]]))
    wrong, checked = Mendel(cohort, pedigree, []).errors(cohort.spans[0])
    assert np.argwhere(wrong).tolist() == [[1, 2], [3, 2]]
    assert checked.sum(axis=1).tolist() == [1, 1, 1, 1, 0]

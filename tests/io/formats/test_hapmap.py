"""HapMap's many spellings: each is read for what it means, and written back as it was."""

import pytest

COLUMNS = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panel QCcode"


def text_of(*rows):
    """A row is its alleles and its calls, with _ for an empty cell."""
    samples = "abcdefgh"[: len(rows[0].split()) - 1]
    lines = [f"{COLUMNS} {' '.join(samples)}"]
    lines += [f"m{n} {row.replace(' ', f' 1 {n} + NA NA NA NA NA NA ', 1)}" for n, row in enumerate(rows, 1)]
    return "\n".join([*lines, ""]).replace(" ", "\t").replace("\t_", "\t")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="in.hmp.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def round_trip(impute, saved):
    return lambda text, **settings: impute(saved(text), output="out.hmp.txt", **settings).read_text()


@pytest.mark.parametrize("calls", ["TT TT CT", "T T Y", "T/T T/T C/T"])
@pytest.mark.parametrize("gap", ["NA", "NaN", "nan", "N/A", "#N/A", "NULL", "_", "--", "---", "./.", "0", "-9", "NC"])
def test_a_gap_is_filled_in_the_spelling_of_the_calls(round_trip, calls, gap):
    fill = calls.split()[0]
    given, filled = ([f"C/T {cell} {calls}", f"C/T {calls} {fill}"] for cell in (gap, fill))
    assert round_trip(text_of(*given)) == text_of(*filled)


@pytest.mark.parametrize("gap", ["NA", "NaN", "_", "--", "N"])
def test_a_gap_that_stays_keeps_its_spelling(round_trip, gap):
    text = text_of(f"A/C AA AC CC {gap}", "A/C AA AC CC AA")
    assert round_trip(text, min_probability=0.9) == text


def test_a_gap_that_stays_does_not_become_a_deletion(round_trip):
    text = text_of("A/C AA AC CC --", "A/C -- AC CC AA", "A/- AA A- -- NN")
    assert round_trip(text, min_probability=0.9) == text


def test_no_call_is_told_from_a_half_call_by_the_files_other_gaps(impute, saved):
    for gap, carries_c in (("NC", False), ("NN", True)):
        source = saved(text_of("A/C AA AA AA AA NC", f"A/G AA AA AA {gap} AA", "A/G AA AA AA AA AA"))
        assert ("1" in impute(source).field("GT")[0].split()[-1]) == carries_c


@pytest.mark.parametrize(
    ("row", "alleles", "genotypes"),
    [
        ("A/- A 0 - A", "A -", "0/0 0/1 1/1 0/0"),
        ("-/A A 0 - A", "- A", "1/1 1/0 0/0 1/1"),
        ("G/+ G 0 + G", "G +", "0/0 0/1 1/1 0/0"),
        ("G G 0 + G", "G +", "0/0 0/1 1/1 0/0"),
        ("+/- + 0 - +", "+ -", "0/0 0/1 1/1 0/0"),
        ("- - 0 - -", "- +", "0/0 1/0 0/0 0/0"),
        ("C/T/- C 0 Y T", "C T,-", "0/0 0/2 0/1 1/1"),
        ("A/C A Z C M", "A C,Z", "0/0 2/2 1/1 0/1"),
    ],
)
def test_tassels_codes_are_observed_calls(impute, saved, round_trip, row, alleles, genotypes):
    (record,) = impute(saved(text_of(row))).records
    assert (record.site[3:5], record.field("GT")) == (alleles.split(), genotypes.split())
    assert round_trip(text_of(row)) == text_of(row)


@pytest.mark.parametrize(
    ("observed", "fill"),
    [
        ("C/A AC AC AC AC", "AC"),
        ("A/C CA CA CA CA", "CA"),
        ("C/A CA AC AC AC", "AC"),
        ("C/A A|C A|C A|C A|C", "A|C"),
        ("C/A ac ac ac ac", "ac"),
        ("C/A AACC AACC AACC AACC", "AACC"),
        ("A/- 0 0 0 0", "0"),
        ("A/- -A -A -A -A", "-A"),
        ("AT/A A/AT A/AT A/AT A/AT", "A/AT"),
    ],
)
def test_a_filled_heterozygote_is_spelt_as_the_observed_ones(round_trip, observed, fill):
    complete = f"{observed} {fill}"
    assert round_trip(text_of(f"{observed} N", complete)) == text_of(complete, complete)


def test_calls_of_several_spellings_stay_as_they_were(round_trip):
    rows = ["A/G A G A/G A A", "A/G AA a R GA G|A", "C/T C/T C/T C/T C/T {}", "C/T C C T T C"]
    assert round_trip(text_of(*rows).format("N")) == text_of(*rows).format("C/T")


def test_the_first_row_does_not_decide_the_spelling(round_trip):
    rows = ["A/G NA NA NA NA", "A/G A A G {}", "A/G NA NA NA A"]
    assert text_of(*rows).format("A").splitlines()[2] in round_trip(text_of(*rows).format("NA"))


def test_a_plink_files_unnamed_allele_is_not_an_allele(round_trip):
    assert round_trip(text_of("A/0 AA AA 00", "A/C AA AC CC")) == text_of("A/0 AA AA AA", "A/C AA AC CC")


@pytest.mark.parametrize(
    ("leading", "site"),
    [
        ("m|A/C|1|5|||||||", "1 5 m"),
        ("m|NA|1|5|.|NA||a;b=c|100%|x y|", "1 5 m"),
        ("||1|1e+05|+|NA|NA|NA|NA|NA|NA", "1 100000 ."),
        ("my snp|A/C|LG 1|-1|+|NA|NA|NA|NA|NA|NA", "LG_1 0 my_snp"),
        ("m|A/C|#1,<2>|5|+|NA|NA|NA|NA|NA|NA", "%231%2C%3C2%3E 5 m"),
        ("m|A/C|||+|NA|NA|NA|NA|NA|NA", "0 0 m"),
    ],
)
def test_the_leading_columns_come_back_and_are_valid_in_vcf(impute, saved, round_trip, leading, site):
    text = f"##SAMPLE=<ID=a,Plot=7>\n{COLUMNS.replace(' ', '|')}|a|b\n{leading}|AA|AC\n".replace("|", "\t")
    assert round_trip(text) == text
    bcf = impute(saved(text), output="out.bcf")
    assert impute(bcf).records[0].site[:3] == site.split()
    assert impute(bcf, output="again.hmp.txt").read_text() == text


@pytest.mark.parametrize(
    ("sound", "damaged", "place"),
    [
        ("\t1\t2\t", "\t1\0\t2\t", "line 3: column 3"),
        ("m2", "m\x1b2", "line 3: column 1"),
        ("\tb", "\t\0b", "line 1: column 13"),
    ],
)
def test_a_control_character_is_refused(refusal, saved, sound, damaged, place):
    assert place in refusal(saved(text_of("A/C AA AC", "A/C AA AC").replace(sound, damaged)))


@pytest.mark.parametrize(
    "row", ["Total||2|3|||||||||", "Mean:" + "|NA" * 12, "Sum|2", "Call rate" + "|" * 11 + "0.98|1", "n" + "|2" * 12]
)
def test_a_row_that_sums_up_is_no_marker(round_trip, row):
    text = text_of("A/C AA AC", "A/C CC AC")
    assert round_trip(text + row.replace("|", "\t") + "\n") == text


def test_a_marker_may_have_any_name_and_no_calls(round_trip):
    text = text_of("A/C AA AC", "NA CC AC", "NA NN NN").replace("m1", "Total").replace("m2", "Max")
    assert round_trip(text) == text


@pytest.mark.parametrize("calls", ["AA AC CA NN CC AN -- AA", "A M C N C 0 - A"])
def test_calls_of_one_width_are_read_as_any_others(impute, saved, calls):
    text = text_of(f"A/C {calls}", f"C/A {' '.join(reversed(calls.split()))}", f"A/C/- {calls}")
    assert impute(saved(text)).records == impute(saved(text.replace("\n", "\t\n"))).records


def test_spaces_around_cells_are_dropped(round_trip):
    text = text_of("A/C AA AC", "A/C CC AC")
    assert round_trip(text.replace("\t", " \t")) == text


def test_batches_of_two_spellings_keep_their_own_when_joined(impute, saved):
    one = saved(text_of("A/C AA AC", "G/T GG GT"), "one.txt")
    other = saved(text_of("C/A c m", "T/G t k").replace("\ta\tb\n", "\tx\ty\n"), "other.txt")
    rows = impute(one, other, output="out.hmp.txt").read_text().splitlines()
    assert [row.split()[-4:] for row in rows[1:]] == [["AA", "AC", "c", "m"], ["GG", "GT", "t", "k"]]

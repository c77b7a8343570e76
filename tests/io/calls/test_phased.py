"""What the output says, given spans whose phase is known but for which haplotype comes first."""

import itertools

import numpy as np
import pytest
from vcf_text import alleles, read, snps, write

from charf.cohort.markers import Markers
from charf.cohort.phase import Phase
from charf.genotypes import genotype_count, genotype_index
from charf.io.calls.phased import PhaseScope
from charf.io.convert import convert
from charf.io.export import export
from charf.io.fills import Fills, FillStore
from charf.settings.stages import ExportSettings


def perfect_phase(store, truth, first, last, rng, certainty):
    """`truth` is variants x samples x 2."""
    markers = Markers.of(store.genotypes(first, last), store.allele_count[first:last])
    variant = first + markers.row
    holds = (truth[variant] == markers.allele[:, None, None]).astype(np.int8)
    lead = (holds[..., 0] - holds[..., 1]) * rng.choice([-1, 1], truth.shape[1]) * certainty[variant, None]
    unlinked = np.zeros(lead.shape, bool)
    for sample, contig in np.ndindex(truth.shape[1], len(store.contigs)):
        unlinked[np.flatnonzero(lead[:, sample] * (store.variant_contig[variant] == contig))[:1], sample] = True
    pairs = np.full(truth.shape[1], 10)
    return Phase(variant, markers.allele, lead.astype(np.int8), unlinked, pairs, pairs / 100, pairs < 0)


def true_fills(store, truth, start, stop):
    variant, sample = np.nonzero(store.read(start, stop).gaps)
    sizes = genotype_count(store.allele_count[variant + start], 2)
    offset = np.append(0, sizes.cumsum())
    probability = np.zeros(offset[-1])
    probability[offset[:-1] + genotype_index(np.sort(truth[variant + start, sample]))] = 1
    return Fills(variant + start, sample, np.full(len(sample), 2), offset, probability)


@pytest.fixture
def phased(tmp_path):
    """Exports records whose true haplotypes are known. `change` may alter each span's phase."""
    numbers = itertools.count()

    def run(
        records, truth, size=100, halo=2, everything=True, certainty=127, change=None, output="out.vcf", **settings
    ):
        if isinstance(truth[0], str):
            truth = np.array([[alleles({"GT": call}) for call in row.split()] for row in truth])
        names = " ".join(f"s{sample}" for sample in range(truth.shape[1]))
        meta = ['##FORMAT=<ID=PS,Number=1,Type=Integer,Description="Set">'] * any("PS" in line for line in records)
        folder = tmp_path / str(seed := next(numbers))
        store = convert([write(tmp_path / "in.vcf", names, *records, meta=meta)], folder / "store")
        fills, rng, count = FillStore(folder / "fills"), np.random.default_rng(seed), store.variant_count
        for start, stop in itertools.pairwise([*range(0, count, size), count]):
            bounds = max(0, start - halo), min(count, stop + halo)
            phase = perfect_phase(store, truth, *bounds, rng, np.broadcast_to(certainty, count))
            if change:
                change(phase, start)
            fills.write(start, stop, true_fills(store, truth, start, stop), phase=phase)
        scope = PhaseScope.of(store, everything)
        run.summary = export(store, fills, tmp_path / output, ExportSettings(**settings), scope=scope)
        return read(tmp_path / output) if ".vcf" in output else tmp_path / output

    return run


def haplotypes_of(vcf):
    return np.array([[alleles(call) for call in record.calls] for record in vcf.records])


def unphased(truth):
    return [row.replace("1|0", "0|1").replace("|", "/") for row in truth]


def same_but_for_a_flip(calls, truth):
    return calls in (truth, [call[::-1] for call in truth])


@pytest.mark.parametrize("keys", ["GT", "GT:XX"])
@pytest.mark.parametrize("allele_count", [2, 4])
def test_spans_are_joined_into_whole_chromosomes(phased, shrink, monkeypatch, allele_count, keys):
    shrink(monkeypatch, 1500)
    rng = np.random.default_rng(0)
    truth = rng.integers(allele_count, size=(120, 30, 2))
    rows = [[f"{min(call)}/{max(call)}" if rng.random() < 0.9 else "./." for call in row] for row in truth]
    alts = "C,G,T"[: 2 * allele_count - 3]
    records = [f"{1 + row // 70} {row + 1} . A {alts} . . . {keys} {' '.join(rows[row])}" for row in range(120)]
    vcf = phased(records, truth, size=25, halo=12)
    for rows, name in ((slice(70), "1"), (slice(70, 120), "71")):
        found = haplotypes_of(vcf)[rows]
        assert ((found == truth[rows]).all(axis=(0, 2)) | (found == truth[rows, :, ::-1]).all(axis=(0, 2))).all()
        assert {(call["GT"][1], call["PS"]) for record in vcf.records[rows] for call in record.calls} == {("|", name)}
    assert phased.summary.phased == 3600 and "switch error 1%" in str(phased.summary)


def test_a_new_set_starts_where_an_overlap_is_silent_or_nothing_links_two_heterozygotes(phased):
    truth = ["0|0", "0|1", "1|0", "1|1", "0|0", "0|0", "0|1", "1|0", "0|1", "0|0"]

    def cut(phase, _):
        phase.unlinked[phase.variant == 8] = True

    vcf = phased(snps(*unphased(truth)), truth, size=5, halo=1, change=cut)
    assert vcf.field("PS") == ["10"] * 6 + ["70"] * 2 + ["90"] * 2


@pytest.mark.parametrize("heterozygotes", [(0, 4), (3, 7)])
def test_one_heterozygote_in_the_overlap_links_two_spans(phased, heterozygotes):
    truth = ["0|1 " * 19 + "1|0" if row in heterozygotes else "0|0 " * 19 + "0|0" for row in range(8)]
    vcf = phased(snps(*unphased(truth)), truth, size=4, halo=1)
    assert vcf.field("GT")[heterozygotes[0]] == vcf.field("GT")[heterozygotes[1]]
    assert set(" ".join(vcf.field("PS")).split()) == {"10"}


def test_switch_errors_far_out_in_the_halos_do_not_turn_a_span(phased):
    def switch(phase, start):
        phase.lead[(phase.variant < start - 3) | (phase.variant >= start + 23)] *= -1

    vcf = phased(snps(*["0/1"] * 40), ["0|1"] * 40, size=20, halo=15, change=switch)
    assert len(set(vcf.field("GT"))) == 1


def test_the_input_s_sets_are_joined_but_never_broken(phased):
    given = ["0/1:.", "0|1:20", "0|1:20", "1|0:40", "0|0:.", "0/0:.", "0/0:.", "0/0:.", "1|0:40", "0|1:20", "0/1:."]
    model = ["1|0", "1|0", "1|0", "1|0", "0|0", "0|0", "0|0", "0|0", "0|1", "1|0", "1|0"]  # wrong within set 40
    for _ in range(4):
        vcf = phased(snps(*given, keys="GT:PS"), model, size=6, halo=1)
        assert [vcf.field("GT")[row] for row in (0, 1, 2, 3, 8, 9, 10)] == ["0|1"] * 7
        assert set(vcf.field("PS")) == {"10"}


def test_fills_of_phased_samples_follow_their_neighbours_unasked(phased):
    given = ["./. 0/1", "0|1:20 ./.", "./. 0/1", "./. 0|0", "0|1:50 1|1", "./. 0|1", "1|.:50 0|0"]
    model = ["1|0 0|1", "0|1 0|1", "0|1 0|1", "1|1 0|0", "1|0 1|1", "0|1 0|1", "1|0 0|0"]
    for _ in range(4):
        vcf = phased(snps(*given, keys="GT:PS"), model, size=4, everything=False)
        assert vcf.field("GT") == ["1|0 0/1", "0|1 0/1", "0|1 0/1", "1|1 0|0", "0|1 1|1", "1|0 0|1", "1|0 0|0"]
        assert [record.calls[0]["PS"] for record in vcf.records] == ["20"] * 4 + ["50"] * 3
    assert phased.summary.phased == 5 and phased.summary.switch_error is None


def test_a_panel_without_sets_gets_none(phased):
    vcf = phased(snps("0|1 0|0", "./. 0|0", "1|0 ./."), ["0|1 0|0", "1|0 0|0", "1|0 1|1"], everything=False)
    assert vcf.field("GT") == ["0|1 0|0", "1|0 0|0", "1|0 1|1"] and "PS" not in str(vcf)


@pytest.mark.parametrize("span_bytes", [30, 1000])
@pytest.mark.parametrize(
    ("certainty", "calls"), [((127, 100, 9), ["0|1", "0|1", "1|0"]), ((127, 9, 100), ["0|1", "1|0", "0|1"])]
)
def test_two_alts_of_a_split_site_never_share_a_haplotype(phased, shrink, monkeypatch, span_bytes, certainty, calls):
    shrink(monkeypatch, span_bytes)
    records = ["1 1 . A C . . . GT 0/1", "1 2 . A C . . . GT 0/1", "1 2 . A G . . . GT 0/1"]
    assert same_but_for_a_flip(phased(records, ["0|1"] * 3, size=2, certainty=certainty).field("GT"), calls)


def test_haploid_calls_stay_as_they_are(phased):
    records = snps("0/1 1 0/0", "0/1 0 ./.", contig="X")
    vcf = phased(records, ["0|1 1|1 0|0", "0|1 0|0 0|0"])
    assert [record.field("GT")[1:] for record in vcf.records] == [["1", "0|0"], ["0", "0|0"]]
    assert vcf.field("PS") == ["10 . 10"] * 2


def test_a_few_unmapped_markers_among_others_stay_unphased(phased):
    places = ["1 0", "1 0", "1 5", "1 9", "Un 3", "Un 4"]
    vcf = phased([f"{place} . A C . . . GT 0/1" for place in places], ["0|1"] * 6, size=2)
    assert [call[1] for call in vcf.field("GT")] == list("//||//") and vcf.field("PS")[2:4] == ["5", "5"]
    assert phased.summary.unphased_sites == 4


def test_bcf_has_the_phase_and_plink_says_that_it_has_none(phased, program, caplog):
    arguments = snps("0/1", "0/1", "1/1"), ["0|1", "1|0", "1|1"]
    text = program("bcftools", "query", "-f", "[%GT:%PS ]", phased(*arguments, output="out.bcf"))
    assert text in ("0|1:10 1|0:10 1|1:10 ", "1|0:10 0|1:10 1|1:10 ")
    phased(*arguments, output="out.bed")
    assert "without phase" in caplog.text and not phased.summary.phased

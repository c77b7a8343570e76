"""Tables of quality by site and by sample, from a finished run."""

from collections import defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from charf import results
from charf.cohort.source import Genotypes
from charf.cohort.spans import Layout, Span, cut_spans
from charf.engine.executors import map_blocks
from charf.engine.run import Run
from charf.family.links import check_links
from charf.family.links.sex import sex_chromosomes
from charf.io.calls.final import final_calls
from charf.io.result_tables import panel_facts, site_columns, write_facts, write_table
from charf.io.summary import Summary
from charf.kernels.calling import DOUBTFUL, FILLED, RECALLED, RETAINED
from charf.probability import ratio
from charf.quality import outliers
from charf.quality.families import Mendel, write_families
from charf.quality.regression import FLANK, alt_fractions, squared_errors, standardised, unexplained
from charf.settings.stages import Certainty, ExportSettings

SPAN_CALLS = 2_000_000  # that are held as floats
FEWEST_VARIANTS = 192
GATHERED_SUMS = 10_000_000  # spans x samples, of which the sums are held before they are added up

Columns = dict[str, np.ndarray]


def write_quality(run: Run, certainty: Certainty, folder: Path) -> None:
    run.require_finished()
    store = run.store
    size = max(FEWEST_VARIANTS, SPAN_CALLS // store.sample_count)
    spans = cut_spans(run.cohort.spans, size)
    links = check_links(run.cohort, run.settings.seed)
    mendel = Mendel(run.cohort, links.pedigree, list(sex_chromosomes(run.cohort))) if links.pedigree else None
    sites, sums = _measure(run, spans, certainty, mendel)
    sites["misfit"], markers = outliers.misplaced_markers(run, spans, sites)
    sites["read_misfit"] = np.isin(np.arange(store.variant_count), run.fills.totals().misfits).astype(int)
    if store.has_panel:
        sites["in_panel"] = store.in_panel.astype(int)
    samples = {
        "sample": np.array(store.samples, object),
        "missing_rate": 1 - sums["known"] / store.variant_count,
        "heterozygosity": ratio(sums["heterozygous"], sums["known"]),
        "filled_calls": sums["filled"].astype(int),
        "promised_error": ratio(sums["expected_errors"], sums["filled"]),
        "misfit": ratio(sums["squared_errors"], sums["usual_errors"]),
        "calls_in_doubt": sums["in_doubt"].astype(int),
        "recalled_calls": sums["recalled"].astype(int),
    }
    totals = {name: float(amounts.sum()) for name, amounts in sums.items()}
    mendelian = {name: sums[name].astype(int) for name in ("mendelian_errors", "mendelian_checks") if mendel}
    samples |= mendelian
    of_reads = {}
    if store.has_reads:
        samples["depth"] = sums["reads"] / store.variant_count
        samples["output_heterozygosity"] = ratio(sums["output_heterozygous"], sums["known"] + sums["gaps"])
        of_reads = {
            "depth": float(samples["depth"].mean()),
            "heterozygosity": totals["heterozygous"] / totals["known"] if totals["known"] else None,
            "output_heterozygosity": totals["output_heterozygous"] / max(1, totals["known"] + totals["gaps"]),
        }
    misfits = outliers.misfit_samples(samples["misfit"])

    (folder / results.QUALITY_FACTS).unlink(missing_ok=True)
    write_table(sites, folder / results.SITES)
    write_table(samples, folder / results.SAMPLES)
    write_table(markers, folder / results.OUTLIER_MARKERS)
    write_table({name: column[misfits] for name, column in samples.items()}, folder / results.OUTLIER_SAMPLES)
    families = write_families(store, links, run.settings.seed, folder)
    known, gaps, filled = (int(sums[name].sum()) for name in ("known", "gaps", "filled"))
    facts = {
        "samples": store.sample_count,
        "variants": store.variant_count,
        "filled_calls": filled,
        "uncertain_calls": gaps - filled,
        "unfillable_calls": store.sample_count * store.variant_count - known - gaps,
        "promised_error": float(sums["expected_errors"].sum()) / filled if filled else None,
        "calls_in_doubt": int(sums["in_doubt"].sum()),
        "recalled_calls": int(sums["recalled"].sum()),
        "read_misfit_sites": int(sites["read_misfit"].sum()),
        "promised_output_error": float(sums["output_errors"].sum()) / max(1, known + filled),
        "switch_error": run.switch_error,
        **of_reads,
        "families": families | {name: int(counts.sum()) for name, counts in mendelian.items()},
        "input": Summary.of(store).notes(),
        "failed_samples": store.findings.failed_samples,
        "settings": asdict(run.settings) | Certainty.values(certainty),
    }
    if store.has_panel:
        own = np.where(store.in_panel, 0, sites["filled_calls"])
        errors = float(np.nansum(own * sites["promised_error"]))
        facts["panel"] = panel_facts(store) | {"own_calls": int(own.sum()), "own_error": errors / max(1, own.sum())}
    write_facts(facts, store, folder / results.QUALITY_FACTS)


def _measure(run: Run, spans: list[Span], certainty: Certainty, mendel: Mendel | None) -> tuple[Columns, Columns]:
    """The table of sites, and sums by sample, which are added in the order of the spans."""
    store, task = run.store, partial(_measure_span, run, ExportSettings(**Certainty.values(certainty)), mendel)
    tables: list[Columns] = []
    sums: Columns = defaultdict(lambda: np.zeros(store.sample_count))
    for first in range(0, len(spans), step := GATHERED_SUMS // store.sample_count + 1):
        for table, amounts in map_blocks(task, spans[first : first + step], store.sample_count, "Measuring quality"):
            tables.append(table)
            for name, amount in amounts.items():
                sums[name] += amount
    sites = site_columns(store, np.arange(store.variant_count))
    return sites | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}, sums


def _measure_span(run: Run, settings: ExportSettings, mendel: Mendel | None, span: Span) -> tuple[Columns, Columns]:
    start, stop = span.with_halo(FLANK)
    core = slice(span.start - start, span.stop - start)
    calls, _ = final_calls(run.store, run.fills, start, stop, settings)
    given = (run.targets.fillable if run.targets else run.cohort).source.read(span.start, span.stop)
    inside = (calls.row >= core.start) & (calls.row < core.stop)
    kept, written = inside & (calls.outcome == FILLED), inside & (calls.outcome != DOUBTFUL)
    in_doubt, recalled = calls.among(RECALLED, RETAINED)[core], calls.among(RECALLED)[core]
    rows, sample, expected_error = calls.row[kept] - core.start, calls.sample[kept], 1 - calls.confidence[kept]

    values, deviation = standardised(alt_fractions(calls))
    errors = squared_errors(values, core) * given.known
    left = unexplained(errors, values[core] * given.known)
    if span.layout is not Layout.CHROMOSOME:  # no marker has neighbours enough to be judged by
        left[:] = np.nan
    errors *= np.square(deviation[core, None])  # back in dosages, or rare variants would rule the sums
    usual = ratio(errors.sum(axis=1), np.count_nonzero(given.known, axis=1))
    filled = np.bincount(rows, minlength=len(span))
    sites = {
        "missing_rate": calls.missing_rate[core],
        "allele_frequency": calls.allele_frequency[core],
        "minor_frequency": calls.minor_frequency[core],
        "r2": calls.r2[core],
        "filled_calls": filled,
        "promised_error": ratio(np.bincount(rows, expected_error, len(span)), filled),
        "unexplained": left,
        "calls_in_doubt": np.count_nonzero(in_doubt, axis=1),
        "recalled_calls": np.count_nonzero(recalled, axis=1),
    }
    sums = {
        "known": np.count_nonzero(given.known, axis=0),
        "gaps": np.count_nonzero(given.gaps, axis=0),
        "heterozygous": np.count_nonzero(given.heterozygous, axis=0),
        "filled": np.bincount(sample, minlength=run.store.sample_count),
        "expected_errors": np.bincount(sample, expected_error, run.store.sample_count),
        "in_doubt": np.count_nonzero(in_doubt, axis=0),
        "recalled": np.count_nonzero(recalled, axis=0),
        "output_errors": np.bincount(calls.sample[written], 1 - calls.confidence[written], run.store.sample_count),
        "squared_errors": errors.sum(axis=0),
        "usual_errors": np.nan_to_num(usual).astype(np.float32) @ given.known,
    }
    if run.store.has_reads:
        sums["reads"], sums["output_heterozygous"] = given.depth.sum(axis=0), _heterozygous(run, given)
    for name, mask in zip(
        ("mendelian_errors", "mendelian_checks"), mendel.errors(span) if mendel else (), strict=False
    ):
        sites[name], sums[name] = np.count_nonzero(mask, axis=1), np.count_nonzero(mask, axis=0)
    return sites, {name: amount.astype(np.float32) for name, amount in sums.items()}


def _heterozygous(run: Run, given: Genotypes) -> np.ndarray:
    """How many of each sample's calls are, as GP expects."""
    fills = run.fills.read(given.start, given.start + len(given))
    expected = given.heterozygous.astype(np.float32)
    for calls, genotypes, probability in fills.by_shape(run.store.allele_count):
        expected[fills.variant[calls] - given.start, fills.sample[calls]] = probability @ (
            np.ptp(genotypes, axis=1) > 0
        )
    return expected.sum(axis=0)

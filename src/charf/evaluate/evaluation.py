"""Score methods on hidden known calls, and write `benchmark.tsv` and the tables behind it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from charf import results
from charf.cohort.markers import Cohort
from charf.cohort.source import STREAM_VARIANTS
from charf.engine.costs import ENOUGH_ERRORS, plan_effort
from charf.engine.run import Run
from charf.evaluate import metrics, panel
from charf.evaluate.beagle import beagle_command
from charf.evaluate.benchmark import Benchmark, Entry
from charf.evaluate.intervals import FEWEST_GROUPS, Design, matching_weights
from charf.evaluate.output_error import DEPTH_COLUMNS, Judgement, Promise, judge, output_errors
from charf.evaluate.trials import SPAN_VARIANTS, Trial, own_pattern, thinning
from charf.evaluate.withheld import NO_CALL, given_genotypes
from charf.io.result_tables import panel_facts, write_facts, write_table
from charf.io.store import Store
from charf.progress import log
from charf.settings.stages import BEAGLE, HEADLINE, Evaluation, Scenario

Row = dict[str, Any]
BIN_COLUMNS = ("method", "from", "to", "hidden_calls")
SITE_COLUMNS = ("mean", "accuracy", "dosage_r2")
PAIR_COLUMNS = ("method", "other", "accuracy_gain", "gain_low", "gain_high", "p_value")


@dataclass(frozen=True)
class Scores:
    """The methods' results in one scenario. The first method is the one that the user imputes with."""

    entries: dict[str, Entry]
    design: Design
    judgements: dict[str, Judgement]  # in a cohort with reads
    variants_imputed: int = 0  # in a repeat

    def overall(self) -> list[Row]:
        first = next(iter(self.entries))
        p_values = {row["other"]: row["p_value"] for row in self.pairs() if row["method"] == first}
        return [
            {"method": method}
            | metrics.overall(entry.outcomes, self.design)
            | {"p_value": p_values.get(method, np.nan)}
            | {"cpu_seconds": round(entry.cpu_seconds, 3), "peak_memory_mb": round(entry.peak_memory_mb)}
            for method, entry in self.entries.items()
        ]

    def pairs(self) -> list[Row]:
        def test(one: np.ndarray, other: np.ndarray) -> tuple[float, ...]:
            return self.design.paired_test(one["wrong"], other["wrong"], other["influence"] - one["influence"])

        outcomes = {method: entry.outcomes for method, entry in self.entries.items() if len(entry.outcomes)}
        return [
            dict(zip(PAIR_COLUMNS, (one, other, *test(outcomes[one], outcomes[other])), strict=True))
            for one, other in itertools.permutations(outcomes, 2)
        ]

    @property
    def first(self) -> Entry:
        return next(iter(self.entries.values()))

    def repeats(self) -> list[Row]:
        drawn = np.split(self.design.drawn, np.cumsum([len(part) for part in self.first.repeats[:-1]], dtype=int))
        return [
            {"method": method, "repeat": number, "hidden_calls": len(part)}
            | {"accuracy": metrics.mean(1 - part["wrong"], weights)}
            for method, entry in self.entries.items()
            for number, (weights, part) in enumerate(zip(drawn, entry.repeats, strict=True), 1)
        ]


def evaluate(
    benchmark: Benchmark, compare: Sequence[str], settings: Evaluation, run: Run | None, folder: Path
) -> list[Row]:
    """With the `run` that filled the real gaps, the headline's hidden calls are weighted to resemble them."""
    methods = list(dict.fromkeys([benchmark.settings.method, *compare]))
    if BEAGLE in methods:
        beagle_command(benchmark.store)  # refuse before any work
    of_panel = promise = None
    if benchmark.store.has_panel:
        methods = [name for name in methods if name in (methods[0], BEAGLE)]
        if skipped := [name for name in compare if name not in methods]:
            log.info("Not compared, as they take no panel: %s", ", ".join(skipped))
        if settings.scenarios != [HEADLINE]:
            log.warning("With a panel, the targets' chips decide what is hidden: patterns and rates are not used.")
            settings = settings.model_copy(update={"patterns": (HEADLINE.pattern,), "rates": (HEADLINE.rate,)})
        of_panel = panel.PanelScores.of(benchmark, BEAGLE in methods, settings, run)
        headline = Scores(of_panel.entries, of_panel.design, {})
    else:
        promise = _promise(run) if run else None
        headline = _score(benchmark, methods, HEADLINE, settings, promise)
    sweep, repeats = [], []
    for scenario in settings.scenarios:
        scores = headline if scenario == HEADLINE else _score(benchmark, methods, scenario, settings, None)
        sweep += [scenario._asdict() | row for row in scores.overall()]
        repeats += [scenario._asdict() | row for row in scores.repeats()]

    (folder / results.EVALUATION_FACTS).unlink(missing_ok=True)
    rows, by_depth = headline.overall(), list[Row]()
    if headline.judgements:
        whole, by_depth = output_errors(headline.judgements, [1 - row["accuracy"] for row in rows], promise)
        rows = [row | errors for row, errors in zip(rows, whole, strict=True)]
    write_table(by_depth, folder / results.BY_DEPTH, DEPTH_COLUMNS)
    write_table(of_panel.kinds if of_panel else [], folder / results.BY_KIND, panel.COLUMNS)
    write_table(rows, folder / results.BENCHMARK)
    write_table(sweep, folder / results.SWEEP)
    write_table(repeats, folder / results.REPEATS)
    _write_details(headline, of_panel, benchmark.store.samples, folder)
    facts = {
        "samples": benchmark.store.sample_count,
        "variants": benchmark.store.variant_count,
        "repeats": len(headline.first.repeats),
        "variants_imputed": headline.variants_imputed,
        "weighted": headline.design.matched is not None,
        "run_settings": asdict(run.settings) if run else {},
        "settings": asdict(benchmark.settings) | {"compare": methods[1:]} | settings.model_dump(),
    }
    if of_panel:
        facts["panel"] = panel_facts(benchmark.store) | of_panel.facts
    write_facts(facts, benchmark.store, folder / results.EVALUATION_FACTS)
    return rows


def _score(
    benchmark: Benchmark, methods: list[str], scenario: Scenario, settings: Evaluation, promise: Promise | None
) -> Scores:
    store = benchmark.store
    expected, filled = (promise.at_gaps, promise.gaps) if promise else (None, 0)
    enough = _enough_calls(store, promise) if promise else np.inf
    repeats, calls = plan_effort(store.sample_count * store.variant_count, scenario.rate, settings, enough)

    def planned(scenario: Scenario) -> list[Trial]:
        seed = benchmark.settings.seed
        return [Trial.plan(store, scenario, calls, seed, repeat, expected_errors=expected) for repeat in range(repeats)]

    trials = planned(scenario)
    entries, judgements = benchmark.run(methods, trials), {}
    if store.has_reads:
        judgements = judge(benchmark, trials, entries, planned(thinning(calls)) if scenario == HEADLINE else [])
        entries = {method: judgement.filled for method, judgement in judgements.items()}

    first = entries[methods[0]]
    outcomes, expected_error = first.outcomes, first.outcomes["expected_error"].astype(float)
    drawn = np.concatenate([trial.weights(part) for trial, part in zip(trials, first.repeats, strict=True)])
    starts = np.unique([span.start for trial in trials for span in trial.spans])
    sampled = calls < store.sample_count * store.variant_count and len(starts) >= FEWEST_GROUPS
    span = np.searchsorted(starts, outcomes["variant"], "right") if sampled else outcomes["variant"] // STREAM_VARIANTS
    design = Design(outcomes["sample"], span, drawn, drawn)
    if expected is not None and filled and len(outcomes):
        weights = matching_weights(drawn, expected_error, expected.sum() / filled)
        design = replace(design, weights=weights, matched=expected_error, filled=filled)
    return Scores(entries, design, judgements, sum(map(len, trials[0].spans)))


def _enough_calls(store: Store, promise: Promise) -> float:
    """The more errors a run expects, the fewer calls show their rate. With reads or chips, other noise prevails."""
    errors = float(promise.at_gaps.sum())
    if not errors or store.has_reads or own_pattern(Cohort(store), HEADLINE.rate, np.random.default_rng(0)).stand_ins:
        return np.inf
    in_spans = (FEWEST_GROUPS + 1) * SPAN_VARIANTS[0] * store.sample_count
    return max(ENOUGH_ERRORS * promise.gaps / errors / HEADLINE.rate, in_spans)


def _promise(run: Run) -> Promise:
    run.require_finished()
    at_gaps, sums = np.zeros(run.store.variant_count), np.zeros(4)
    for span in run.cohort.spans:
        fills = run.fills.read(span.start, span.stop)
        errors, given = fills.expected_error(), np.full(len(fills), NO_CALL)
        if run.store.has_reads:
            genotypes = run.store.read(span.start, span.stop)
            called = (given := given_genotypes(genotypes, fills)) != NO_CALL
            kept = 1 - fills.probability[(fills.offset[:-1] + given)[called]]
            sums[1:] += np.count_nonzero(genotypes.known), errors[called].sum(dtype=float), kept.sum(dtype=float)
        at_gaps[span.start : span.stop] = np.bincount(
            fills.variant - span.start, errors * (given == NO_CALL), len(span)
        )
        sums[0] += np.count_nonzero(given == NO_CALL)
    return Promise(at_gaps, *sums)


def _write_details(scores: Scores, of_panel: panel.PanelScores | None, samples: list[str], folder: Path) -> None:
    write_table(scores.pairs(), folder / results.PAIRS, PAIR_COLUMNS)
    edges = panel.FREQUENCY_EDGES if of_panel else metrics.FREQUENCY_EDGES
    tables: list[tuple[str, Callable, tuple[str, ...]]] = [
        (results.BY_FREQUENCY, partial(metrics.by_frequency, edges=edges), SITE_COLUMNS),
        (results.BY_MISSING_RATE, (lambda *_: []) if of_panel else metrics.by_missing_rate, SITE_COLUMNS),
        (results.CALIBRATION, metrics.calibration, ("share", "promised", "accuracy")),
    ]
    for name, binned, columns in tables:
        rows = [
            {"method": method, **row}
            for method, entry in scores.entries.items()
            for row in binned(entry.outcomes, scores.design.weights)
        ]
        write_table(rows, folder / name, (*BIN_COLUMNS, *columns))
    calls = of_panel.checked if of_panel else scores.first.outcomes
    sample, counts = (calls["target"], calls["calls"]) if of_panel else (calls["sample"], None)
    hidden, wrong = (np.bincount(sample, weights, len(samples)) for weights in (counts, calls["wrong"]))
    write_table({"sample": samples, "hidden_calls": hidden, "wrong_calls": wrong}, folder / results.BY_SAMPLE)

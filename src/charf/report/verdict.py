"""The plain answers that the report begins with, and how it words numbers."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from charf import results
from charf.report.inputs import ReportInputs
from charf.results import LOW_R2
from charf.settings.stages import BEAGLE

SIGNIFICANT = 0.05
LISTED_SAMPLES = 20
FEWEST_SCORED = 200  # calls of a kind, for its error to be stated beside another's
FURTHER = 1.2  # times the error of a panel's own samples, before allowing for noise
HIGH_MISSING_RATE = 0.5
LOW_FREQUENCY = 0.01


class Answer(NamedTuple):
    question: str
    headline: str
    detail: str


class Advice(NamedTuple):
    finding: str
    setting: str = ""


def answers(inputs: ReportInputs) -> Iterator[Answer]:
    quality = inputs.facts.get("quality")
    if sites := inputs.panel.get("untyped_sites"):
        detail = f"From a panel of {counted(inputs.panel['samples'], 'sample')}, before any filter."
        yield Answer("Untyped variants imputed", f"{sites:,}", detail)
    if quality:
        yield _calls_filled(quality)
    if inputs.scored and inputs.panel:
        yield from _panel_errors(inputs)
        yield from [_best_method(inputs)] if len(inputs[results.BENCHMARK]) > 1 else []
    elif inputs.scored:
        yield _expected_error(inputs)
        yield from [_output_error(inputs)] if inputs.has_output_error else []
        yield _best_method(inputs)
    elif results.BENCHMARK in inputs:
        yield Answer("Expected error", "unknown", "The cohort has too few known calls to hide any.")
    if quality and quality.get("switch_error") is not None:
        detail = "Of neighbouring heterozygotes, as the haplotype model estimates it."
        yield Answer("Switch error", percent(quality["switch_error"]), detail)


def _calls_filled(quality: dict) -> Answer:
    share = quality["filled_calls"] / (quality["samples"] * quality["variants"])
    detail = f"{percent(share)} of all calls, by {quality['settings']['method']}."
    if panel := quality.get("panel"):
        detail = f"{percent(share)} of the calls at the input's own sites."
        if panel["own_calls"]:
            detail += f" The panel lacks the sites of {panel['own_calls']:,}, which {quality['settings']['method']}"
            detail += f" filled; their GP expects {percent(panel['own_error'])} wrong."
    if quality["uncertain_calls"]:
        detail += f" {counted(quality['uncertain_calls'], 'call')} stayed missing, being below min_probability."
    if quality["unfillable_calls"]:
        detail += f" {counted(quality['unfillable_calls'], 'call')} stayed missing, as the site or sample has no data."
    return Answer("Gaps filled" if panel else "Calls filled", f"{quality['filled_calls']:,}", detail)


def _expected_error(inputs: ReportInputs) -> Answer:
    row, quality = inputs[results.BENCHMARK].iloc[0], inputs.facts.get("quality")
    error = 1 - row["accuracy"]
    interval = f"{percent(1 - row['accuracy_high'])} to {percent(1 - row['accuracy_low'])}"
    scored = "call" if inputs.has_output_error else "hidden known call"
    detail = f"95% interval {interval}, from {counted(row['hidden_calls'], scored)}"
    detail += " judged by withheld reads." if inputs.has_output_error else "."
    if quality and quality["uncertain_calls"] and quality["filled_calls"]:
        passed = percent(quality["promised_error"])
        detail += f" That is before min_probability; among the calls that passed it, GP gives {passed}."
    elif quality and quality["filled_calls"]:
        detail = f"Of the filled calls, so about {roughly(error * quality['filled_calls']):,} are wrong. {detail}"
    elif quality:
        detail = f"If calls had to be filled. {detail}"
    return Answer("Expected error", percent(error), detail)


def _panel_errors(inputs: ReportInputs) -> Iterator[Answer]:
    kinds, row = inputs.kinds, inputs[results.BENCHMARK].iloc[0]
    interval = f"95% interval {percent(1 - row['accuracy_high'])} to {percent(1 - row['accuracy_low'])}"
    basis = f"From {counted(inputs.panel['stand_ins'], 'panel sample')} cut down to the targets' data"
    afresh = " if called afresh" * bool(inputs.settings.get("keep_calls"))
    typed = f"gaps, and calls in doubt{afresh}," if inputs.has_reads else "gaps"
    words = {"untyped": "their calls", "typed": f"the {typed} that the panel imputes there"}
    fewest = min(FEWEST_SCORED, row["hidden_calls"] / 2)
    stated = [kind for kind in words if kind in kinds and kinds[kind]["scored_calls"] >= fewest]
    for kind in stated:
        wrong = roughly(kinds[kind]["error"] * kinds[kind]["calls"])
        detail = f"Of {words[kind]}, so about {wrong:,} are wrong before any filter. {basis}"
        detail += "." if len(stated) > 1 else f"; {interval}."
        yield Answer(f"Expected error at {kind} sites", percent(kinds[kind]["error"]), detail)
    if {"hidden_in_targets", "hidden_in_panel"} <= kinds.keys():
        real, stood_in = kinds["hidden_in_targets"], kinds["hidden_in_panel"]
        detail = f"In {counted(real['scored_calls'], 'call')} of the targets, against {percent(stood_in['error'])} in"
        detail += " the panel's own samples at the same sites."
        errors = [1 + found["error"] * found["scored_calls"] for found in (real, stood_in)]
        if real["error"] > stood_in["error"] * (FURTHER + 3 * math.sqrt(1 / errors[0] + 1 / errors[1])):
            detail += " The targets are further from the panel than those: the expected error allows for it, roughly."
        yield Answer("Error at hidden typed sites", percent(real["error"]), detail)


def _output_error(inputs: ReportInputs) -> Answer:
    row, quality = inputs[results.BENCHMARK].iloc[0], inputs.facts.get("quality", {})
    afresh, kept = percent(row["output_error"]), percent(row["output_error_kept"])
    if inputs.settings.get("keep_calls"):
        detail = f"Of all calls, with every observed GT kept. Without keep_calls it would be {afresh}."
    else:
        changed = f", which changed {quality['recalled_calls']:,}" if "recalled_calls" in quality else ""
        detail = f"Of all calls, with those in doubt called afresh{changed}. With keep_calls it would be {kept}."
    return Answer("Error of the whole output", kept if inputs.settings.get("keep_calls") else afresh, detail)


def _best_method(inputs: ReportInputs) -> Answer:
    benchmark = inputs[results.BENCHMARK]
    ranked = benchmark.sort_values("unmatched_accuracy", ascending=False, kind="stable")["method"].tolist()
    used, best = benchmark["method"].iloc[0], ranked[0]
    if len(ranked) == 1:
        return Answer("Best method", used, "No other method was compared.")
    other = ranked[1] if best == used else used
    p = inputs[results.PAIRS].set_index(["method", "other"])["p_value"][best, other]
    errors = 1 - benchmark.set_index("method")["accuracy"]
    figures = f"{percent(errors[best])} wrong against {percent(errors[other])}, {p_value(p)}"
    if p >= SIGNIFICANT:
        return Answer("Best method", f"{best} or {other}", f"The two cannot be told apart here: {figures}.")
    if best == used:
        return Answer("Best method", best, f"It beats the runner-up, {other}: {figures}.")
    switch = "" if best == BEAGLE else f" Set method: {best}."
    return Answer("Best method", best, f"It beats {used}, which was used: {figures}.{switch}")


def advice(inputs: ReportInputs) -> Iterator[Advice]:
    if share := inputs.panel.get("low_r2_share"):
        finding = f"Drop the untyped sites with an estimated r² below {LOW_R2}: about {percent(share)} of them."
        yield Advice(finding, f"filter: {{min_r2: {LOW_R2}}}")
    if results.SITES in inputs:
        if failed := inputs.facts["quality"].get("failed_samples"):
            names = ", ".join(failed[:LISTED_SAMPLES]) + ", …" * (len(failed) > LISTED_SAMPLES)
            yield Advice(f"Drop {counted(len(failed), 'sample')} with next to no calls, left unfilled: {names}.")
        yield from _site_advice(inputs)
        if count := inputs.facts["quality"].get("read_misfit_sites"):
            yield Advice(f"Drop {counted(count, 'site')} whose reads fit no genotypes, flagged READ_MISFIT.")
        if count := len(inputs[results.OUTLIER_SAMPLES]):
            yield Advice(f"Check {counted(count, 'sample')} with a poor fit to the cohort, listed below.")
        if count := inputs.facts["quality"].get("families", {}).get("dropped"):
            yield Advice(f"Check {counted(count, 'link')} of the pedigree that the genotypes contradict, listed below.")
        if count := inputs[results.OUTLIER_MARKERS]["better_position"].count():
            yield Advice(f"Drop or move {counted(count, 'marker')} with a much better fit elsewhere, listed below.")
    if count := inputs.facts.get("denoise", {}).get("suspect_calls", 0):
        yield Advice(f"Check {counted(count, 'observed call')} that the model finds very improbable, listed below.")


def _site_advice(inputs: ReportInputs) -> Iterator[Advice]:
    sites, noun = inputs[results.SITES], "typed site" if inputs.panel else "site"
    for chosen, finding, setting in (
        (sites["r2"] < LOW_R2, f"Drop {{}} with an estimated r² below {LOW_R2}.", f"min_r2: {LOW_R2}"),
        (
            sites["missing_rate"] > HIGH_MISSING_RATE,
            f"For a cautious set, drop {{}} where over {HIGH_MISSING_RATE:.0%} of the calls were missing.",
            f"max_missing: {HIGH_MISSING_RATE}",
        ),
        (
            sites["minor_frequency"] < LOW_FREQUENCY,
            f"For GWAS, drop {{}} with a minor allele frequency below {LOW_FREQUENCY:.0%}.",
            f"min_maf: {LOW_FREQUENCY}",
        ),
    ):
        if chosen.any():
            yield Advice(
                finding.format(f"{counted(chosen.sum(), noun)} ({percent(chosen.mean())})"), f"filter: {{{setting}}}"
            )


def percent(share: float) -> str:
    """Three significant digits, and never an exponent."""
    if math.isnan(share):
        return "n/a"
    digits = 0 if abs(share) < 1e-9 else max(0, 2 - math.floor(math.log10(abs(100 * share))))
    return f"{100 * share:.{min(digits, 5)}f}%"


def decimal(value: float, digits: int = 3) -> str:
    return "n/a" if math.isnan(value) else f"{value:,.{digits}f}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def roughly(count: float) -> int:
    return int(float(f"{count:.2g}") + 0.5)

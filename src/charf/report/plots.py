"""The report's plots, whose size does not grow with the cohort's."""

import base64
import io
import warnings
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from charf import results
from charf.report.inputs import ReportInputs
from charf.report.verdict import percent

MAIN, ALERT, GREY = "#0072b2", "#d55e00", "#8a939b"
COLOURS = (MAIN, "#e69f00", "#009e73", "#cc79a7", GREY, ALERT, "#56b4e9", "#000000")  # Okabe and Ito's
WIDTH = 10.4
LONGEST_LABEL = 18

STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, so names in any script show
    "svg.hashsalt": "charf",
    "text.parse_math": False,  # a $ in a name stays one
    "axes.formatter.use_mathtext": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.prop_cycle": matplotlib.cycler(color=COLOURS),  # type: ignore[attr-defined]
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "lines.markersize": 4,
}

FEWEST_CALLS = 30  # in a bin that is drawn
ERROR = "Wrong calls"

GENOME_BINS = 400
NAMED_CONTIG = 1 / 70  # the least share of the markers
VECTOR_POINTS = 500  # more are drawn as pixels
FEWEST_HIDDEN = 20  # for a sample's error to be drawn
NAMED_SAMPLES = 3


def draw_plots(inputs: ReportInputs) -> dict[str, str]:
    """Those that the results allow, by name, as data URLs. An image is a document of its own, and runs no script."""
    plots = (
        (methods, inputs.scored),
        (by_missing_rate_and_frequency, inputs.scored and not inputs.panel),
        (by_panel_frequency, inputs.scored and inputs.panel),
        (sweep, inputs.scored and len(inputs[results.SWEEP]) > len(inputs[results.BENCHMARK])),
        (calibration, inputs.scored),
        (by_depth, inputs.has_output_error and len(inputs[results.BY_DEPTH])),
        (heterozygosity, inputs.has_reads),
        (heat_map, results.GRID in inputs and inputs[results.GRID]["hidden_calls"].any()),
        (genome, results.SITES in inputs),
        (samples, results.SAMPLES in inputs),
    )
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return {draw.__name__: _as_data_url(draw(inputs)) for draw, possible in plots if possible}


def _subplots(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def _in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%"))


def _label(name: str) -> str:
    """A name short enough for a plot, without the characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"


def _as_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)  # or saving would draw it twice
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def methods(inputs: ReportInputs) -> Figure:
    table = inputs[results.BENCHMARK]
    figure, (errors, costs) = _subplots(1, 2, 0.9 + 0.34 * len(table), sharey=True, width_ratios=[2, 1])
    colours = [_colour(inputs, method) for method in table["method"]]
    reach = np.abs([table["accuracy_high"] - table["accuracy"], table["accuracy"] - table["accuracy_low"]])
    bars = errors.barh(table["method"], 1 - table["accuracy"], 0.66, xerr=reach, color=colours)
    errors.bar_label(bars, [percent(1 - accuracy) for accuracy in table["accuracy"]], padding=4)
    errors.set_title(f"{ERROR}, with 95% intervals")
    errors.invert_yaxis()
    _in_percent(errors.xaxis)
    costs.bar_label(costs.barh(table["method"], table["cpu_seconds"], 0.66, color=colours), fmt="{:,.2f}", padding=4)
    costs.set_title("CPU seconds")
    for axes in (errors, costs):
        axes.margins(x=0.15)
        axes.grid(axis="y", visible=False)
    return figure


def by_missing_rate_and_frequency(inputs: ReportInputs) -> Figure:
    figure, (missing, frequency, r2) = _subplots(1, 3, 3.3)
    _by_bin(inputs, missing, results.BY_MISSING_RATE, "error", ERROR, "Missing rate of the site")
    _by_bin(inputs, frequency, results.BY_FREQUENCY, "error", ERROR, "Minor allele frequency")
    _by_bin(inputs, r2, results.BY_FREQUENCY, "dosage_r2", "Dosage r²", "Minor allele frequency")
    _error_scale(missing)
    _error_scale(frequency)
    r2.set_ylim(-0.02, 1.02)
    _legend(figure, r2)
    return figure


def by_panel_frequency(inputs: ReportInputs) -> Figure:
    figure, (r2, error) = _subplots(1, 2, 3.6)
    frequency = inputs[results.BY_FREQUENCY]["mean"]
    for axes, column, title in ((r2, "dosage_r2", "Dosage r²"), (error, "error", ERROR)):
        _by_bin(inputs, axes, results.BY_FREQUENCY, column, title, "Minor allele frequency in the panel")
        axes.set(xlim=(np.min(frequency[frequency > 0].to_numpy(), initial=0.1) / 1.5, 0.6), xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        _in_percent(axes.xaxis)
    r2.set_ylim(-0.02, 1.02)
    _error_scale(error)
    _legend(figure, r2)
    return figure


def sweep(inputs: ReportInputs) -> Figure:
    table = inputs[results.SWEEP].dropna(subset="accuracy")
    patterns = table["pattern"].unique()
    rows = -(-len(patterns) // 3)
    figure, grid = _subplots(rows, -(-len(patterns) // rows), 0.4 + 2.8 * rows, sharey=True)
    for axes, pattern in zip(grid, patterns, strict=False):
        for method, scores in table[table["pattern"] == pattern].sort_values("rate").groupby("method"):
            colour = _colour(inputs, method)
            axes.plot(scores["rate"], 1 - scores["accuracy"], "o-", color=colour, label=method)
            axes.vlines(scores["rate"], 1 - scores["accuracy_high"], 1 - scores["accuracy_low"], color=colour)
        axes.set(title=f"{ERROR}: {pattern}", xlabel="Known calls hidden", xlim=(0, 1.08 * table["rate"].max()))
        _in_percent(axes.xaxis)
    for axes in grid[len(patterns) :]:
        axes.remove()
    _error_scale(grid[0])
    _legend(figure, grid[0])
    return figure


def calibration(inputs: ReportInputs) -> Figure:
    figure, (reliability, threshold) = _subplots(1, 2, 3.6)
    table = inputs[results.CALIBRATION]
    reliability.axline((0, 0), (1, 1), color=GREY, linestyle=":")
    for method, bins in table.groupby("method", sort=False):
        drawn, style = _well_filled(bins), {"color": _colour(inputs, method), "label": method}
        reliability.plot(drawn["promised"], drawn["accuracy"], "o-", **style)
        surest = bins[::-1]
        kept = surest["share"].cumsum()
        error = (surest["share"] * (1 - surest["accuracy"])).cumsum() / kept
        enough = surest["hidden_calls"].cumsum() >= min(FEWEST_CALLS, surest["hidden_calls"].sum())
        threshold.plot(kept[enough], error[enough], "o-", **style)
    reliability.set(title="Right calls", xlabel="Probability given to the call (GP)", xlim=(0.28, 1.02), ylim=(0, 1.02))
    threshold.set(title=f"{ERROR} among those kept", xlabel="Calls kept as min_probability falls")
    _in_percent(reliability.xaxis, reliability.yaxis, threshold.xaxis)
    _error_scale(threshold)
    _legend(figure, reliability)
    return figure


def by_depth(inputs: ReportInputs) -> Figure:
    table = inputs[results.BY_DEPTH]
    ranges = zip(table["from"], table["to"], strict=True)
    labels = [f"{low}" if low == high else f"{low}+" if high > 99 else f"{low}-{high}" for low, high in ranges]
    figure, (depth, error) = _subplots(1, 2, 3.4)
    depth.bar(labels, table["share"], color=MAIN)
    depth.set(title="Calls by depth", xlabel="Reads")
    _in_percent(depth.yaxis)
    error.plot(labels, table["input_error"], "o-", color=GREY, label="GT of the input")
    error.plot(labels, table["error"], "o-", color=MAIN, label="called afresh or filled")
    error.plot(labels, table["promised_error"], ":", color=ALERT, label="as GP expects")
    error.set(title=f"{ERROR} by depth", xlabel="Reads", ylim=(0, None))
    _in_percent(error.yaxis)
    _legend(figure, error)
    return figure


def heterozygosity(inputs: ReportInputs) -> Figure:
    table = inputs[results.SAMPLES]
    figure, (axes,) = _subplots(1, 1, 3.4)
    dots = _dots(len(table))
    axes.scatter(table["depth"], table["heterozygosity"], color=GREY, label="before: the input's calls", **dots)
    axes.scatter(table["depth"], table["output_heterozygosity"], color=MAIN, label="after: as GP expects", **dots)
    axes.set(title="Heterozygosity of each sample", xlabel="Mean reads a call", xlim=(0, None), ylim=(0, None))
    _in_percent(axes.yaxis)
    figure.legend(loc="outside lower center", ncols=2, markerscale=np.sqrt(25 / dots["s"]))
    return figure


def heat_map(inputs: ReportInputs) -> Figure:
    table = inputs[results.GRID]
    sizes, stacks = table["window_size"].unique(), table["stacked_windows"].unique()
    accuracy = table["accuracy"].to_numpy().reshape(len(sizes), len(stacks)).T
    figure, (axes,) = _subplots(1, 1, 1 + 0.55 * len(stacks))
    image = axes.pcolormesh(accuracy, cmap="viridis")
    for (column, row), best in np.ndenumerate(table["best"].to_numpy().reshape(len(sizes), len(stacks))):
        value = accuracy[row, column]
        colour = "black" if np.isnan(value) or image.norm(value) > 0.6 else "white"
        text = f"{100 * value:.2f}%" + (" (best)" if best else "")
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, weight="bold" if best else None
        )
    axes.set_xticks(np.arange(len(sizes)) + 0.5, map(str, sizes))
    axes.set_yticks(np.arange(len(stacks)) + 0.5, map(str, stacks))
    axes.set(title="Accuracy", xlabel="Window size Δ", ylabel="Stacked windows ν")
    axes.grid(visible=False)
    return figure


def _by_bin(inputs: ReportInputs, axes: Any, name: str, column: str, title: str, xlabel: str) -> None:
    table = inputs[name].assign(error=lambda bins: 1 - bins["accuracy"])
    for method, bins in table.groupby("method", sort=False):
        drawn = _well_filled(bins)
        axes.plot(drawn["mean"], drawn[column], "o-", color=_colour(inputs, method), label=method)
    axes.set(title=title, xlabel=xlabel)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
    _in_percent(axes.xaxis)


def _well_filled(bins: pd.DataFrame) -> pd.DataFrame:
    return bins[bins["hidden_calls"] >= min(FEWEST_CALLS, bins["hidden_calls"].max())]


def _error_scale(axes: Any) -> None:
    """Logarithmic where errors differ so much that the best methods would lie flat on the axis."""
    low, high = axes.dataLim.minposy, axes.dataLim.y1
    if high > 15 * low:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(bottom=0)
    _in_percent(axes.yaxis)


def _colour(inputs: ReportInputs, method: Any) -> str:
    return COLOURS[inputs[results.BENCHMARK]["method"].tolist().index(method) % len(COLOURS)]


def _legend(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=8)


def genome(inputs: ReportInputs) -> Figure:
    sites = inputs[results.SITES]
    sites = sites.assign(wrong=sites["promised_error"] * sites["filled_calls"])
    size = -(-len(sites) // GENOME_BINS)
    bins = sites.groupby(np.arange(len(sites)) // size)
    middle = np.minimum((np.arange(len(bins)) + 0.5) * size, len(sites) - 0.5)
    figure, (r2, error, missing) = _subplots(3, 1, 5, sharex=True)
    style = {"color": MAIN, "linewidth": 1, "marker": "o" if len(bins) < 50 else None}
    if size > 1:
        r2.fill_between(middle, bins["r2"].quantile(0.05), bins["r2"].mean(), color=MAIN, alpha=0.2, linewidth=0)
    r2.plot(middle, bins["r2"].mean(), **style)
    r2.set_title(
        "Estimated r²" + (f": mean of {size:,} markers, shaded down to their 5th percentile" if size > 1 else "")
    )
    r2.set_ylim(min(0.95, r2.get_ylim()[0]), 1.002)
    error.plot(middle, bins["wrong"].sum() / bins["filled_calls"].sum(), **style)
    error.set_title("Expected error of the filled calls, from their GP")
    missing.plot(middle, bins["missing_rate"].mean(), **style)
    missing.set(title="Missing before imputation", xlabel="Markers, in the order of the contigs", xlim=(0, len(sites)))
    for axes in (error, missing):
        axes.set_ylim(0, 1.1 * max(axes.dataLim.y1, 1e-3))
        _in_percent(axes.yaxis)
    _mark_contigs([r2, error, missing], sites["contig"])
    return figure


def _mark_contigs(stack: list[Any], contig: pd.Series) -> None:
    starts = np.flatnonzero(contig != contig.shift())
    stops = np.append(starts[1:], len(contig))
    large = stops - starts >= NAMED_CONTIG * len(contig)
    for axes in stack:
        axes.grid(axis="x", visible=False)
        for start, stop in zip(starts[large][1::2], stops[large][1::2], strict=True):
            axes.axvspan(start, stop, color=GREY, alpha=0.12, linewidth=0)
    names = [_label(name) for name in contig.iloc[starts[large]]]
    crowded = any(
        len(name) > 100 * size / len(contig) for name, size in zip(names, (stops - starts)[large], strict=True)
    )
    stack[-1].set_xticks((starts + stops)[large] / 2, names, rotation=90 if crowded else 0)


def samples(inputs: ReportInputs) -> Figure:
    table, outliers = inputs[results.SAMPLES], inputs[results.OUTLIER_SAMPLES]
    figure, (error, fit) = _subplots(1, 2, 3.6)
    dots = _dots(len(table))
    if results.BY_SAMPLE in inputs:
        hidden, wrong = (inputs[results.BY_SAMPLE][column] for column in ("hidden_calls", "wrong_calls"))
        measured = (wrong / hidden).where(hidden >= FEWEST_HIDDEN)
        error.scatter(table["missing_rate"], measured, color=GREY, label="measured on its hidden calls", **dots)
    error.scatter(
        table["missing_rate"], table["promised_error"], color=MAIN, label="expected from its filled calls' GP", **dots
    )
    error.set(title="Wrong calls of each sample", xlabel="Missing rate of the sample")
    figure.legend(loc="outside lower left", ncols=2, markerscale=np.sqrt(25 / dots["s"]))
    fit.scatter(table["heterozygosity"], table["misfit"], color=MAIN, **dots)
    fit.scatter(outliers["heterozygosity"], outliers["misfit"], color=ALERT, **(dots | {"s": 18, "alpha": 1}))
    _name_worst(fit, outliers)
    fit.set(title="Misfit to the cohort (1 is average)", xlabel="Heterozygosity")
    _in_percent(error.xaxis, error.yaxis, fit.xaxis)
    return figure


def _dots(count: int) -> dict[str, Any]:
    return {"s": np.clip(4000 / count, 2, 18), "linewidths": 0, "alpha": 0.7, "rasterized": count > VECTOR_POINTS}


def _name_worst(axes: Any, outliers: pd.DataFrame) -> None:
    """Those that do not crowd a worse one."""
    last, middle = np.inf, np.mean(axes.get_xlim())
    for row in outliers.head(NAMED_SAMPLES).to_dict("records"):
        if last - row["misfit"] > 0.06 * np.ptp(axes.get_ylim()):
            last, right = row["misfit"], row["heterozygosity"] > middle
            place = {"xytext": (-5 if right else 5, 0), "ha": "right" if right else "left", "va": "center"}
            axes.annotate(_label(row["sample"]), (row["heterozygosity"], last), textcoords="offset points", **place)

"""The look that all plots share, and how one gets into the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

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


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%"))


def label(name: str) -> str:
    """A name short enough for a plot, without the characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"


def as_data_url(figure: Figure) -> str:
    """An image is a document of its own, in which no script runs."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

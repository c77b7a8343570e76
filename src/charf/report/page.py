"""Put the verdict, the plots and the tables into one file that needs nothing else."""

import platform
from importlib.metadata import version
from pathlib import Path

import jinja2

from charf import results
from charf.files import published
from charf.report import verdict
from charf.report.inputs import ReportInputs
from charf.report.plots import draw_plots

LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "zarr", "dask", "cyvcf2", "pandas", "matplotlib")
LISTED_ROWS = 20


def write_report(inputs: ReportInputs, cohort: str, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("charf.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=verdict.percent, decimal=verdict.decimal, p_value=verdict.p_value, counted=verdict.counted
    )
    charf_versions = sorted({facts["version"] for facts in inputs.facts.values()})
    page = environment.get_template("report.html.jinja").render(
        cohort=cohort,
        inputs=inputs,
        facts=inputs.facts,
        files=results,
        answers=list(verdict.answers(inputs)),
        advice=list(verdict.advice(inputs)),
        plots=draw_plots(inputs),
        matching_words=results.PANEL_OUTCOMES,
        listed_rows=LISTED_ROWS,
        versions={"charf": ", ".join(charf_versions), "Python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES},
    )
    with published(path) as draft:
        draft.write_text(page, encoding="utf-8")

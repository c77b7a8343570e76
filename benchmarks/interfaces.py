"""CPU seconds of gaps, reads, phase, a panel and a pedigree, by the command line, Python and the workflow.

Each cohort is simulated at the given size. The panel has as many samples as its targets, who have a tenth of its
markers, and its preparation counts. Compiling does not. Needs GNU time, bgzip and tabix.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import family
import panel
from evaluation import Cohort, sequence
from scale import CHARF, Bench, Cost, Shape, label, measure, parse_shape, print_table

SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", Path(__file__).resolve().parents[1] / "Snakefile"]
FEATURES = ["gaps", "reads", "phase", "panel", "pedigree"]
DEPTH = 2
PANEL_SPACING = panel.CHIP_SPACING // 10  # bases between the simulated panel's markers, roughly
CHROMOSOMES = 2


def simulate(feature: str, shape: Shape, folder: Path) -> tuple[Path, dict]:
    """The input and its settings."""
    samples, markers = shape
    if feature == "panel":
        panel.simulate(2 * samples, samples, markers * PANEL_SPACING, folder)
        return folder / "targets.vcf.gz", {"panel": str(folder / "panel.vcf.gz")}
    if feature == "pedigree":
        family.make(samples, CHROMOSOMES, markers // CHROMOSOMES, folder)
        return folder / "animal.vcf", {"pedigree": str(folder / "right")}
    source = Bench(folder, 1).cohort(shape)
    if feature == "reads":
        sequence(Cohort.read(str(source), folder), DEPTH, 0, source := folder / "reads.vcf")
    return source, {"phase": True} if feature == "phase" else {}


def once_compiled(command: list) -> Cost:
    return measure(command) if (cost := measure(command)).compiled else cost


def costs(source: Path, settings: dict, threads: int, folder: Path) -> list:
    output = str(folder / "out.vcf.gz")
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in settings.items()]
    command = [*CHARF, "impute", source, "-o", output, "--threads", threads, *flags]
    script = f"import charf; charf.impute({str(source)!r}, {output!r}, threads={threads}, **{settings!r})"
    (config := folder / "config.json").write_text(json.dumps({"cohorts": {"cohort": str(source)}, **settings}))
    workflow = [*SNAKEMAKE, "--forceall", "--directory", folder, "--configfile", config, "--cores", threads]
    line, python, whole = map(once_compiled, (command, [sys.executable, "-c", script], workflow))
    return [line.cpu, line.peak_mb, python.cpu, whole.cpu, whole.cpu / line.cpu]


def rows(arguments: argparse.Namespace) -> Iterator[list]:
    yield ["Feature", "Cohort", "Command line", "Its peak MB", "Python", "Whole workflow", "Workflow / command line"]
    for feature in arguments.features:
        for shape in arguments.shapes:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name).resolve()
                yield [feature, label(shape), *costs(*simulate(feature, shape, folder), arguments.threads, folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--shapes", nargs="+", type=parse_shape, default=[(250, 2000)], metavar="SAMPLESxMARKERS")
    parser.add_argument("--threads", type=int, default=1)
    print_table(rows(parser.parse_args()))


if __name__ == "__main__":
    main()

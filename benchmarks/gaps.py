"""The accuracy page's tables for gaps: errors and CPU time beside Beagle, with its defaults and as experts run it.

Every NAME.vcf.gz that is asked for must be biallelic and of one ploidy. Each tool runs as a whole process.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cyvcf2
import numpy as np

from charf.cohort.source import MatrixSource
from charf.evaluate.beagle import SPACING, beagle_command
from charf.genotypes import MISSING
from charf.io.result_tables import join_rows

METHODS = ("blend", "blend-fast")
SMALL_NE = ["ne=1000", "em=false"]
CHIP_STEP = 10
# The cohort, its first variants or 0 for all, the pattern and its rate.
WHOLE = [f"{name}:0:random:0.1" for name in ("maize_drops", "mice_hs", "cattle_dairy", "human_1kg_eur_chr20")]
SLICES = [
    *("maize_drops:3000:random:0.1", "mice_hs:875:random:0.1", "cattle_dairy:1000:random:0.1"),
    *("sheep_hapmap:0:random:0.1", "human_1kg_eur_chr20:3000:random:0.1", "soy_nam:192:random:0.1"),
    *("pine_unordered:1500:random:0.1", "potato_4x:0:random:0.1", "turtle_rad:0:random:0.1"),
    *("cattle_dairy:2000:random:0.01", "maize_drops:3000:uneven:0.3", "sheep_hapmap:0:uneven:0.3"),
    *("human_1kg_eur_chr20:3000:uneven:0.3", "cattle_dairy:1000:chip:0.5", "mice_hs:875:chip:0.8"),
]


class Calls(NamedTuple):
    """The arrays are variants x samples."""

    sites: list[tuple[str, int]]
    ploidy: int
    dosage: np.ndarray
    confidence: np.ndarray  # the largest GP, or NaN


class Result(NamedTuple):
    dosage: np.ndarray
    confidence: np.ndarray
    cpu_seconds: float


def read(path: Path, variants: int = 0) -> Calls:
    sites, dosage, confidence = [], [], []
    for record in itertools.islice(cyvcf2.VCF(path), variants or None):
        alleles = record.genotype.array()[:, :-1]
        sites.append((record.CHROM, record.POS))
        dosage.append(np.where((alleles < 0).any(axis=1), MISSING, alleles.sum(axis=1)).astype(np.int8))
        confidence.append(record.format("GP").max(axis=1) if "GP" in record.FORMAT else np.full(len(alleles), np.nan))
    return Calls(sites, alleles.shape[1], np.array(dosage), np.array(confidence, np.float32))


def write(path: Path, sites: Sequence[tuple[str, int]], ploidy: int, dosage: np.ndarray) -> Path:
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    columns += [f"{path.stem}{sample}" for sample in range(dosage.shape[1])]
    calls = ["0" * (ploidy - copies) + "1" * copies for copies in range(ploidy + 1)] + ["." * ploidy]
    leads = [f"{contig}\t{position}\t.\tA\tC\t.\t.\t.\tGT" for contig, position in sites]
    header = "##fileformat=VCFv4.2\n" + "\t".join(columns) + "\n"
    path.write_bytes(header.encode() + join_rows(leads, dosage, ["\t" + "/".join(call) for call in calls]))
    return path


def hide(shape: tuple[int, int], pattern: str, rate: float, rng: np.random.Generator) -> np.ndarray:
    """`uneven` takes far more from some sites and samples, and `chip` leaves so many samples few markers."""
    variants, samples = shape
    if pattern == "uneven":
        rate = np.minimum(0.95, rate * rng.gamma(2, 1 / 2, (variants, 1)) * rng.gamma(4, 1 / 4, samples))
    elif pattern == "chip":
        rate = np.outer(np.arange(variants) % CHIP_STEP > 0, rng.random(samples) < rate)
    return rng.random(shape) < rate


def run(command: Sequence[object], output: Path) -> Result | None:
    """None if the tool refuses the cohort."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return None if status else Result(*read(output)[2:], usage.ru_utime + usage.ru_stime)


def beagle_runs(given: Calls, has_chip: bool, folder: Path, threads: int) -> dict[str, Result | None]:
    command, sites, dosage = beagle_command(MatrixSource(given.dosage)), given.sites, given.dosage
    if not sites[-1][1]:  # it needs positions
        sites = [("1", SPACING * (row + 1)) for row in range(len(sites))]

    def beagle(name: str, rows: np.ndarray, samples: np.ndarray, *options: str) -> Result | None:
        source = write(folder / f"{name}.vcf", list(itertools.compress(sites, rows)), 2, dosage[rows][:, samples])
        files = [f"gt={source}", f"out={folder / name}", f"nthreads={threads}"]
        return run([*command, *files, *options], folder / f"{name}.vcf.gz")

    rows, samples = (np.ones(count, bool) for count in dosage.shape)
    results = {"Beagle": beagle("all", rows, samples), "`ne=1000`": beagle("all", rows, samples, *SMALL_NE)}
    if has_chip:
        dense = (dosage == MISSING).mean(axis=0) < 0.5
        panel, typed = beagle("dense", rows, dense), (dosage[:, ~dense] != MISSING).any(axis=1)
        rest = beagle("sparse", typed, ~dense, f"ref={folder / 'dense.vcf.gz'}", *SMALL_NE)
        if panel and rest:
            filled = dosage.copy()
            filled[:, dense], filled[:, ~dense] = panel.dosage, rest.dosage
            results["Two steps"] = Result(filled, given.confidence, panel.cpu_seconds + rest.cpu_seconds)
    return results


def compare(case: str, cohorts: Path, seed: int, threads: int) -> list[str]:
    name, variants, pattern, rate = case.split(":")
    truth = read(cohorts / f"{name}.vcf.gz", int(variants))
    hidden = hide(truth.dosage.shape, pattern, float(rate), np.random.default_rng(seed)) & (truth.dosage != MISSING)
    given = truth._replace(dosage=np.where(hidden, MISSING, truth.dosage))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = beagle_runs(given, pattern == "chip", folder, threads) if truth.ploidy == 2 else {}
        source, output = write(folder / "given.vcf", *given[:3]), folder / "filled.vcf.gz"
        for method in METHODS:
            options = ["-o", output, "--method", method, "--threads", threads]
            results[method] = run([sys.executable, "-m", "charf", "impute", source, *options], output)

    cells = dict.fromkeys(["Beagle", "`ne=1000`", "Two steps", *METHODS], "")
    for tool, result in results.items():
        if result:
            error, expected = np.mean(result.dosage[hidden] != truth.dosage[hidden]), 1 - result.confidence[hidden]
            stated = f" ({100 * np.nanmean(expected):.3g})" if tool in METHODS else ""
            cells[tool] = f"{100 * error:.3g}{stated} in {result.cpu_seconds:.0f} s"
    return [name, f"{len(hidden):,}", f"{pattern} {float(rate):.0%}", *cells.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, help="a folder")
    parser.add_argument("cases", nargs="*", help="NAME:VARIANTS:PATTERN:RATE, with the pattern random, uneven or chip")
    parser.add_argument("--whole", action="store_true", help="the page's whole cohorts, in place of its slices")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # no file here declares its contigs
    print("| Cohort | Variants | Hidden | Beagle | `ne=1000` | Two steps |", *(f"`{name}` |" for name in METHODS))
    print("| --- " * (6 + len(METHODS)) + "|")
    for case in arguments.cases or (WHOLE if arguments.whole else SLICES):
        print("|", " | ".join(compare(case, arguments.cohorts, arguments.seed, arguments.threads)), "|", flush=True)


if __name__ == "__main__":
    main()

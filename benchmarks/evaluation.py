"""Check what evaluation and quality control claim, on biallelic cohorts whose truth is known.

    python benchmarks/evaluation.py error COHORT.vcf.gz ...     the stated error beside the true one
    python benchmarks/evaluation.py reads COHORT.vcf.gz ...     the same with simulated reads, and of the whole output
    python benchmarks/evaluation.py depths COHORT.vcf.gz ...    errors with reads, and with calls alone, by depth
    python benchmarks/evaluation.py denoise COHORT.vcf.gz ...   with 0.5% of the calls corrupted
    python benchmarks/evaluation.py markers COHORT.vcf.gz ...   with ten markers moved far away
    python benchmarks/evaluation.py cost COHORT.vcf.gz ...      the default workflow beside its imputation alone
    python benchmarks/evaluation.py report COHORT.vcf.gz        the report's size, at a million markers

COHORT.vcf.gz:N takes the first N variants.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from charf import cli, results
from charf.engine.run import Run
from charf.evaluate.usage import cpu_seconds
from charf.io.convert import convert
from charf.io.result_tables import join_rows, read_table, write_table
from charf.io.store import Store
from charf.quality.outliers import FEWEST_COPIES

Row = dict[str, object]


@dataclass(frozen=True)
class Cohort:
    name: str
    dosage: np.ndarray
    ploidy: int
    contig: np.ndarray
    position: np.ndarray

    @classmethod
    def read(cls, argument: str, work: Path) -> "Cohort":
        path, _, limit = argument.partition(":")
        store = convert([Path(path)], work / "source.zarr")
        tile = store.read(0, min(int(limit or store.variant_count), store.variant_count))
        dosage = np.where(tile.known, (tile.alleles > 0).sum(axis=2), -1).astype(np.int8)
        contig, position = np.array(store.contigs)[store.variant_contig], store.variant_position
        name = f"{Path(path).name.split('.')[0]}, {store.sample_count:,} x {len(dosage):,}"
        return cls(name, dosage, tile.alleles.shape[2], contig[: len(dosage)], position[: len(dosage)])

    def write(self, path: Path, order: np.ndarray | None = None) -> Path:
        """A marker's ID is its row, and sample names are their columns."""
        order = np.arange(len(self.dosage)) if order is None else order
        calls = ["/".join("0" * (self.ploidy - copies) + "1" * copies) for copies in range(self.ploidy + 1)]
        columns = [
            *["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"],
            *map(str, range(self.dosage.shape[1])),
        ]
        leads = [f"{self.contig[row]}\t{self.position[row]}\t{row}\tA\tC\t.\t.\t.\tGT" for row in order]
        records = join_rows(leads, self.dosage[order], [f"\t{call}" for call in [*calls, "/".join("." * self.ploidy)]])
        path.write_bytes(("##fileformat=VCFv4.2\n" + "\t".join(columns) + "\n").encode() + records)
        return path


def charf(*words: object) -> None:
    if cli.run([*map(str, words), "--quiet"]):
        raise SystemExit(1)


def impute(vcf: Path, work: Path, method: str, threads: int) -> tuple[Path, Path]:
    store, run = work / "store.zarr", work / "run"
    convert([vcf], store)
    charf("fit", store, "-o", run, "--method", method, "--threads", threads)
    charf("predict", store, run, "--threads", threads)
    return store, run


def gaps(pattern: str, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    variants, samples = shape
    if pattern == "chip":  # half of the samples have every tenth marker
        return np.outer(np.arange(variants) % 10 > 0, rng.permutation(samples) % 2 == 0)
    site_factor, sample_factor = rng.lognormal(0, 0.65, (variants, 1)), rng.lognormal(0, 0.45, samples)
    uneven = np.minimum(0.22 * site_factor * sample_factor, 0.95)  # about 30% in all
    return rng.random(shape) < (0.1 if pattern == "random" else uneven)


def error(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    for pattern in options.patterns:
        missing = gaps(pattern, cohort.dosage.shape, np.random.default_rng(options.seed))
        vcf = replace(cohort, dosage=np.where(missing, -1, cohort.dosage)).write(work / "given.vcf")
        store, run = impute(vcf, work, options.method, options.threads)
        charf("evaluate", store, "--run", run, "-o", work, "--compare=", "--threads", options.threads)
        yield {"Gaps": pattern, **stated_and_true(cohort, Run(store, run), work)}


def stated_and_true(cohort: Cohort, run: Run, folder: Path) -> Row:
    fills = run.fills.read(0, len(cohort.dosage))
    truth, probability = cohort.dosage[fills.variant, fills.sample], fills.probability.reshape(len(fills), -1)
    true = np.mean((probability.argmax(axis=1) != truth)[truth >= 0])
    row = read_table(folder / results.BENCHMARK).iloc[0]
    return {
        "True %": f"{100 * true:.3g}",
        "Stated %": f"{100 * (1 - row['accuracy']):.3g}",
        "95% interval": f"{100 * (1 - row['accuracy_high']):.3g} to {100 * (1 - row['accuracy_low']):.3g}",
        "Holds it": "yes" if row["accuracy_low"] <= 1 - true <= row["accuracy_high"] else "no",
        "Stated / true": f"{(1 - row['accuracy']) / true:.2f}",
        "Unmatched / true": f"{(1 - row['unmatched_accuracy']) / true:.2f}",
        "GP's promise / true": f"{(1 - probability.max(axis=1).mean()) / true:.2f}",
    }


def sequence(cohort: Cohort, mean_depth: float, seed: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write a VCF of reads, and return its calls and depths.

    Depth varies by site and by sample, sites favour an allele, and 1% of the reads are wrong.
    """
    rng, truth = np.random.default_rng(seed), cohort.dosage
    depth = rng.poisson(mean_depth * rng.gamma(3, 1 / 3, (len(truth), 1)) * rng.gamma(6, 1 / 6, truth.shape[1]))
    depth *= truth >= 0
    favoured = truth.clip(0) * rng.lognormal(0, 0.2, (len(truth), 1))
    alt = rng.binomial(depth, 0.01 + 0.98 * favoured / (favoured + cohort.ploidy - truth.clip(0)))
    shares = np.linspace(0.01, 0.99, cohort.ploidy + 1, dtype=np.float32)
    likeliest = (alt[..., None] * np.log(shares) + (depth - alt)[..., None] * np.log(1 - shares)).argmax(axis=2)
    called = np.where(depth > 0, likeliest, -1).astype(np.int8)
    *header, body = replace(cohort, dosage=called).write(path).read_text().split("\n", 2)
    with path.open("w") as vcf:
        print(*header, sep="\n", file=vcf)
        for line, refs, alts in zip(body.splitlines(), depth - alt, alt, strict=True):
            columns = line.split("\t")
            print(*columns[:8], "GT:AD", *map("{}:{},{}".format, columns[9:], refs, alts), sep="\t", file=vcf)
    return called, depth


def final_calls(called: np.ndarray, store: Path, run: Path) -> np.ndarray:
    fills, final = Run(store, run).fills.read(0, len(called)), called.copy()
    if len(fills):
        final[fills.variant, fills.sample] = fills.probability.reshape(len(fills), -1).argmax(axis=1)
    return final


def depths(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    """Calls alone are what a program gets that ignores reads. A site that loses all its calls counts as REF."""

    def error(called: np.ndarray) -> float:
        final = final_calls(called, *impute(work / "given.vcf", work, options.method, options.threads))
        return 100 * np.mean((final.clip(0) != cohort.dosage)[cohort.dosage >= 0])

    for mean_depth in options.depths:
        called, depth = sequence(cohort, mean_depth, options.seed, work / "given.vcf")
        with_reads, alone = error(called), {}
        for least in (least for least in (1, 2, 3, 5, 8, 12) if np.mean(depth >= least) > 0.02):
            kept = replace(cohort, dosage=np.where(depth >= least, called, -1))
            kept.write(work / "given.vcf")
            alone[least] = error(kept.dosage)
        best = min(alone, key=alone.__getitem__)
        yield {
            "Depth": mean_depth,
            "With reads %": f"{with_reads:.3g}",
            "Calls alone %": f"{alone[best]:.3g}",
            "At min_depth": best,
        }


def reads(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    truth, (called, _) = cohort.dosage, sequence(cohort, options.depth, options.seed, work / "given.vcf")
    store, run = impute(work / "given.vcf", work, options.method, options.threads)
    charf("evaluate", store, "--run", run, "-o", work, "--compare=", "--threads", options.threads)
    afresh = final_calls(called, store, run)
    row, known = read_table(work / results.BENCHMARK).iloc[0], (truth >= 0) & (afresh >= 0)
    figures = {
        "Filled": ((afresh != truth)[known & (called < 0)], 1 - row["accuracy"]),
        "Whole output": ((afresh != truth)[known], row["output_error"]),
        "With --keep-calls": ((np.where(called < 0, afresh, called) != truth)[known], row["output_error_kept"]),
    }
    yield {
        name: f"{100 * wrong.mean():.3g}%, x {stated / wrong.mean():.2f}" for name, (wrong, stated) in figures.items()
    }


def corrupt(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Each corrupted call becomes any other genotype with equal chance."""
    dosage, levels = cohort.dosage, cohort.ploidy + 1
    corrupted = (rng.random(dosage.shape) < 0.005) & (dosage >= 0)
    return replace(
        cohort, dosage=np.where(corrupted, (dosage + rng.integers(1, levels, dosage.shape)) % levels, dosage)
    )


def denoise(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    given = corrupt(cohort, np.random.default_rng(options.seed))
    charf(
        "denoise", given.write(work / "given.vcf"), "-o", work, "--method", options.method, "--threads", options.threads
    )
    suspects, corrupted = read_table(work / results.SUSPECT_CALLS), given.dosage != cohort.dosage
    found = corrupted[suspects["id"].astype(int), suspects["sample"].astype(int)]
    yield {
        "Corrupted": f"{corrupted.sum():,}",
        "Listed": f"{len(found):,}",
        "Found": f"{found.sum() / corrupted.sum():.1%}",
        "Precision": f"{found.mean():.1%}",
    }


def markers(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    """Nothing is missing but what the cohort lacks, so the method hardly matters."""

    def worst_first(given: Cohort, order: np.ndarray | None = None) -> tuple[np.ndarray, pd.DataFrame]:
        charf("quality", *impute(given.write(work / "given.vcf", order), work, "mode", 1), "-o", work, "--threads=1")
        sites = read_table(work / results.SITES).sort_values("misfit", ascending=False, kind="stable")
        return sites["id"].astype(int).to_numpy(), read_table(work / results.OUTLIER_MARKERS).dropna()

    def elsewhere(marker: int) -> np.ndarray:
        """Other chromosomes or, if there is only one, its parts that are over a third of its length away."""
        far = np.abs(cohort.position - cohort.position[marker]) > np.ptp(cohort.position) / 3
        other = cohort.contig != cohort.contig[marker]
        return np.flatnonzero(other if other.any() else far)

    already = worst_first(cohort)[1]["id"].astype(int)
    alternate = cohort.dosage.clip(0).sum(axis=1)
    copies = np.minimum(alternate, cohort.ploidy * (cohort.dosage >= 0).sum(axis=1) - alternate)
    for seed in range(options.seed, options.seed + options.draws):
        rng = np.random.default_rng(seed)
        moved = rng.choice(np.flatnonzero(copies >= FEWEST_COPIES), 10, replace=False)
        hosts = [rng.choice(elsewhere(marker)) for marker in moved]
        contig, position, place = cohort.contig.copy(), cohort.position.copy(), np.arange(len(cohort.dosage))
        contig[moved], position[moved], place[moved] = contig[hosts], position[hosts], hosts
        ranked, listed = worst_first(replace(cohort, contig=contig, position=position), np.argsort(place))
        homes = dict(zip(listed["id"].astype(int), listed["better_contig"], strict=True))
        yield {
            "Seed": seed,
            "Among the 20 worst": np.isin(moved, ranked[:20]).sum(),
            "Misplaced before any was moved": len(already),
            "Among the 20 worst of the rest": np.isin(
                moved, ranked[~np.isin(ranked, np.setdiff1d(already, moved))][:20]
            ).sum(),
            "Traced to their chromosome": sum(homes.get(marker) == cohort.contig[marker] for marker in moved),
        }


def cost(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    """The second run makes only what the first left, so Snakemake's start is counted twice."""
    missing = gaps("random", cohort.dosage.shape, np.random.default_rng(options.seed))
    vcf = replace(cohort, dosage=np.where(missing, -1, cohort.dosage)).write(work / "given.vcf")
    (work / "config.json").write_text(json.dumps({"cohorts": {"cohort": str(vcf)}, "method": options.method}))
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", Path(__file__).parents[1].resolve() / "Snakefile"]
    flags = ["--configfile", "config.json", "--cores", str(options.threads)]
    folder, seconds = work / "results/cohort", []
    for targets in (["results/cohort/imputed.vcf.gz"], []):
        started = cpu_seconds()
        subprocess.run([*snakemake, *targets, *flags], cwd=work, check=True, capture_output=True)
        seconds.append(cpu_seconds() - started)
    yield {
        "Imputation, CPU s": f"{seconds[0]:.0f}",
        "Whole workflow, CPU s": f"{sum(seconds):.0f}",
        "Ratio": f"{sum(seconds) / seconds[0]:.2f}",
        **stated_and_true(cohort, Run(folder / "work/store.zarr", folder / "work/run"), folder),
    }


def report(cohort: Cohort, work: Path, options: argparse.Namespace) -> Iterator[Row]:
    """The cohort's own tables of sites and samples, drawn with replacement up to the size of a very large cohort."""
    store, run = impute(cohort.write(work / "given.vcf"), work, options.method, options.threads)
    charf("evaluate", store, "--run", run, "-o", work, "--repeats=1", "--threads", options.threads)
    charf("quality", store, run, "-o", work, "--threads", options.threads)
    for variants, samples in ((len(cohort.dosage), Store(store).sample_count), (1_000_000, 50_000)):
        if variants > len(cohort.dosage):
            sites = read_table(work / results.SITES).sample(variants, replace=True, random_state=0)
            write_table(
                sites.assign(contig=[f"chr{1 + 21 * row // variants}" for row in range(variants)]), work / results.SITES
            )
            for name in (results.SAMPLES, results.BY_SAMPLE):
                table = read_table(work / name).sample(samples, replace=True, random_state=0)
                noise = np.random.default_rng(0).lognormal(0, 0.2, (samples, table.shape[1] - 1))
                write_table(pd.concat([table["sample"], table.iloc[:, 1:] * noise], axis=1), work / name)
        started = cpu_seconds()
        charf("report", work)
        yield {
            "Tables": f"{samples:,} x {variants:,}",
            "Report, MB": f"{(work / results.REPORT).stat().st_size / 1e6:.2f}",
            "CPU s": f"{cpu_seconds() - started:.1f}",
        }


def main() -> None:
    checks = {check.__name__: check for check in (error, reads, depths, denoise, markers, cost, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("cohorts", nargs="+")
    parser.add_argument("--method", default="blend")
    parser.add_argument("--patterns", nargs="+", choices=("random", "uneven", "chip"), default=("random", "uneven"))
    parser.add_argument("--depth", type=float, default=2, help="mean reads a call")
    parser.add_argument("--depths", type=float, nargs="+", default=(0.2, 1, 4, 10, 30))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3, help="sets of moved markers")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="leave the files in this folder")
    options = parser.parse_args()
    headed = False
    for number, argument in enumerate(options.cohorts):
        with tempfile.TemporaryDirectory() as scratch:
            work = (options.keep.resolve() if options.keep else Path(scratch)) / str(number)
            cohort = Cohort.read(argument, work)
            for row in checks[options.check](cohort, work, options):
                lines = [] if headed else [["Cohort", *row], ["---"] * (1 + len(row))]
                for cells in [*lines, [cohort.name, *row.values()]]:
                    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
                headed = True


if __name__ == "__main__":
    main()

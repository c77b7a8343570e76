"""Simulated herds of five generations, nine in ten on a sparse chip: errors, CPU and memory by size and pedigree."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from gaps import read, write
from phase import simulate
from scale import CHARF, measure

from charf.simulate.pedigree import drop_genes, herd

GENERATIONS, SIRE_SHARE, DAM_SHARE, DENSE_SHARE = 5, 0.02, 0.5, 0.1
CHIP_STEP, WRONG_SIRES, WRONG_CALLS = 15, 0.05, 0.001
MORGAN_BASES = 100_000_000


def make(animals: int, chromosomes: int, markers: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write the calls and the pedigrees. Return the truth and the mask of the hidden calls."""
    size, rng = animals // GENERATIONS, np.random.default_rng(0)
    parents = herd(GENERATIONS, size, max(1, int(SIRE_SHARE * size)), int(DAM_SHARE * size), rng)
    morgans, parts = np.linspace(0, 1, markers), []
    for seed in range(chromosomes):
        founders = simulate("herd", size, markers, seed)[0].reshape(markers, -1).T
        parts.append(drop_genes(parents, founders, morgans, rng).sum(axis=1, dtype=np.int8).T)
    truth = np.concatenate(parts)
    wrong = rng.random(truth.shape, np.float32) < WRONG_CALLS
    truth[wrong] = np.where(truth[wrong] == 1, 2 * rng.integers(2, size=wrong.sum()), 1)
    sires_first = np.lexsort((rng.random(animals), ~np.isin(np.arange(animals), parents[:, 0])))
    hidden = np.outer(np.arange(len(truth)) % CHIP_STEP > 0, np.argsort(sires_first) >= DENSE_SHARE * animals)
    sites = [(f"{number + 1}", int(1 + MORGAN_BASES * at)) for number in range(chromosomes) for at in morgans]
    write(folder / "animal.vcf", sites, 2, np.where(hidden, np.int8(-1), truth))

    mistaken = parents.copy()
    chosen = np.flatnonzero((parents[:, 0] >= 0) & (rng.random(animals) < WRONG_SIRES))
    mistaken[chosen, 0] = parents[chosen // size * size + rng.integers(size, size=len(chosen)), 0]
    for name, pairs in {"right": parents, "wrong": mistaken}.items():
        rows = [f"animal{one} animal{sire} animal{dam}\n" for one, (sire, dam) in enumerate(pairs) if sire >= 0]
        (folder / name).write_text("".join(rows))
    return truth, hidden


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--animals", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--chromosomes", type=int, default=2)
    parser.add_argument("--markers", type=int, default=2_000, help="on each chromosome")
    parser.add_argument("--pedigrees", nargs="+", choices=["right", "wrong", "none"], default=["right"])
    options = parser.parse_args()
    print("animals", "pedigree", "error_pct", "promised_pct", "cpu_s", "peak_mb", sep="\t")
    for animals in options.animals:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            truth, hidden = make(animals, options.chromosomes, options.markers, folder)
            for pedigree in options.pedigrees:
                flags, out = ["--pedigree", folder / pedigree] * (pedigree != "none"), folder / "out.vcf.gz"
                cost = measure([*CHARF, "impute", folder / "animal.vcf", "-o", out, "--threads", 1, *flags])
                _, _, dosage, confidence = read(out)
                shares = (dosage != truth)[hidden].mean(), 1 - confidence[hidden].mean(dtype=float)
                figures = *(f"{100 * share:.2f}" for share in shares), f"{cost.cpu:.0f}", cost.peak_mb
                print(animals, pedigree, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()

"""Dosage r² of the hidden calls by minor allele frequency, for any imputers' outputs. Biallelic sites only."""

import argparse
import itertools
from pathlib import Path

import cyvcf2
import numpy as np

from charf.evaluate.metrics import FREQUENCY_EDGES


def alt_share(path: Path) -> np.ndarray:
    """Variants x samples, from DS where there is one and else from GT. A missing call is NaN."""
    rows = []
    for record in cyvcf2.VCF(path):
        alleles = record.genotype.array()[:, :-1]
        copies = record.format("DS")[:, 0] if "DS" in record.FORMAT else alleles.sum(axis=1)
        rows.append(np.where((alleles < 0).any(axis=1), np.nan, copies / alleles.shape[1]).astype(np.float32))
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("hidden", type=Path, help="the same cohort with some calls hidden")
    parser.add_argument("outputs", type=Path, nargs="+", help="what each imputer made of that")
    arguments = parser.parse_args()
    truth = alt_share(arguments.truth)
    hidden = np.isnan(alt_share(arguments.hidden)) & ~np.isnan(truth)
    frequency = np.nanmean(truth, axis=1)[np.nonzero(hidden)[0]]
    flipped = frequency > 0.5  # counting the minor allele, so that knowing which is common earns nothing
    true, *imputed = (np.abs(flipped - shares[hidden]) for shares in (truth, *map(alt_share, arguments.outputs)))
    bins = np.digitize(np.abs(flipped - frequency), FREQUENCY_EDGES[1:-1])
    print("| Minor allele frequency | Hidden calls |", *(f"{path.name} |" for path in arguments.outputs))
    print("| --- " * (2 + len(imputed)) + "|")
    for number, (low, high) in enumerate(itertools.pairwise(FREQUENCY_EDGES)):
        if (calls := bins == number).any():
            scores = (np.corrcoef(true[calls], shares[calls])[0, 1] ** 2 for shares in imputed)
            print(f"| {100 * low:g} to {100 * high:g}% | {calls.sum():,} |", *(f"{r2:.3f} |" for r2 in scores))


if __name__ == "__main__":
    main()

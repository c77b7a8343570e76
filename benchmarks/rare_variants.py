"""Dosage r² by minor allele frequency, beside Beagle on the same hidden calls. Prints a table for docs/accuracy.md."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from charf.evaluate.results import BY_FREQUENCY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--calls", default="4000000", help="samples x variants to impute")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--compare", "blend-fast,beagle", "--repeats", "1", "--calls", arguments.calls, "--quiet"]
        subprocess.run([sys.executable, "-m", "charf", "evaluate", arguments.cohort, "-o", folder, *flags], check=True)
        scores = pd.read_csv(Path(folder) / BY_FREQUENCY, sep="\t")
    table = scores.pivot(index=["from", "to", "hidden_calls"], columns="method", values="dosage_r2")
    print("| Minor allele frequency | Hidden calls | `blend` | `blend-fast` | Beagle |\n" + "| --- " * 5 + "|")
    for (low, high, calls), row in table[["blend", "blend-fast", "beagle"]].iterrows():
        print(f"| {100 * low:g} to {100 * high:g}% | {calls:,} |", *(f"{r2:.3f} |" for r2 in row))


if __name__ == "__main__":
    main()

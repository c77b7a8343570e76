"""The most common genotype of each marker."""

import numpy as np

from charf.methods import MethodSettings
from charf.methods.seam import Block, Cohort


def genotype_frequencies(dosage: np.ndarray, ploidy: int) -> np.ndarray:
    """Markers x genotypes. Half a call is shared among the genotypes, so that none is impossible."""
    counts = np.stack([np.count_nonzero(dosage == copies, axis=1) for copies in range(ploidy + 1)], axis=1)
    smoothed = counts + 0.5 / (ploidy + 1)
    return (smoothed / smoothed.sum(axis=1, keepdims=True)).astype(np.float32)


class Mode:
    halo = 0

    def predict(self, block: Block, targets: np.ndarray) -> np.ndarray:
        frequencies = genotype_frequencies(block.dosage, block.ploidy)
        return np.repeat(frequencies, np.count_nonzero(targets, axis=1), axis=0)


def fit(cohort: Cohort, settings: MethodSettings) -> Mode:
    return Mode()

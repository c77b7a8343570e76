"""Simulated breeding populations: a pedigree, and the founders' haplotypes passed down it."""

import numpy as np

from charf.cohort.pedigree import UNKNOWN


def herd(generations: int, size: int, sires: int, dams: int, rng: np.random.Generator) -> np.ndarray:
    """The parents of `size` animals a generation. Its first few are the next one's sires, and its last its dams."""
    parents = np.full((generations, size, 2), UNKNOWN)
    for generation in range(1, generations):
        dam = rng.integers(dams, size=size)
        sire = rng.integers(sires, size=dams)[dam]
        parents[generation] = np.column_stack([sire, size - 1 - dam]) + (generation - 1) * size
    return parents.reshape(-1, 2)


def drop_genes(
    parents: np.ndarray, population: np.ndarray, morgans: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Alleles, individuals x 2 x markers. Parents come before their offspring.

    Each unknown parent gives the next of the `population`'s haplotypes. `morgans` are the markers' places.
    """
    alleles, unused = np.empty((len(parents), 2, len(morgans)), population.dtype), iter(population)
    for (child, side), parent in np.ndenumerate(parents):
        if parent == UNKNOWN:
            alleles[child, side] = next(unused)
        else:
            crossovers = np.sort(rng.uniform(morgans[0], morgans[-1], rng.poisson(np.ptp(morgans))))
            alleles[child, side] = np.where(
                (np.searchsorted(crossovers, morgans) + rng.integers(2)) % 2, *alleles[parent]
            )
    return alleles

"""Phased haplotypes pooled into clusters (Scheet and Stephens, 2006), as a second opinion on the gaps.

A copied haplotype brings its own crossovers and errors along, and a family's many copies outvote a better match.
Clusters have neither fault. They are learnt by stepwise expectation maximisation from random starts, and each pass
takes another of the phases that the copying model went through.
"""

from collections.abc import Sequence

import numpy as np

from charf.cores import spread
from charf.hmm.clusters import Fits
from charf.hmm.emission import Observations
from charf.hmm.rates import LearntRates
from charf.kernels.hmm.pooling import GAP, Pools, visit_haplotypes
from charf.probability import normalised

COMMON = 0.01  # the least minor allele frequency that a cluster can tell anything of
GROUPS, MOST_GROUP_SAMPLES = 8, 64
STEP = np.float32(0.6)  # the weight of a group against all earlier ones
FIRST_SHARE = 0.05  # that one random haplotype has in a cluster's first frequencies
PRIOR_SHARE = 5e-4  # of an average cluster's copies, which it has at the cohort's frequency
LEAST_FREQUENCY = 1e-4
MORE_SWITCHES = 2.0  # than between haplotypes


def predict(
    phases: Sequence[np.ndarray],
    observed: Observations,
    dense: np.ndarray,
    rates: LearntRates,
    pooling: Fits,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Which gaps, by sample, are of `dense` samples at common markers, and those gaps' genotype probabilities.

    `phases` are as in `LiStephens`.
    """
    is_common = np.abs(observed.frequency - 0.5) <= 0.5 - COMMON
    covered, markers = (dense[:, None] & is_common)[observed.missing], np.flatnonzero(is_common)
    if not covered.any():
        return covered, np.empty((0, 3), np.float32)
    samples, gaps = np.flatnonzero(dense), observed.missing.take(markers, axis=1) & dense[:, None]
    first_row, share = np.append(0, np.count_nonzero(gaps, axis=1).cumsum()), observed.frequency[markers, None]
    prior = np.stack([1 - share, share], axis=1).astype(np.float32)
    switch, group_count = rates.switch_between(markers, MORE_SWITCHES), max(GROUPS, len(samples) // MOST_GROUP_SAMPLES)

    def haplotypes(phase: np.ndarray, group: np.ndarray) -> np.ndarray:
        alleles = np.unpackbits(phase[group], axis=2, bitorder="little").take(markers, axis=2)
        alleles = np.minimum(GAP, alleles | gaps[group, None] * np.uint8(GAP))
        return alleles[np.arange(2) < observed.copies[group, None]]

    def fit(task: tuple[int, np.random.Generator]) -> np.ndarray:
        start, rng = task
        seeds = haplotypes(phases[-1], rng.choice(samples, pooling.clusters))
        seeds = seeds[rng.permutation(len(seeds))[: pooling.clusters]].T
        counts = np.ascontiguousarray(prior + np.float32(FIRST_SHARE) * (seeds[:, None] == np.arange(2)[:, None]))
        forward = np.zeros((len(markers) + 1, 2, pooling.clusters), np.float32)
        roots, passes = np.zeros((first_row[-1], 3), np.float32), pooling.kept - pooling.burn_in // -group_count
        steps = [
            (phases[-(start * passes + number) % len(phases)], group)
            for number in range(passes)
            for group in np.array_split(rng.permutation(samples), group_count)
        ]
        for number, (phase, group) in enumerate(steps[-pooling.kept * group_count - pooling.burn_in :]):
            alleles = haplotypes(phase, group)
            if not len(alleles):
                continue
            emission = counts + np.float32(PRIOR_SHARE) * prior
            emission /= (emission[:, 0] + emission[:, 1])[:, None]
            pools = Pools(np.maximum(emission, LEAST_FREQUENCY, out=emission), switch, np.zeros_like(counts))
            predicted = np.empty(alleles.shape, np.float32)
            visit_haplotypes(alleles, pools, forward, predicted)
            counts *= 1 - STEP
            counts += pools.counts * np.float32(STEP * pooling.clusters / len(alleles))
            if number >= pooling.burn_in:
                index, marker = np.nonzero(gaps[group])
                ends, sizes = observed.copies[group].cumsum(), np.diff(first_row)[group]
                first, second = (
                    predicted[(ends - observed.copies[group])[index], marker],
                    predicted[ends[index] - 1, marker],
                )
                rows = np.arange(len(index)) + (first_row[group + 1] - sizes.cumsum())[index]
                genotypes = (1 - first) * (1 - second), first + second - 2 * first * second, first * second
                roots[rows] += np.sqrt(np.maximum(np.column_stack(genotypes), 0))
        return roots

    return covered, normalised(np.square(sum(spread(fit, enumerate(rng.spawn(pooling.starts))))))

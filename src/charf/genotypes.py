"""Calls as arrays of alleles, and the genotypes that a call can have, in the order of VCF's GP and PL fields."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

MISSING = -1  # an allele, or a dosage
PADDING = -2  # beyond a call's ploidy


def count_alleles(chosen: np.ndarray) -> np.ndarray:
    """Sum over the last axis, copy by copy: numpy is slow at reducing so short an axis."""
    counts = chosen[..., 0].astype(np.int8)
    for copy in range(1, chosen.shape[-1]):
        counts += chosen[..., copy]
    return counts


def whole_calls(alleles: np.ndarray) -> np.ndarray:
    return count_alleles(alleles == MISSING) == 0


def by_shape(allele_count: np.ndarray, ploidy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of the calls of each number of alleles and ploidy, and the genotypes that they can have."""
    shape = allele_count.astype(np.int64) * 256 + ploidy
    for value in np.flatnonzero(np.bincount(shape)):
        yield np.flatnonzero(shape == value), genotypes_of(*divmod(int(value), 256))


@functools.cache
def genotypes_of(allele_count: int, ploidy: int) -> np.ndarray:
    """Every genotype, as sorted alleles."""
    combinations = itertools.combinations_with_replacement(range(allele_count), ploidy)
    return np.array(sorted(combinations, key=lambda genotype: genotype[::-1]))


def genotype_count(allele_count: np.ndarray, ploidy: np.ndarray | int) -> np.ndarray:
    """(alleles + ploidy - 1) choose ploidy. A count far past any limit is capped, so that it cannot overflow."""
    count = np.ones(np.shape(allele_count), np.int64)
    for step in range(1, int(np.max(ploidy, initial=0)) + 1):
        count = np.where(step <= ploidy, np.minimum(count * (allele_count + np.int64(step - 1)) // step, 2**48), count)
    return count


def genotype_index(alleles: np.ndarray) -> np.ndarray:
    """The place of genotypes whose sorted alleles lie along the last axis."""
    places = [genotype_count(alleles[..., slot], slot + 1) for slot in range(alleles.shape[-1])]
    return np.sum(places, axis=0)


def draws(ploidy: int, drawn: int) -> np.ndarray:
    """The probability of each dosage among so many of a genotype's alleles (columns), given its own (rows)."""
    ways = [
        [math.comb(dosage, count) * math.comb(ploidy - dosage, drawn - count) for count in range(drawn + 1)]
        for dosage in range(ploidy + 1)
    ]
    return np.array(ways, np.float32) / math.comb(ploidy, drawn)


def offspring_dosages(ploidy: int) -> np.ndarray:
    """The probability of each, by the sire's and the dam's. At an odd ploidy the sire gives one allele more."""
    sires, dams = draws(ploidy, ploidy - ploidy // 2), draws(ploidy, ploidy // 2)
    return np.array([[np.convolve(sire, dam) for dam in dams] for sire in sires])

"""Who may be whose parent: a quick screen of many pairs, and the likelihood of a few trios."""

import numpy as np

from charf.kernels.jit import inner_kernel, kernel, vector_kernel
from charf.kernels.simd import popcount

# What a child's calls are explained by: a gamete of each of two, one gamete doubled, or the sire's own genotype.
BOTH, SIRE, DAM, NEITHER, SIRE_DOUBLED, DAM_DOUBLED, OTHER_DOUBLED, IDENTICAL = range(TERMS := 8)
FEWEST_BITS = 4  # of a child's word, for it to count towards those compared
FACTORS = 16  # of a product, before its logarithm is taken


@kernel
def least_opposed(own: np.ndarray, pool: np.ndarray, words: int, found: np.ndarray) -> None:
    """For each child, those of the pool with whom it has the smallest share of opposing homozygotes.

    Bits say: homozygous, not balanced, and mostly ALT. `own` is children x 3 x words, and `pool` 3 x words x samples.
    `found` is children x 3 x ranks: the place in the pool, the opposing calls, and the calls that could oppose.
    """
    size, ranks = pool.shape[2], found.shape[2]
    opposing, compared = np.empty(size, np.uint64), np.empty(size, np.uint64)
    shares = np.empty(ranks, np.float32)
    for child in range(len(own)):
        opposing[:], compared[:], shares[:] = 0, 0, np.inf
        left = words
        for word in range(own.shape[2]):
            homozygous, leaning, alternate = own[child, 0, word], own[child, 1, word], own[child, 2, word]
            if left == 0 or leaning == 0:
                continue
            left -= popcount(leaning) >= FEWEST_BITS
            homozygotes, leanings, alternates = pool[0, word], pool[1, word], pool[2, word]
            for other in range(size):
                telling = (homozygous & leanings[other]) | (leaning & homozygotes[other])
                compared[other] += popcount(telling)
                opposing[other] += popcount(telling & (alternate ^ alternates[other]))
        for other in range(size):
            against, among = np.int32(opposing[other]) + 1, np.int32(compared[other]) + 1
            if against < shares[-1] * among:
                rank = ranks - 1
                while rank and against < shares[rank - 1] * among:
                    shares[rank] = shares[rank - 1]
                    for row in range(3):
                        found[child, row, rank] = found[child, row, rank - 1]
                    rank -= 1
                shares[rank] = against / among
                found[child, 0, rank], found[child, 1, rank], found[child, 2, rank] = other, against - 1, among - 1


@vector_kernel
def trio_likelihoods(
    penalties: np.ndarray,
    likelihood: np.ndarray,
    priors: np.ndarray,
    prior_of: np.ndarray,
    rarity: np.ndarray,
    meiosis: np.ndarray,
    trios: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The log likelihood of each trio's child under each mixture of the TERMS, which is a row of `weights`.

    `penalties` is samples x dosages x markers, and its last sample is any unknown parent. `likelihood` is by penalty,
    `priors` kinds x dosages x markers, and `meiosis` the probability of a gamete's dosage, given a parent's.
    `rarity` weighs the IDENTICAL term by dosage and marker.
    """
    dosages, markers = penalties.shape[1:]
    sizes = meiosis.shape[1]
    typed, count = np.empty(markers, np.uint32), 0
    own, genotypes = np.empty((dosages, markers), np.float32), np.empty((3, dosages, markers), np.float32)
    gametes, terms = np.empty((3, sizes, markers), np.float32), np.empty((TERMS, markers), np.float32)
    mixed, ones = np.empty(markers + FACTORS, np.float32), np.ones(markers, np.float32)
    for trio in range(len(trios)):
        child = trios[trio, 0]
        is_new = trio == 0 or child != trios[trio - 1, 0]
        if is_new:
            count = 0
            for marker in range(markers):
                evidence = 0
                for dosage in range(dosages):
                    evidence |= penalties[child, dosage, marker]
                    own[dosage, count] = likelihood[penalties[child, dosage, marker]]
                typed[count] = marker
                count += evidence > 0
        for side in range(3):  # the sire, the dam and the population
            parent = trios[trio, side + 1] if side < 2 else -1
            if not is_new and (side == 2 or parent == trios[trio - 1, side + 1]):
                continue
            mixed[:count] = 0
            for dosage in range(dosages):
                theirs, prior, genotype = (
                    penalties[parent, dosage],
                    priors[prior_of[parent], dosage],
                    genotypes[side, dosage],
                )
                for place in range(count):
                    genotype[place] = likelihood[theirs[typed[place]]] * prior[typed[place]]
                    mixed[place] += genotype[place]
            gametes[side, :, :count] = 0
            for dosage in range(dosages):
                for place in range(count):
                    genotypes[side, dosage, place] /= mixed[place]
                for size in range(sizes):
                    share, gamete, genotype = meiosis[dosage, size], gametes[side, size], genotypes[side, dosage]
                    for place in range(count):
                        gamete[place] += share * genotype[place]
        terms[:, :count] = 0
        for side in range(3):
            for size in range(sizes):
                _add(terms[SIRE_DOUBLED + side], gametes[side, size], own[2 * size], ones, count)
        for term in range(NEITHER + 1):
            for size in range(sizes):
                for other in range(sizes):
                    first, second = gametes[term // 2 * 2, size], gametes[1 + term % 2, other]
                    _add(terms[term], first, second, own[size + other], count)
        for dosage in range(dosages):
            for place in range(count):
                mixed[place] = rarity[dosage, typed[place]]
            _add(terms[IDENTICAL], genotypes[0, dosage], own[dosage], mixed, count)
        for mixture in range(len(weights)):
            mixed[:count], mixed[count:] = 0, 1
            for term in range(TERMS):
                weight, total = weights[mixture, term], terms[term]
                if weight:
                    for place in range(count):
                        mixed[place] += weight * total[place]
            score = 0.0
            for start in range(0, count, FACTORS):
                product = 1.0
                for place in range(FACTORS):
                    product *= mixed[start + place]
                score += np.log(product)
            scores[trio, mixture] = score


@inner_kernel
def _add(total: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray, count: int) -> None:
    for place in range(count):
        total[place] += first[place] * second[place] * third[place]

"""Multi-locus iterative peeling: belief propagation between nuclear families, with a Markov chain for each offspring.

An ordered genotype is 2 x the sire's allele + the dam's. A segregation is 2 x the sire's haplotype that was passed on
+ the dam's, and a mating is 4 x the sire's ordered genotype + the dam's. Arrays have a row of markers for each of
these, padded to a multiple of SIMD_WIDTH. What lasts from visit to visit is kept as the penalties of
`cohort.likelihoods`, which are small and can be added and taken away exactly.
"""

from typing import NamedTuple

import numpy as np

from charf.kernels.hmm.alleles import HALF, ONE
from charf.kernels.jit import inner_kernel, kernel, vector_kernel
from charf.kernels.simd import SIMD_WIDTH, broadcast, read, write

STEPS = 255  # of an allele's probability
LEAST, LEAST_PRODUCT = np.float32(1e-7), np.float32(1e-14)  # keep all products normal floats
MANTISSA = np.float32(2**-23)


class Families(NamedTuple):
    """Of individuals. A founder is the only offspring of two unknown parents, which are negative."""

    parents: np.ndarray  # families x 2
    first: np.ndarray  # where each family starts in `offspring`, and where the last one ends
    offspring: np.ndarray
    doubled: np.ndarray  # per individual: both its haplotypes are the gamete of its dam
    largest_message: np.ndarray  # per individual, so that their sum fits


class Beliefs(NamedTuple):
    evidence: np.ndarray  # uint8, individuals x dosages x markers: from its own calls
    anterior: np.ndarray  # uint8, individuals x ordered genotypes x markers: from its parents and sibs
    posterior: np.ndarray  # int16, likewise: the sum of its `messages`
    messages: np.ndarray  # uint8, families x parents x ordered genotypes x markers: from the mate and the offspring
    segregation: np.ndarray  # uint8, individuals x segregations x markers: from the other markers
    # uint8, individuals x haplotypes x markers, in STEPS, where the parent is unknown.
    copied: np.ndarray  # the allele's probability, from the population
    implied: np.ndarray  # and from the family


class Rates(NamedTuple):
    """Float32 by marker. A crossover or a switch lies just before its marker."""

    crossover: np.ndarray  # in sires and in dams
    noise: np.ndarray  # the probability that a genotype is not the inherited one
    switch: np.ndarray  # for each founder, since those come first: that its haplotypes change places
    likelihood: np.ndarray  # by penalty
    per_doubling: np.float32  # a penalty


class Counts(NamedTuple):
    crossovers: np.ndarray  # as in `Rates`: expected ones
    switches: np.ndarray  # float32, founders x markers: the offspring's log2 likelihood ratio for a switch


@vector_kernel
def visit_families(order: np.ndarray, families: Families, beliefs: Beliefs, rates: Rates, counts: Counts) -> None:
    """Renew what each family tells its offspring and its parents."""
    markers = len(rates.noise)
    large, small = np.empty((6, 16, markers), np.float32), np.empty((7, 4, markers), np.float32)
    mating, before, product, inherited, factor, passes = large[0], large[1], large[2], large[3], large[4], large[5]
    sire, dam, own, chain, emission, result = small[0], small[1], small[2], small[3], small[4], small[5]
    changes = small[6]
    sums, packed = np.empty((4, markers), np.int16), np.empty((4, markers), np.uint8)
    for family in order:
        parents, offspring = families.parents[family], families.offspring[families.first[family] :]
        offspring = offspring[: families.first[family + 1] - families.first[family]]
        selfed, has_sibs = parents[0] == parents[1] >= 0, len(offspring) > 1
        for side in range(2):
            parent, belief = parents[side], dam if side else sire
            if parent < 0:
                _from_population(beliefs.copied[offspring[0], side], belief)
            else:
                _without(beliefs.anterior[parent], beliefs.posterior[parent], beliefs.messages[family, side], sums)
                _weigh(sums, beliefs.evidence[parent], rates, belief)
        _mate(sire, dam, selfed, mating)

        _fill(before)
        _fill(product)
        for turn in range(0 if has_sibs else 1, 2):  # first the sibs as they were, and then each anew
            for child in offspring:
                _weigh(beliefs.posterior[child], beliefs.evidence[child], rates, own)
                if families.doubled[child]:
                    _copy_row(own, 3, 1)
                    _copy_row(own, 0, 2)
                if has_sibs:
                    _unpack(beliefs.segregation[child], rates.likelihood, chain)
                    _transmit(chain, own, factor)
                else:
                    _fill(factor)
                if turn == 0:
                    _multiply(before, factor)
                    continue
                _inherit(mating, before, factor, own, inherited, emission)
                if parents[0] < 0 and parents[1] < 0:
                    _fill(chain)
                else:
                    _follow(emission, parents, rates, passes, changes, chain)
                    _count(passes, changes, parents, rates, counts)
                if has_sibs:
                    _pack(chain, rates.per_doubling, beliefs.segregation[child])
                _predict(chain, inherited, families.doubled[child], result)
                _pack(result, rates.per_doubling, beliefs.anterior[child])
                _transmit(chain, own, factor)
                _multiply(product, factor)

        for side in range(1 if selfed else 2):
            parent = parents[side]
            _tell(product, sire if side else dam, side, selfed, result)
            if parent < 0:
                _to_population(result, beliefs.implied[offspring[0], side])
            else:
                _pack(result, rates.per_doubling, packed)
                _replace(
                    packed, families.largest_message[parent], beliefs.messages[family, side], beliefs.posterior[parent]
                )


@inner_kernel
def _allele(genotype: int, haplotype: int) -> int:
    return (genotype >> (1 - haplotype)) & 1


@inner_kernel
def _log2(value: np.float32) -> np.float32:
    """Plus 127, within 0.01. Unlike the library's, it takes vector instructions."""
    bits = np.float32(value).view(np.int32)
    fraction = np.float32(bits & 0x7FFFFF) * MANTISSA
    return np.float32(bits) * MANTISSA + np.float32(0.3466) * fraction * (ONE - fraction)


@vector_kernel
def _pack(values: np.ndarray, per_doubling: np.float32, penalties: np.ndarray) -> None:
    for row in range(4):
        for marker in range(values.shape[1]):
            most = max(max(values[0, marker], values[1, marker]), max(values[2, marker], values[3, marker]))
            penalty = (_log2(most) - _log2(values[row, marker])) * per_doubling + HALF
            penalties[row, marker] = np.int32(min(penalty, np.float32(255)))


@kernel
def _unpack(penalties: np.ndarray, likelihood: np.ndarray, values: np.ndarray) -> None:
    for row in range(4):
        for marker in range(values.shape[1]):
            values[row, marker] = likelihood[penalties[row, marker]]


@inner_kernel
def _fill(values: np.ndarray) -> None:
    for start in range(0, values.size, SIMD_WIDTH):
        write(values, start, broadcast(1))


@inner_kernel
def _copy_row(values: np.ndarray, source: int, target: int) -> None:
    for start in range(0, values.shape[1], SIMD_WIDTH):
        write(values, target * values.shape[1] + start, read(values, source * values.shape[1] + start))


@inner_kernel
def _without(anterior: np.ndarray, posterior: np.ndarray, message: np.ndarray, sums: np.ndarray) -> None:
    for row in range(4):
        for marker in range(sums.shape[1]):
            sums[row, marker] = posterior[row, marker] + anterior[row, marker] - message[row, marker]


@inner_kernel
def _replace(new: np.ndarray, largest: int, message: np.ndarray, posterior: np.ndarray) -> None:
    for row in range(4):
        for marker in range(new.shape[1]):
            penalty = min(new[row, marker], largest)
            posterior[row, marker] += penalty - message[row, marker]
            message[row, marker] = penalty


@vector_kernel
def _weigh(sums: np.ndarray, evidence: np.ndarray, rates: Rates, weights: np.ndarray) -> None:
    """The ordered genotypes' probabilities, from these penalties and an individual's own evidence."""
    table = rates.likelihood
    for marker in range(len(rates.noise)):
        none, one, two = table[evidence[0, marker]], table[evidence[1, marker]], table[evidence[2, marker]]
        any_call = rates.noise[marker] * (none + one + two) * np.float32(1 / 3)
        first, second, third, fourth = sums[0, marker], sums[1, marker], sums[2, marker], sums[3, marker]
        least = min(min(first, second), min(third, fourth))
        none = (none + any_call) * table[np.uint8(min(first - least, 255))]
        two = (two + any_call) * table[np.uint8(min(fourth - least, 255))]
        of_dam = (one + any_call) * table[np.uint8(min(second - least, 255))]
        of_sire = (one + any_call) * table[np.uint8(min(third - least, 255))]
        scale = ONE / (none + of_dam + of_sire + two)
        weights[0, marker], weights[1, marker] = none * scale + LEAST, of_dam * scale + LEAST
        weights[2, marker], weights[3, marker] = of_sire * scale + LEAST, two * scale + LEAST


@inner_kernel
def _from_population(copied: np.ndarray, belief: np.ndarray) -> None:
    """An unknown parent is taken for a homozygote of the allele that it passed on."""
    for marker in range(len(copied)):
        allele = (np.float32(copied[marker]) + HALF) * np.float32(1 / (STEPS + 1))
        belief[0, marker], belief[1, marker], belief[2, marker], belief[3, marker] = ONE - allele, 0, 0, allele


@inner_kernel
def _to_population(message: np.ndarray, implied: np.ndarray) -> None:
    for marker in range(len(implied)):
        implied[marker] = np.int32(message[3, marker] / (message[0, marker] + message[3, marker]) * STEPS + HALF)


@inner_kernel
def _mate(sire: np.ndarray, dam: np.ndarray, selfed: bool, mating: np.ndarray) -> None:
    markers = sire.shape[1]
    for pair in range(16):
        for start in range(0, markers, SIMD_WIDTH):
            mate = broadcast(pair >> 2 == pair & 3) if selfed else read(dam, (pair & 3) * markers + start)
            write(mating, pair * markers + start, read(sire, (pair >> 2) * markers + start) * mate)


@vector_kernel
def _transmit(chain: np.ndarray, own: np.ndarray, factor: np.ndarray) -> None:
    """The likelihood of each mating, from one offspring."""
    markers = own.shape[1]
    for start in range(0, markers, SIMD_WIDTH):
        for pair in range(16):
            likelihood = broadcast(0)
            for segregation in range(4):
                genotype = 2 * _allele(pair >> 2, segregation >> 1) + _allele(pair & 3, segregation & 1)
                likelihood = likelihood + read(chain, segregation * markers + start) * read(
                    own, genotype * markers + start
                )
            write(factor, pair * markers + start, likelihood)


@vector_kernel
def _multiply(product: np.ndarray, factor: np.ndarray) -> None:
    """Its floor forgets evidence, so no more than one factor may be divided out again."""
    markers = product.shape[1]
    for start in range(0, markers, SIMD_WIDTH):
        total = broadcast(0)
        for place in range(start, 16 * markers, markers):
            value = read(product, place) * read(factor, place)
            write(product, place, value)
            total = total + value
        scale = broadcast(1) / total
        for place in range(start, 16 * markers, markers):
            write(product, place, read(product, place) * scale + broadcast(LEAST_PRODUCT))


@vector_kernel
def _inherit(
    mating: np.ndarray,
    product: np.ndarray,
    factor: np.ndarray,
    own: np.ndarray,
    inherited: np.ndarray,
    emission: np.ndarray,
) -> None:
    """Set the probability of each ordered genotype under each segregation, and each segregation's likelihood.

    The offspring's own `factor` is taken out of the `product` of all, and is then used up.
    """
    markers = own.shape[1]
    for start in range(0, markers, SIMD_WIDTH):
        total = broadcast(0)
        for place in range(start, 16 * markers, markers):
            write(factor, place, read(mating, place) * read(product, place) / read(factor, place))
            total = total + read(factor, place)
        scale = broadcast(1) / total
        for segregation in range(4):
            likelihood, by_sire, by_dam = broadcast(0), segregation >> 1, segregation & 1
            for genotype in range(4):
                probability = broadcast(0)
                for others in range(4):  # the alleles that the parents kept
                    sire = (genotype >> 1) << (1 - by_sire) | (others >> 1) << by_sire
                    place = (4 * sire + ((genotype & 1) << (1 - by_dam) | (others & 1) << by_dam)) * markers + start
                    probability = probability + read(factor, place)
                probability = probability * scale + broadcast(LEAST)
                write(inherited, (4 * segregation + genotype) * markers + start, probability)
                likelihood = likelihood + probability * read(own, genotype * markers + start)
            write(emission, segregation * markers + start, likelihood)


@inner_kernel
def _switch(parent: int, marker: int, rates: Rates) -> np.float32:
    return rates.switch[parent, marker] if parent < len(rates.switch) else np.float32(0)


@inner_kernel
def _step(weights: tuple, by_sire: np.float32, by_dam: np.float32) -> tuple:
    """From one marker's segregations to the next one's, given how often each parent's haplotype changes."""
    first, second, third, fourth = weights
    scale, upper, lower = ONE / (first + second + third + fourth), by_dam * (second - first), by_dam * (fourth - third)
    first, second, third, fourth = first + upper, second - upper, third + lower, fourth - lower
    stay, move = (ONE - by_sire) * scale, by_sire * scale
    return (
        stay * first + move * third + LEAST_PRODUCT,
        stay * second + move * fourth + LEAST_PRODUCT,
        stay * third + move * first + LEAST_PRODUCT,
        stay * fourth + move * second + LEAST_PRODUCT,
    )


@inner_kernel
def _emit(weights: tuple, emission: np.ndarray, marker: int, passes: np.ndarray, row: int) -> tuple:
    """Keep the weights, and add the marker's own evidence."""
    first, second, third, fourth = weights
    passes[row, marker], passes[row + 1, marker], passes[row + 2, marker], passes[row + 3, marker] = weights
    return (
        first * emission[0, marker],
        second * emission[1, marker],
        third * emission[2, marker],
        fourth * emission[3, marker],
    )


@vector_kernel
def _follow(
    emission: np.ndarray, parents: np.ndarray, rates: Rates, passes: np.ndarray, changes: np.ndarray, chain: np.ndarray
) -> None:
    """Set `chain` to the segregations' probabilities without each marker's own evidence.

    `passes` gets the backward and the forward probabilities with it, and `changes` the rates that were used.
    """
    markers = emission.shape[1]
    for side in range(2):
        for marker in range(markers):
            crossover, switch = rates.crossover[side, marker], _switch(max(0, parents[side]), marker, rates)
            changes[side, marker] = crossover + switch - (crossover + crossover) * switch
    ahead = behind = (ONE, ONE, ONE, ONE)
    for count in range(markers):  # one pass computes while the other waits for its division
        left, right = np.uint64(count), np.uint64(markers - 1 - count)
        ahead = _emit(_step(ahead, changes[0, left], changes[1, left]), emission, left, passes, 4)
        behind = _step(_emit(behind, emission, right, passes, 0), changes[0, right], changes[1, right])
    for start in range(0, markers, SIMD_WIDTH):
        total = broadcast(0)
        for place in range(start, 4 * markers, markers):
            total = total + read(passes, place) * read(passes, 4 * markers + place)
        for place in range(start, 4 * markers, markers):
            backward, forward = read(passes, place), read(passes, 4 * markers + place)
            write(chain, place, forward * backward / total + broadcast(LEAST))
            write(passes, place, backward * read(emission, place))
            write(passes, 4 * markers + place, forward * read(emission, place))


@vector_kernel
def _count(passes: np.ndarray, changes: np.ndarray, parents: np.ndarray, rates: Rates, counts: Counts) -> None:
    """Add an offspring's expected crossovers, and what it says of switches in a founder's phase."""
    markers = passes.shape[1]
    for side in range(2):
        parent, own, other = parents[side], 2 - side, 1 + side  # the bits of a segregation
        if parent < 0:
            continue
        kept, changed = passes[8], passes[9]
        for start in range(0, markers, SIMD_WIDTH):
            same = different = broadcast(LEAST_PRODUCT * LEAST_PRODUCT)
            moves = read(changes, (1 - side) * markers + start)
            for state in range(4):
                after = read(passes, state * markers + start) * (broadcast(1) - moves)
                after = after + read(passes, (state ^ other) * markers + start) * moves
                same = same + after * read(passes, (4 + state) * markers + start - 1)
                different = different + after * read(passes, (4 + (state ^ own)) * markers + start - 1)
            write(kept, start, same / (same + different))
            write(changed, start, different / (same + different))
        kept[0] = changed[0] = HALF  # no marker comes before it
        for marker in range(markers):
            crossover, switch, change = (
                rates.crossover[side, marker],
                _switch(parent, marker, rates),
                changes[side, marker],
            )
            crossed = crossover * (changed[marker] + switch * (kept[marker] - changed[marker]))
            counts.crossovers[side, marker] += crossed / (
                (ONE - change) * kept[marker] + change * changed[marker] + LEAST_PRODUCT
            )
        if parent < len(rates.switch):
            for marker in range(markers):
                moved = rates.crossover[side, marker] * (kept[marker] - changed[marker])
                counts.switches[parent, marker] += _log2(changed[marker] + moved) - _log2(kept[marker] - moved)


@inner_kernel
def _predict(chain: np.ndarray, inherited: np.ndarray, doubled: bool, anterior: np.ndarray) -> None:
    markers = chain.shape[1]
    for start in range(0, markers, SIMD_WIDTH):
        for genotype in range(4):
            probability = broadcast(0)
            for segregation in range(4):
                place = (4 * segregation + genotype) * markers + start
                probability = probability + read(chain, segregation * markers + start) * read(inherited, place)
            write(anterior, genotype * markers + start, probability)
        if doubled:
            for het, homozygote in ((2, 0), (1, 3)):
                here, there = het * markers + start, homozygote * markers + start
                write(anterior, there, read(anterior, here) + read(anterior, there))
                write(anterior, here, broadcast(0))


@inner_kernel
def _tell(product: np.ndarray, mate: np.ndarray, side: int, selfed: bool, message: np.ndarray) -> None:
    markers = mate.shape[1]
    for genotype in range(4):
        for start in range(0, markers, SIMD_WIDTH):
            likelihood = broadcast(0)
            for other in range(4):
                pair = 4 * other + genotype if side else 4 * genotype + other
                weight = broadcast(other == genotype) if selfed else read(mate, other * markers + start)
                likelihood = likelihood + weight * read(product, pair * markers + start)
            write(message, genotype * markers + start, likelihood)

"""Gibbs sampling of a sample's phase at a few typed markers, with the copied states summed out.

A sweep passes backward along both haplotypes and then forward. At each heterozygote it draws which has the allele,
and whether they exchange their tails. Its cost is only linear in the states, so hundreds can be afforded.
"""

from typing import NamedTuple

import numpy as np

from charf.kernels.hmm.alleles import ONE
from charf.kernels.hmm.diploid import uniform
from charf.kernels.jit import vector_kernel
from charf.kernels.simd import SIMD_WIDTH, broadcast, read, read_bits, total, where_set, write

WORD_MARKERS = 32
LEAST_POSTERIOR = np.float32(0.5)  # of a state that is copied from, over that of an average one


class Typed(NamedTuple):
    """A sample's calls."""

    bounds: np.ndarray  # the markers that have one, between -1 and the number of markers
    dosage: np.ndarray
    switch: np.ndarray  # float32: the probability of one before each call, and after the last
    mismatch: np.ndarray
    first: np.ndarray  # float32: the first haplotype's allele, or 0.5 until it is drawn
    nearness: np.ndarray  # float32, 2 x markers: the weight of the states at the next call, and at the one before


class Copied(NamedTuple):
    """What `sweep` adds to."""

    means: np.ndarray  # float32, 4 x markers: each haplotype's mean allele, then their sum and their product
    usage: np.ndarray  # float32 per state: its posterior, summed over the calls


@vector_kernel
def sweep(typed: Typed, words: np.ndarray, seed: int, tails: np.ndarray, copied: Copied, is_kept: bool) -> None:
    """`words` is uint32, markers / 32 x states. `tails` is scratch, calls x 2 x states."""
    bounds, dosage, switch, mismatch, first, nearness = typed
    states, calls = words.shape[1], len(dosage)
    joint, posterior = np.ones(2 * states, np.float32), np.empty(states, np.float32)
    means = np.empty((2, len(words) * WORD_MARKERS), np.float32)
    first_sum = second_sum = ONE
    turned = 0
    for step in range(2 * calls):
        ahead = step >= calls
        call = step - calls if ahead else calls - 1 - step
        marker, error, leaves = bounds[call + 1], mismatch[call], switch[call + 1 - ahead]
        row, bit, enter = (marker >> 5) * states, marker & 31, broadcast(leaves / np.float32(states))
        first_stay, second_stay = broadcast((ONE - leaves) / first_sum), broadcast((ONE - leaves) / second_sum)
        if ahead and dosage[call] == 1:
            # The weight of each head with each tail, and the part of it that has the allele.
            w00 = w01 = w10 = w11 = m00 = m01 = m10 = m11 = broadcast(0)
            for start in range(0, states, SIMD_WIDTH):
                allele = read_bits(words, row + start, bit, 1) * broadcast(ONE - error - error) + broadcast(error)
                tail, other = read(tails, 2 * call * states + start), read(tails, (2 * call + 1) * states + start)
                head = read(joint, start) * first_stay + enter
                w00, m00 = w00 + head * tail, m00 + head * tail * allele
                w01, m01 = w01 + head * other, m01 + head * other * allele
                head = read(joint, states + start) * second_stay + enter
                w10, m10 = w10 + head * tail, m10 + head * tail * allele
                w11, m11 = w11 + head * other, m11 + head * other * allele
            straight, crossed = total(m00) * total(w11 - m11), total(m01) * total(w10 - m10)
            straight_other, crossed_other = total(w00 - m00) * total(m11), total(w01 - m01) * total(m10)
            draw = uniform(seed, call) * (straight + crossed + straight_other + crossed_other)
            first[call] = draw < straight + crossed
            turned = int(straight <= draw < straight + crossed + crossed_other)

        own, other_own = first[call], np.float32(dosage[call]) - first[call]
        base, slope = ONE - own + (own + own - ONE) * error, (own + own - ONE) * (ONE - error - error)
        sign = other_own + other_own - ONE
        other_base, other_slope = ONE - other_own + sign * error, sign * (ONE - error - error)
        firsts = seconds = broadcast(0)
        for start in range(0, states, SIMD_WIDTH):
            allele = read_bits(words, row + start, bit, 1)
            one, two = read(joint, start) * first_stay + enter, read(joint, states + start) * second_stay + enter
            if not ahead:
                write(tails, 2 * call * states + start, one)
                write(tails, (2 * call + 1) * states + start, two)
            one = one * (allele * broadcast(slope) + broadcast(base))
            two = two * (allele * broadcast(other_slope) + broadcast(other_base))
            write(joint, start, one)
            write(joint, states + start, two)
            firsts, seconds = firsts + one, seconds + two
        first_sum, second_sum = total(firsts), total(seconds)
        if not (ahead and is_kept):
            continue

        before, after = bounds[call] + 1, bounds[call + 2]
        for copy in range(2):
            weights = broadcast(0)
            for start in range(0, states, SIMD_WIDTH):
                weight = read(joint, copy * states + start) * read(tails, (2 * call + (copy ^ turned)) * states + start)
                write(posterior, start, weight)
                weights = weights + weight
            _copy_between(words, posterior, total(weights), before, after, means[copy], copied.usage)
        for between in range(before, after):
            near, one_mean, two_mean = nearness[int(between > marker), between], means[0, between], means[1, between]
            copied.means[0, between] += near * one_mean
            copied.means[1, between] += near * two_mean
            copied.means[2, between] += near * (one_mean + two_mean)
            copied.means[3, between] += near * one_mean * two_mean


@vector_kernel
def _copy_between(
    words: np.ndarray,
    posterior: np.ndarray,
    whole: np.float32,
    start: int,
    stop: int,
    means: np.ndarray,
    usage: np.ndarray,
) -> None:
    """Set `means` from `start` to `stop` to the mean allele of the states that count."""
    likely, count, least = (
        np.empty(len(posterior), np.uint32),
        np.uint64(0),
        LEAST_POSTERIOR * whole / np.float32(len(posterior)),
    )
    for state, weight in enumerate(posterior):
        likely[count] = state
        count += np.uint64(weight > least)
    summed = np.float32(0)
    for index in range(count):
        summed += posterior[likely[index]]
        usage[likely[index]] += posterior[likely[index]] / whole
    for row in range(start >> 5, (stop + 31) >> 5):
        low = high = broadcast(0)
        for index in range(count):
            word, weights = words[np.uint64(row), likely[index]], broadcast(posterior[likely[index]])
            low, high = low + where_set(word, weights), high + where_set(word >> SIMD_WIDTH, weights)
        write(means, row * WORD_MARKERS, low * broadcast(ONE / summed))
        write(means, row * WORD_MARKERS + SIMD_WIDTH, high * broadcast(ONE / summed))

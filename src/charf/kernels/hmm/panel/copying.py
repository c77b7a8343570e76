"""Carry the states' posterior from the anchors to any of the panel's markers.

The posterior of a haplotype at an anchor is a list of entries, each a panel haplotype above 8 bits of weight.
"""

import numpy as np

from charf.kernels.hmm.alleles import HALF, ONE
from charf.kernels.jit import kernel, vector_kernel
from charf.kernels.simd import SIMD_WIDTH, broadcast, popcount, read, where_set, write

WORD_MARKERS = 2 * SIMD_WIDTH
FIRST_REMAINDER = np.int32(0.381966 * 2**20)  # no simple fraction, on which the sums of equal weights would land
SURELY = 65_535  # a probability of 1, as it is handed on


@kernel
def transpose(common: np.ndarray, bits: np.ndarray, rare: np.ndarray, carriers: np.ndarray, words: np.ndarray) -> None:
    """Set bits in `words`, uint32, markers / 32 x haplotypes: from the rows of `common`, and each carrier's marker."""
    for row, marker in enumerate(common):
        word, bit = words[marker >> 5], np.uint32(1 << (marker & 31))
        for column, left in enumerate(bits[row]):
            while left:
                below = left - np.uint64(1)
                word[np.uint64(64 * column) + popcount(below & ~left)] |= bit
                left &= below
    for index, marker in enumerate(rare):
        words[marker >> 5, carriers[index]] |= np.uint32(1 << (marker & 31))


@vector_kernel
def list_donors(
    posterior: np.ndarray, donors: np.ndarray, whole: int, grain: int, lengths: np.ndarray, entries: np.ndarray
) -> int:
    """Round a sample's `posterior`, anchors x 2 x states, to `whole` steps of `grain` units, carrying remainders on.

    `donors` are anchors x states. It returns the number of entries.
    """
    count, states = np.uint64(0), posterior.shape[2]
    for anchor in range(len(posterior)):
        for copy in range(2):
            weights, donor, summed, first = posterior[anchor, copy], donors[anchor], np.float32(0), count
            for state in range(states):
                summed += weights[state]
            scale, running, given = np.int32(whole << 20) / summed, FIRST_REMAINDER, np.int32(0)
            for state in range(states):
                running += np.int32(weights[state] * np.float32(scale))
                units = (running >> 20) - given
                entries[count] = donor[state] << 8 | units * grain
                count, given = count + np.uint64(units > 0), given + units
            lengths[anchor, copy] = count - first
    return int(count)


@vector_kernel
def copy_alleles(
    words: np.ndarray,
    place: np.ndarray,
    counts: np.ndarray,
    anchors: np.ndarray,
    lengths: np.ndarray,
    entries: np.ndarray,
    whole: int,
    copied: np.ndarray,
) -> None:
    """Add to `copied`, haplotypes x markers, their donors' mean allele. `place` is per marker, counted in anchors.

    The lists are as in `Donors`. Each sample has the first anchor and the last.
    """
    nearness, offsets = np.empty(WORD_MARKERS, np.float32), np.empty(WORD_MARKERS, np.float32)
    cursors, end, listed = np.empty((len(counts), 3), np.int64), 0, np.int64(0)  # anchor, its entry, the last anchor
    for sample, count in enumerate(counts):
        cursors[sample, 0], cursors[sample, 1], cursors[sample, 2] = end, listed, end + count - 1
        for own in range(end, end + count):
            listed += np.int64(lengths[own, 0]) + np.int64(lengths[own, 1])
        end += count
    for row in range(len(words)):
        word, start = words[row], row * WORD_MARKERS
        lowest, highest = place[start], place[start + WORD_MARKERS - 1]
        for column in range(WORD_MARKERS):
            offsets[column] = place[start + column] - lowest
        for sample in range(len(counts)):
            own, listed, last = cursors[sample, 0], cursors[sample, 1], cursors[sample, 2]
            while own < last and anchors[own + 1] <= lowest:
                own, listed = own + 1, listed + np.int64(lengths[own, 0]) + np.int64(lengths[own, 1])
            cursors[sample, 0], cursors[sample, 1], before = own, listed, anchors[own] - 1
            while own <= last and before < highest:
                anchor, after = anchors[own], anchors[own + 1] if own < last else anchors[own] + 1
                rise, fall = ONE / np.float32(anchor - before), ONE / np.float32(after - anchor)
                middle, unit = np.float32(anchor - lowest), ONE / np.float32(whole)
                for column in range(WORD_MARKERS):
                    away = max((middle - offsets[column]) * rise, (offsets[column] - middle) * fall)
                    nearness[column] = max(np.float32(0), ONE - away) * unit
                for copy in range(2):
                    low = high = broadcast(0)
                    for index in range(np.uint64(listed), np.uint64(listed) + np.uint64(lengths[own, copy])):
                        alleles, weight = (
                            word[entries[index] >> np.uint32(8)],
                            broadcast(np.int32(entries[index] & 255)),
                        )
                        low, high = low + where_set(alleles, weight), high + where_set(alleles >> SIMD_WIDTH, weight)
                    at, listed = (2 * sample + copy) * len(place) + start, listed + np.int64(lengths[own, copy])
                    write(copied, at, read(copied, at) + low * read(nearness, 0))
                    write(copied, at + SIMD_WIDTH, read(copied, at + SIMD_WIDTH) + high * read(nearness, SIMD_WIDTH))
                own, before = own + 1, anchor


@vector_kernel
def calibrate(copied: np.ndarray, weights: np.ndarray, floors: np.ndarray) -> None:
    """Set the odds of each allele to a ratio of weighted sums of 1, √p, p and p², for it and for the other allele.

    `weights` is 8 x markers. Each sample's first terms are scaled by its `floors`.
    """
    for haplotype in range(len(copied)):
        row, floor = copied[haplotype], floors[haplotype >> 1]
        for marker in range(len(row)):
            p = min(ONE, row[marker])
            q = ONE - p
            minor = floor * weights[0, marker] + np.sqrt(p) * weights[1, marker]
            major = floor * weights[4, marker] + np.sqrt(q) * weights[5, marker]
            minor += p * (weights[2, marker] + p * weights[3, marker])
            major += q * (weights[6, marker] + q * weights[7, marker])
            row[marker] = minor / (minor + major)


@vector_kernel
def pair_alleles(copied: np.ndarray, autozygous: np.ndarray, flipped: np.ndarray, first: int, out: np.ndarray) -> None:
    """Set the samples from `first` on in `out`, as `ImputedWindow.alleles` gives it."""
    for marker in range(len(out)):
        calls, same = out[marker, first:], autozygous[marker]
        base, sign = np.float32(flipped[marker]), np.float32(1 - 2 * flipped[marker])
        for sample in range(len(same)):
            p, q = base + sign * copied[2 * sample, marker], base + sign * copied[2 * sample + 1, marker]
            both = p * q + same[sample] * (min(p, q) - p * q)
            calls[sample, 0] = np.int32(p * np.float32(SURELY) + HALF)
            calls[sample, 1] = np.int32(q * np.float32(SURELY) + HALF)
            calls[sample, 2] = np.int32(both * np.float32(SURELY) + HALF)

"""A quick first guess of the haplotypes, marker by marker, from the neighbours in a positional Burrows-Wheeler order."""

import numpy as np

from charf.kernels.jit import kernel

FADING = np.float32(0.4)  # of a neighbour's say with each place in the order


@kernel
def guess_haplotypes(dosage: np.ndarray, order: np.ndarray, guess: np.ndarray) -> None:
    """Set `guess`, markers x haplotypes, to 0 or 1 for the haplotypes in `order`, which holds both of each sample.

    A sweep to the first marker leaves the haplotypes sorted by their start, for a second sweep from there.
    """
    markers = len(dosage)
    allele, vote = np.zeros(guess.shape[1], np.float32), np.zeros(guess.shape[1], np.float32)
    ones = order.copy()
    for step in range(-min(markers - 1, 64), markers):
        calls, row = dosage[abs(step)], guess[abs(step)]
        for haplotype in order:
            call = calls[haplotype >> 1]
            allele[haplotype] = (call == 2) - (call == 0)
        for _ in range(3):
            _poll_neighbours(order, allele, vote)
            for sample, call in enumerate(calls):
                first, second = vote[2 * sample], vote[2 * sample + 1]
                if call == 1:
                    lead = min(np.float32(0.9), max(np.float32(-0.9), first - second))
                    allele[2 * sample], allele[2 * sample + 1] = lead, -lead
                elif call < 0:
                    allele[2 * sample], allele[2 * sample + 1] = first * np.float32(0.3), second * np.float32(0.3)
        zero_count = one_count = 0
        for haplotype in order:
            tied_het = allele[haplotype] == 0 and calls[haplotype >> 1] == 1
            is_one = allele[haplotype] > 0 or (tied_het and haplotype & 1 == 1)
            row[haplotype] = is_one
            order[zero_count] = ones[one_count] = haplotype
            zero_count, one_count = zero_count + (not is_one), one_count + is_one
        for index in range(one_count):
            order[zero_count + index] = ones[index]


@kernel
def _poll_neighbours(order: np.ndarray, allele: np.ndarray, vote: np.ndarray) -> None:
    above = below = np.float32(0)
    for haplotype in order:
        vote[haplotype] = above
        above = above * FADING + allele[haplotype]
    for place in range(len(order) - 1, -1, -1):
        haplotype = order[place]
        vote[haplotype] += below
        below = below * FADING + allele[haplotype]

"""The exact posterior of a target whose first haplotype has only a few states, which are its parents' haplotypes."""

import numpy as np

from charf.kernels.hmm.alleles import ONE
from charf.kernels.jit import vector_kernel


@vector_kernel
def follow_parents(
    first: np.ndarray, second: np.ndarray, emission: np.ndarray, switch: np.ndarray, joint: np.ndarray
) -> tuple[np.ndarray, float]:
    """Set `joint`, places x first states x second states, to their posterior without the place's own emission.

    `first` and `second` are the states' alleles by place, and `emission` is places x 2 x 2 of those. `switch` is
    before each place and after the last, x 2 haplotypes. It returns `joint` summed by the states' alleles, and the
    second haplotype's expected switches.
    """
    places, few, many = joint.shape
    message, columns = np.ones((few, many), np.float32), np.empty(many, np.float32)
    rows, by_alleles = np.empty(few, np.float32), np.zeros((places, 2, 2), np.float32)
    switches = 0.0
    for backward in range(2):
        for step in range(places):
            place = places - 1 - step if backward else step
            alleles, carried = second[place], np.float32(0)
            columns[:] = 0
            for state in range(few):
                summed, own = np.float32(0), message[state]
                for other in range(many):
                    summed += own[other]
                    columns[other] += own[other]
                rows[state], carried = summed, carried + summed
            leaves, other_leaves = switch[place + backward, 0], switch[place + backward, 1]
            stay, enter = (ONE - leaves) / carried, leaves / (carried * np.float32(few))
            switched = whole = np.float32(0)
            for state in range(few):
                own, both, emitted = message[state], joint[place, state], emission[place, first[place, state]]
                anew = (rows[state] * stay + carried * enter) * other_leaves / np.float32(many)
                base, slope = emitted[0], emitted[1] - emitted[0]
                summed = minor = before = np.float32(0)
                for other in range(many):
                    allele, ahead = np.float32(alleles[other]), both[other] if backward else ONE
                    prior = (own[other] * stay + columns[other] * enter) * (ONE - other_leaves) + anew
                    both[other], own[other] = ahead * prior, prior * (base + slope * allele)
                    summed, minor = summed + ahead * prior, minor + ahead * prior * allele
                    before += ahead * (base + slope * allele)
                by_alleles[place, first[place, state], 0] += backward * max(summed - minor, np.float32(0))
                by_alleles[place, first[place, state], 1] += backward * minor
                switched, whole = switched + before * anew, whole + summed * base + minor * slope
            if backward and step:
                switches += float(switched / whole)
    return by_alleles, switches

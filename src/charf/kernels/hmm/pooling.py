"""The haploid cluster model: a phased haplotype is a mosaic of clusters, each with its own allele frequencies."""

from typing import NamedTuple

import numpy as np

from charf.kernels.hmm.alleles import ONE
from charf.kernels.jit import vector_kernel
from charf.kernels.simd import SIMD_WIDTH, broadcast, read, total, write

GAP = 2  # beside the alleles 0 and 1


class Pools(NamedTuple):
    emission: np.ndarray  # float32, markers x 2 alleles x clusters
    switch: np.ndarray  # float32: the probability of one before each marker, and after the last
    counts: np.ndarray  # like `emission`: the expected copies, which are added to


@vector_kernel
def visit_haplotypes(alleles: np.ndarray, pools: Pools, forward: np.ndarray, predicted: np.ndarray) -> None:
    """Set `predicted` at the gaps of `alleles`, both haplotypes x markers, to the probability of a 1.

    Two haplotypes go together, so that one computes while the other waits for its sum. `forward` is their scratch,
    (markers + 1) x 2 x clusters, whose first row is finite. The backward pass takes the forward one's scale, so their
    product is the posterior.
    """
    emission, switch, counts = pools
    markers, _, clusters = emission.shape
    scales, backward = np.ones((markers + 1, 2), np.float32), np.empty(2 * clusters, np.float32)
    sums, share = np.empty(2, np.float32), ONE / np.float32(clusters)
    for pair in range(0, len(alleles), 2):
        copies = min(2, len(alleles) - pair)
        for marker in range(markers):
            leaves = switch[np.uint64(marker)]
            for copy in range(copies):
                allele = np.int64(alleles[np.uint64(pair + copy), np.uint64(marker)])
                stay = broadcast((ONE - leaves) * scales[np.uint64(marker), np.uint64(copy)])
                row, place, summed = (2 * marker + copy) * clusters, (2 * marker + allele) * clusters, broadcast(0)
                for start in range(0, clusters, SIMD_WIDTH):
                    value = read(forward, row + start) * stay + broadcast(leaves * share)
                    if allele != GAP:
                        value = value * read(emission, place + start)
                    write(forward, row + 2 * clusters + start, value)
                    summed = summed + value
                scales[np.uint64(marker + 1), np.uint64(copy)] = ONE / total(summed)

        for start in range(0, 2 * clusters, SIMD_WIDTH):
            write(backward, start, broadcast(1))
        sums[0] = sums[1] = clusters
        for marker in range(markers - 1, -1, -1):
            leaves = switch[np.uint64(marker + 1)]
            for copy in range(copies):
                allele = np.int64(alleles[np.uint64(pair + copy), np.uint64(marker)])
                scale = scales[np.uint64(marker + 1), np.uint64(copy)]
                stay, enter = (
                    broadcast((ONE - leaves) * scale),
                    broadcast(leaves * share * scale * sums[np.uint64(copy)]),
                )
                row, place = (2 * marker + 2 + copy) * clusters, (2 * marker + (allele > 0)) * clusters
                summed = ones = broadcast(0)
                for start in range(0, clusters, SIMD_WIDTH):
                    value = read(backward, copy * clusters + start) * stay + enter
                    posterior, emitted = value * read(forward, row + start), read(emission, place + start)
                    if allele == GAP:
                        ones = ones + posterior * emitted
                    else:
                        write(counts, place + start, read(counts, place + start) + posterior)
                        value = value * emitted
                    write(backward, copy * clusters + start, value)
                    summed = summed + value
                sums[np.uint64(copy)] = total(summed)
                if allele == GAP:
                    predicted[pair + copy, marker] = total(ones)

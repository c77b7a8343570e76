"""Dosages as the bit planes that forests read."""

import numpy as np

from charf.kernels.bits import popcount
from charf.kernels.jit import kernel


def pack(flags: np.ndarray) -> np.ndarray:
    """Pack the last axis, of samples, into words. The bits past the last sample are zero."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8")


def pack_levels(dosage: np.ndarray, ploidy: int) -> np.ndarray:
    """Markers x (ploidy + 1) x words. Level k holds the calls with at least k copies, so level 0 the known ones."""
    return np.stack([pack(dosage >= copies) for copies in range(ploidy + 1)], axis=1)


def genotype_chances(at_least: np.ndarray) -> np.ndarray:
    """From the chances of at least 1, 2, ... copies, those of exactly 0, 1, 2, ... None is impossible."""
    chances = np.empty((len(at_least), at_least.shape[1] + 1), np.float32)
    chances[:, 0] = 1
    chances[:, 1:] = at_least
    chances[:, :-1] -= at_least
    np.maximum(chances, 1e-5, out=chances)
    return chances / (chances @ np.ones((chances.shape[1], 1), np.float32))


@kernel
def list_samples(plane: np.ndarray, samples: np.ndarray) -> int:
    """Write the samples whose bit is set, in order, and return how many there are."""
    count = 0
    for word in range(len(plane)):
        bits = plane[word]
        while bits:
            samples[count] = 64 * word + np.int64(popcount(~bits & (bits - np.uint64(1))))
            bits &= bits - np.uint64(1)
            count += 1
    return count

"""Which samples have too few calls to lend their haplotypes to others."""

import numpy as np

from charf.methods.members.hmm import FEWEST_SAMPLES

# Shares of a well typed sample's calls. Samples that share their gaps confirm each other's guesses, so they do harm
# sooner than samples whose gaps are scattered.
SPARSE_ON_A_CHIP = 0.6
SPARSE = 0.2
SHARED_GAPS = 0.3  # at a sample's gaps, the others like it have at most this share of their usual calls
WELL_TYPED_RANK = 16


def sparse_samples(dosage: np.ndarray) -> np.ndarray:
    """A flag per sample. At least FEWEST_SAMPLES stay dense, if there are as many."""
    known = dosage >= 0
    called = np.count_nonzero(known, axis=0)
    rank = min(len(called), int(np.clip(len(called) // 4, FEWEST_SAMPLES, WELL_TYPED_RANK)))
    well_typed = np.sort(called)[-rank]
    # Where even the best samples are full of gaps, they cannot do without the rest.
    bar = well_typed * well_typed / max(1, np.count_nonzero(known.any(axis=1)))
    sparse = called < SPARSE * bar
    thin = np.flatnonzero(called < SPARSE_ON_A_CHIP * bar)
    if len(thin) >= FEWEST_SAMPLES:
        known = known.take(thin, axis=1)
        call_rate = known.mean(axis=1, dtype=np.float32)
        at_gaps = np.einsum("i,ij->j", call_rate, ~known) / (len(known) - called[thin])
        sparse[thin] |= at_gaps < SHARED_GAPS * call_rate.mean()
    return np.asarray(sparse)

"""Phase is an order laid on final genotypes, never a second set of them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Phase:
    """Of the markers of a span and its halo. Which of a sample's haplotypes comes first may be chance."""

    variant: np.ndarray  # per marker, its variant's index in the cohort
    allele: np.ndarray  # per marker, the allele that it counts
    # int8, markers x samples: the first haplotype's probability of the allele less the second's, in 127ths.
    # Never 0 at a heterozygote.
    lead: np.ndarray
    # bool, markers x samples: nothing links this heterozygote to the sample's one before it, so a phase set starts.
    unlinked: np.ndarray
    # Per sample, within the span itself: the linked pairs of neighbouring heterozygotes, and the switches expected.
    pairs: np.ndarray
    switches: np.ndarray
    sire_first: np.ndarray  # int8 per sample: 1 if its first haplotype is its sire's, -1 if its second, or else 0

    @classmethod
    def empty(cls) -> "Phase":
        """Of a span that needs no more than the input's phase."""
        none = np.empty(0, np.int64)
        return cls(none, none, np.empty((0, 0), np.int8), np.empty((0, 0), bool), none, none, none)

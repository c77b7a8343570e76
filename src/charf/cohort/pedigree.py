"""Who descends from whom."""

from dataclasses import dataclass

import numpy as np

UNKNOWN = -1


@dataclass(frozen=True)
class Pedigree:
    """Its individuals are the cohort's samples, in their order, and then the ancestors that have no genotypes."""

    # Individuals x 2: the sire's and the dam's index, or UNKNOWN. Both are the same after selfing. There is no loop.
    parents: np.ndarray
    # Per individual: a doubled haploid or an inbred line, whose haplotypes are nearly one gamete of its selfed parent.
    doubled: np.ndarray

    @classmethod
    def of(cls, parents: np.ndarray) -> "Pedigree":
        return cls(parents, np.zeros(len(parents), bool))

    def __bool__(self) -> bool:
        return bool((self.parents != UNKNOWN).any())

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


def find_loop(parents: np.ndarray) -> list[int]:
    """Individuals of whom each is a child of the next, and the last of the first. None if there is no loop."""
    child, column = np.nonzero(parents != UNKNOWN)
    if (parents[child, column] < child).all():
        return []
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(child), bool), (child, parents[child, column])), shape=(len(parents),) * 2)
    group = np.append(csgraph.connected_components(links, connection="strong")[1], UNKNOWN)
    in_loop = group[parents] == group[:-1, None]
    if not in_loop.any():
        return []
    path: dict[int, int] = {}
    one = int(in_loop.any(axis=1).argmax())
    while one not in path:
        path[one] = len(path)
        one = int(parents[one, in_loop[one].argmax()])
    return list(path)[path[one] :]


def linking(parents: np.ndarray, sample_count: int, among: np.ndarray) -> np.ndarray:
    """A mask of the samples, and of those ancestors `among` that lie on a path from a sample to a sample."""
    kept = np.append(among, False)
    while True:
        gametes = np.bincount(parents[kept[:-1]].ravel() % len(kept), minlength=len(kept))[:-1]
        idle = kept[:-1] & ((gametes == 0) | ((gametes == 1) & ~kept[parents].any(axis=1)))
        idle[:sample_count] = False
        if not idle.any():
            return kept[:-1]
        kept[:-1] &= ~idle


def renumbered(parents: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Without the individuals that a mask leaves out."""
    return np.append(np.where(kept, kept.cumsum() - 1, UNKNOWN), UNKNOWN)[parents[kept]]

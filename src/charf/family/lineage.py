"""The part of a pedigree that is worth following through one block."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.frequencies import Frequencies, heterozygote_counts
from charf.cohort.likelihoods import has_evidence
from charf.cohort.pedigree import UNKNOWN, Pedigree, linking
from charf.kernels.family.peeling import Families

MANY_OFFSPRING = 20
LARGEST_SUM = 32_000  # of penalties
HOMOZYGOUS, FEWEST_EXPECTED = 0.1, 8  # of the heterozygotes that the allele frequencies predict, and their number
COMPARED_SAMPLES = 500
HEMIZYGOUS = 0.03  # of the calls of homozygous samples oppose those of a homozygous parent that gave them nothing


@dataclass(frozen=True)
class Lineage:
    """Its individuals are numbered anew: founders first, and parents before their offspring."""

    sample: np.ndarray  # per individual, or UNKNOWN if it has no genotypes
    parents: np.ndarray
    doubled: np.ndarray  # it has one gamete, from the parent in the dam's column: a line, or an XY male

    @classmethod
    def of(cls, pedigree: Pedigree, block: Block, needs_typed: np.ndarray, homozygous: np.ndarray) -> Self:
        """`block` is evidence. The samples marked `needs_typed` lose their links to parents without genotypes."""
        assert block.likelihood is not None
        count, parents, doubled = len(pedigree.parents), pedigree.parents.copy(), pedigree.doubled.copy()
        typed, needs_typed, homozygous = (
            _padded(flags, count) for flags in (has_evidence(block.likelihood.max(axis=0)), needs_typed, homozygous)
        )
        if block.ploidy == 2:
            hemizygous, barren = _hemizygous(block, parents, typed, homozygous)
            parents[hemizygous, 1] = parents[hemizygous, 1 - barren]
            doubled |= hemizygous
        parents[doubled, 0] = UNKNOWN
        offspring = np.bincount(parents[typed[:-1]].ravel() % (count + 1), minlength=count + 1)
        is_leaf_of_many = (offspring[:-1, None] == 0) & (offspring[parents] >= MANY_OFFSPRING)
        parents[needs_typed[:-1, None] & ~typed[parents] & ~is_leaf_of_many] = UNKNOWN

        kept = np.append(linking(parents, block.dosage.shape[1], np.ones(count, bool)), False)
        parents[~(kept[:-1, None] & kept[parents])] = UNKNOWN
        is_founder, is_parent = (parents == UNKNOWN).all(axis=1), np.isin(np.arange(count), parents)
        doubled |= is_founder & homozygous[:-1]
        kept = np.flatnonzero(is_parent | ~is_founder)
        kept = kept[np.lexsort((*parents[kept].T[::-1], ~is_parent[kept], generations(parents)[kept]))]
        number = np.full(count + 1, UNKNOWN)
        number[kept] = np.arange(len(kept))
        return cls(np.where(typed[kept], kept, UNKNOWN), number[parents[kept]], doubled[kept])

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def is_founder(self) -> np.ndarray:
        return np.asarray((self.parents == UNKNOWN).all(axis=1))

    def individuals(self, sample_count: int) -> np.ndarray:
        """Each sample's number here, or UNKNOWN."""
        individual = np.full(sample_count + 1, UNKNOWN)
        individual[self.sample] = np.arange(len(self))
        return individual[:-1]

    def offspring_counts(self) -> np.ndarray:
        return np.bincount(self.parents[self.parents != UNKNOWN], minlength=len(self))

    def families(self) -> Families:
        """In order of descent."""
        alone = np.where((self.parents == UNKNOWN).any(axis=1), np.arange(len(self)), UNKNOWN)
        offspring = np.lexsort((alone, *self.parents.T[::-1], generations(self.parents)))
        keys = np.column_stack([self.parents, alone])[offspring]
        first = np.flatnonzero(np.diff(keys, axis=0, prepend=len(self)).any(axis=1))
        parents = self.parents[offspring[first]]
        matings = np.bincount(parents[parents != UNKNOWN], minlength=len(self))
        largest = np.minimum(255, LARGEST_SUM // np.maximum(1, matings))
        return Families(parents, np.append(first, len(self)), offspring, self.doubled, largest)


def homozygous_samples(block: Block, evidence: Block) -> np.ndarray:
    """The diploids that are, all along a block. Calls from shallow reads would make any seem so."""
    if block.ploidy != 2:
        return np.zeros(block.dosage.shape[1], bool)
    if block.likelihood is not None:
        return Frequencies.of(block).outbred < HOMOZYGOUS
    expected, observed = heterozygote_counts(evidence.dosage)
    return np.asarray((expected >= FEWEST_EXPECTED) & (observed < HOMOZYGOUS * expected))


def generations(parents: np.ndarray) -> np.ndarray:
    """0 for a founder, and otherwise one more than the later parent's."""
    generation = np.append(np.zeros(len(parents), np.int64), -1)
    while ((later := generation[parents].max(axis=1) + 1) != generation[:-1]).any():
        generation[:-1] = later
    return generation[:-1]


def _padded(flags: np.ndarray, count: int) -> np.ndarray:
    """For so many individuals, and for an unknown one."""
    return np.pad(flags, (0, count + 1 - len(flags)))


def _hemizygous(block: Block, parents: np.ndarray, typed: np.ndarray, homozygous: np.ndarray) -> tuple[np.ndarray, int]:
    """Who has one copy of this chromosome, and the column of the parents that gave them none: 0 for X, 1 for Z.

    Arrays often write such calls as diploid. They are then homozygous, and oppose those of that parent.
    """
    single = _padded(block.samples.ploidy == 1, len(parents)) & typed
    if single.any():
        barren = int(np.argmax([single[np.unique(column)].sum() for column in parents.T]))
    else:
        opposed = np.zeros(2)
        for column in range(2):
            child = np.flatnonzero(homozygous[:-1] & homozygous[parents[:, column]])[:COMPARED_SAMPLES]
            own, other = block.dosage[:, child], block.dosage[:, parents[child, column]]
            compared = (own >= 0) & (other >= 0)
            opposed[column] = np.count_nonzero(compared & (np.abs(own - other) == 2)) / (compared.sum() + 100)
        barren = int(opposed.argmax())
        if opposed[barren] < HEMIZYGOUS + 3 * opposed[1 - barren]:
            return np.zeros(len(parents), bool), barren
        single = homozygous.copy()
    single[parents[:, barren]] |= ~typed[parents[:, barren]]
    return single[:-1], barren

"""Mendel's prior at each marker alone, for any ploidy and for markers in no known order."""

import numpy as np

from charf.cohort.block import Block
from charf.cohort.likelihoods import LIKELIHOOD
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.reads.tally import expected_frequencies
from charf.cores import spread
from charf.family.lineage import Lineage
from charf.genotypes import draws, offspring_dosages
from charf.probability import normalised

ROUNDS = 4
NOISE = 0.01  # of the genotypes are not as inherited: wrong calls, or double reduction
TASK_CELLS = 2_000_000
LEAST = np.float32(1e-12)


class MendelianPrior:
    def __init__(self, block: Block, lineage: Lineage, frequency: np.ndarray) -> None:
        """`block` is evidence, as `flanks.as_evidence` gives it. `frequency` is of each marker's allele."""
        self._prior = _peel(block, lineage, frequency)

    def dosage_prior(self, marker: np.ndarray, individual: np.ndarray) -> np.ndarray:
        """Dosages x calls, without each call's own evidence."""
        return self._prior[marker, individual].T


def _peel(block: Block, lineage: Lineage, frequency: np.ndarray) -> np.ndarray:
    """Markers x individuals x dosages. The messages of iterative peeling pass between all nuclear families at once."""
    families, size = lineage.families(), block.ploidy + 1
    children, first = families.offspring, families.first[:-1]
    family = np.arange(len(first)).repeat(np.diff(families.first))
    selfed = (families.parents[:, 0] == families.parents[:, 1]) & (families.parents[:, 0] != UNKNOWN)
    doubled, (crossing, doubling) = lineage.doubled[children], _transmission(block.ploidy)

    def inherit(values: np.ndarray, axes: tuple[int, int]) -> np.ndarray:
        result = values @ crossing.transpose(axes)
        result[doubled] = values[doubled] @ doubling.transpose(axes)
        return result

    def peel(rows: slice) -> np.ndarray:
        assert block.likelihood is not None
        own = LIKELIHOOD.take(block.likelihood[rows].transpose(1, 0, 2)[lineage.sample])
        own[lineage.sample == UNKNOWN] = 1
        unknown = expected_frequencies(frequency[rows], block.ploidy, 0)
        anterior, posterior = np.ones_like(own), np.ones_like(own)
        messages = np.ones((len(first), 2, *own.shape[1:]), np.float32)
        for _ in range(ROUNDS):
            below = normalised(own * posterior + LEAST)
            beliefs = np.append(anterior * below, unknown[None], axis=0)[families.parents] / messages
            sire, dam = normalised(beliefs + LEAST**2).transpose(1, 0, 2, 3)
            mating = sire[..., None] * dam[..., None, :]
            mating[selfed] = sire[selfed][..., None] * np.eye(size, dtype=np.float32)
            factor = inherit(below[children], (1, 0))
            sibs = np.add.reduceat(np.log(factor), first)
            sibs = np.exp(np.maximum(sibs - sibs.max(axis=2, keepdims=True), np.log(LEAST))).reshape(mating.shape)
            anterior[children] = normalised(
                inherit((mating * sibs).reshape(*sire.shape[:2], -1)[family] / factor, (0, 1))
            )
            messages[:, 0], messages[:, 1] = (
                np.einsum("fmsd,fmd->fms", sibs, dam),
                np.einsum("fmsd,fms->fmd", sibs, sire),
            )
            messages[selfed, 0], messages[selfed, 1] = np.einsum("fmss->fms", sibs[selfed]), 1
            messages = normalised(messages) + np.float32(1e-6)
            messages[families.parents == UNKNOWN] = 1
            sums = np.zeros((len(lineage) + 1, *own.shape[1:]), np.float32)
            np.add.at(sums, families.parents, np.log(messages))
            posterior = np.exp(np.maximum(sums - sums.max(axis=2, keepdims=True), np.log(LEAST)))[:-1]
        return normalised(anterior * posterior).transpose(1, 0, 2)

    step = max(1, TASK_CELLS // (len(lineage) * size**2))
    return np.concatenate(spread(peel, (slice(start, start + step) for start in range(0, len(frequency), step))))


def _transmission(ploidy: int) -> np.ndarray:
    """Pairs of parents' dosages x the offspring's: after a cross, and after doubling the dam's gamete."""
    dams = draws(ploidy, ploidy // 2)
    tables = np.zeros((2, (ploidy + 1) ** 2, ploidy + 1))
    tables[0] = offspring_dosages(ploidy).reshape(-1, ploidy + 1)
    tables[1][:, np.linspace(0, ploidy, dams.shape[1]).round().astype(int)] = np.tile(dams, (ploidy + 1, 1))
    return (tables * (1 - NOISE) + NOISE / (ploidy + 1)).astype(np.float32)

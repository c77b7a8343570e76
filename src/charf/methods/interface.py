"""What every method returns. It is fitted to a `Cohort`, and predicts a `Block`."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.markers import Cohort
from charf.cohort.reads.model import Library


class Prediction(NamedTuple):
    """Of the targets, in the order of `np.nonzero`, from all but each one's own evidence, which the engine adds."""

    probability: np.ndarray  # float32, targets x (ploidy + 1)


class Model(Protocol):
    """A fitted method: a dataclass of numbers, arrays and such dataclasses. It predicts blocks in any order."""

    @property
    def halo(self) -> int:
        """How many variants it wants to see on each side of a span."""

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        """`targets` is a mask of the shape of `block.dosage`, true only at missing calls of the core."""


class WeighsReads:
    """A model that uses a block's likelihoods. Any other gets calls drawn from them, with its targets hidden."""

    library: Library | None = None  # by which those likelihoods are to be computed, if not the cohort's own


class FollowsFamilies(WeighsReads, ABC):
    """A model that follows inheritance along whole chromosomes."""

    @abstractmethod
    def along(self, cohort: Cohort) -> Self:
        """Itself, reading from this cohort what lies beyond a block."""

    @abstractmethod
    def origins(self, block: Block) -> np.ndarray:
        """As `Block.phase`, were the calls heterozygous, with the sire's haplotype first. It is 0 where in doubt."""

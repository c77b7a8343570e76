"""The blend beside what relatives tell: weighed against it or, for sparse offspring of typed parents, in its place."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.chips import SPARSE
from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN, Pedigree
from charf.cohort.reads.model import Library
from charf.cohort.spans import Layout
from charf.cores import spread
from charf.family.flanks import between, flanks
from charf.family.inheritance import Inheritance
from charf.family.lineage import Lineage, homozygous_samples
from charf.family.links import check_links
from charf.family.mendel import MendelianPrior
from charf.genotypes import MISSING
from charf.methods.blend.features import FLOOR, log_feature
from charf.methods.blend.stacker import Stacker
from charf.methods.blend.training import on_sparse_chips
from charf.methods.interface import FollowsFamilies, Model, Prediction
from charf.methods.mode import Mode, genotype_frequencies
from charf.probability import softmax
from charf.progress import log

PURPOSE = 7_005  # keeps these draws apart from any others
TASK_CALLS = 100_000
FEATURES = 11
PARENTS = 2


class Relatives:
    """Of a block that has been set `between` its flanks. Call `follow` before asking what they say."""

    def __init__(self, block: Block, sparse: np.ndarray, homozygous: np.ndarray, pedigree: Pedigree) -> None:
        self.block, self.sparse, layout = block, sparse, block.span.layout
        self.is_linked = block.ploidy == 2 and layout is not Layout.UNMAPPED and np.sum(~sparse) >= PARENTS
        # The population phases a dense sample better than a parent without genotypes can.
        self.lineage = Lineage.of(pedigree, block, ~sparse & self.is_linked, homozygous)
        self.individual = self.lineage.individuals(len(sparse))
        self.covered = self.individual != UNKNOWN
        is_typed = np.append(self.lineage.sample, UNKNOWN) != UNKNOWN
        self.typed_parents = np.append(is_typed[self.lineage.parents].sum(axis=1), 0)[self.individual]
        self.on_chip = self.covered & sparse & (self.is_linked and layout is Layout.CHROMOSOME)
        self.weighed = self.covered & ~self.on_chip
        # The blend would add little to these samples, and cost more than all the rest.
        self.alone = self.on_chip & (self.typed_parents == PARENTS)

    def follow(self, rng: np.random.Generator) -> Self:
        block, lineage = self.block, self.lineage
        self.frequencies = genotype_frequencies(block.dosage, block.ploidy)
        self.model = (
            Inheritance(block, self.sparse, lineage, rng)
            if self.is_linked
            else MendelianPrior(block, lineage, self.frequencies @ np.linspace(0, 1, block.ploidy + 1))
        )
        return self

    def prior(self, marker: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Genotypes x calls."""
        return self.model.dosage_prior(marker, self.individual[sample])

    def logarithms(self, marker: np.ndarray, sample: np.ndarray, blended: np.ndarray) -> np.ndarray:
        """Genotypes x calls x 2: of their prior and of the blend's."""
        return np.log(np.stack([self.prior(marker, sample), blended.T + FLOOR], axis=2))

    def features(self, marker: np.ndarray, sample: np.ndarray, blended: np.ndarray) -> np.ndarray:
        """Genotypes x calls x FEATURES, as a stacker takes them. `blended` is calls x genotypes."""
        probabilities = [self.prior(marker, sample), blended.T, self.frequencies[marker].T]
        logs = list(map(log_feature, probabilities))
        copies, parents = np.arange(self.block.ploidy + 1)[:, None], self.typed_parents[sample] / PARENTS
        context = [(copies > 0) & (copies < self.block.ploidy), parents, parents * logs[0], parents * logs[1], 1]
        return np.stack(np.broadcast_arrays(*logs, *probabilities, *context), axis=2, dtype=np.float32)

    def blended(self, blend: Model, block: Block, targets: np.ndarray) -> np.ndarray:
        """The blend's prediction for the block without its flanks. It is flat for the samples that are `alone`."""
        probability = np.full((np.count_nonzero(targets), block.ploidy + 1), 1 / (block.ploidy + 1), np.float32)
        if (asked := targets.compress(~self.alone, axis=1)).any():
            others = block.take_samples(np.flatnonzero(~self.alone)) if self.alone.any() else block
            probability[np.broadcast_to(~self.alone, targets.shape)[targets]] = blend.predict(others, asked).probability
        return probability


@dataclass(frozen=True)
class WithRelatives(FollowsFamilies):
    blend: Model
    pedigree: Pedigree
    seed: int
    library: Library | None = None
    stackers: tuple[Stacker, ...] = ()  # for markers that are taken one by one, and for linked ones
    chip_weights: np.ndarray | None = None  # of the two `logarithms`, by a sparse sample's number of typed parents
    cohort: Cohort | None = None

    @property
    def halo(self) -> int:
        return self.blend.halo

    def along(self, cohort: Cohort) -> Self:
        return replace(self, cohort=cohort)

    def relatives(self, block: Block) -> tuple[Relatives, slice]:
        """And where the block's own markers lie among theirs."""
        wide, own = between(block, flanks(self.cohort, block))
        sparse = on_sparse_chips(block)
        if block.likelihood is None:  # a single family has fewer dense samples than the blend would go by
            calls = np.count_nonzero(block.dosage != MISSING, axis=0)
            sparse |= calls < SPARSE * np.sort(calls)[-PARENTS:].min()
        return Relatives(wide, sparse, homozygous_samples(block, wide), self.pedigree), own

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        if self.chip_weights is None:
            return self.blend.predict(block, targets)
        relatives, own = self.relatives(block)
        if not np.any(targets.any(axis=0) & relatives.covered):
            return Prediction(relatives.blended(self.blend, block, targets))
        probability = relatives.follow(block.rng(self.seed, PURPOSE)).blended(self.blend, block, targets)
        first, step = np.append(0, np.count_nonzero(targets, axis=1).cumsum()), -(-TASK_CALLS // targets.shape[1])

        chip_weights = self.chip_weights[relatives.typed_parents]

        def revise(start: int) -> None:
            marker, sample = np.nonzero(targets[start : start + step])
            marker += own.start + start
            some = probability[first[start] :][: len(marker)]
            on_chip, weighed = relatives.on_chip[sample], relatives.weighed[sample]
            logarithms = relatives.logarithms(marker[on_chip], sample[on_chip], some[on_chip])
            some[on_chip] = softmax(np.einsum("gcm,cm->gc", logarithms, chip_weights[sample[on_chip]])).T
            features = relatives.features(marker[weighed], sample[weighed], some[weighed])
            some[weighed] = self.stackers[int(relatives.is_linked)].predict(features)

        spread(revise, range(0, len(targets), step))
        return Prediction(probability)

    def origins(self, block: Block) -> np.ndarray:
        relatives, own = self.relatives(block)
        if not relatives.is_linked or not relatives.covered.any():
            return np.zeros(block.dosage.shape, np.int8)
        inheritance = Inheritance(relatives.block, relatives.sparse, relatives.lineage, block.rng(self.seed, PURPOSE))
        return inheritance.origins(len(relatives.sparse))[own]


def with_pedigree(cohort: Cohort, seed: int) -> WithRelatives | None:
    """Ready to phase by the checked and the found links, if there are any. It has no blend yet."""
    links = check_links(cohort, seed)
    if links.pedigree or links.dropped.any():
        log.info("%s", links.line())
    return WithRelatives(Mode(), links.pedigree, seed) if links.pedigree else None

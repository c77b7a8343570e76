"""Which of its parents' haplotypes each diploid carries along a block, and what follows for its alleles."""

from dataclasses import replace

import numpy as np

from charf.cohort.block import Block
from charf.cohort.likelihoods import LIKELIHOOD, LOG_LIKELIHOOD, PER_PHRED
from charf.cohort.pedigree import UNKNOWN
from charf.cores import spread, tiles
from charf.family.founders import Founders
from charf.family.lineage import Lineage
from charf.family.recombination import GeneticMap
from charf.kernels.family.peeling import STEPS, Beliefs, Counts, Rates, visit_families
from charf.kernels.simd import SIMD_WIDTH

ROUNDS = 3  # of peeling up and down the pedigree, and then copying the founders' haplotypes
FIRST_NOISE, LEAST_NOISE, NOISE_PRIOR_CALLS = 0.005, 0.001, 30
NOISE_LEARNERS = 400
MISFIT, MOST_MISFIT = 2, 0.002  # times the copying model's mismatches, and the mean of that
SEED_TRUST = 0.8
MOST_MENDING, MENDED = 6, 0.1  # rounds, and the changes for each founder that end them
LARGE_FAMILY, POOR_PHASE = 4, 0.5  # offspring that can phase a founder, and the switches in each that ask for it
DECISIVE = 20 * PER_PHRED
SURE_ORIGIN = 9  # odds


class Inheritance:
    """`block` is evidence, as `flanks.as_evidence` gives it."""

    beliefs: Beliefs
    founders: Founders
    rates: Rates

    def __init__(self, block: Block, sparse: np.ndarray, lineage: Lineage, rng: np.random.Generator) -> None:
        self.lineage, self.markers, self.families = lineage, len(block.dosage), lineage.families()
        self.map, self.downward = GeneticMap(block.sites), np.arange(len(self.families.parents))
        is_typed = lineage.sample != UNKNOWN
        self._start(block, sparse, rng)
        large = np.flatnonzero(lineage.is_founder & is_typed & (lineage.offspring_counts() >= LARGE_FAMILY))
        if np.count_nonzero(self.rates.switch[large] > 0.5) > POOR_PHASE * len(large):
            # What the offspring tell of the phase at their markers helps the population to phase the others.
            self._start(replace(block, phase=self._found_phase(block, large)), sparse, rng)

        learners = rng.permutation(np.flatnonzero(is_typed & ~lineage.is_founder))[:NOISE_LEARNERS]
        meioses = np.count_nonzero(lineage.parents != UNKNOWN, axis=0)
        for _ in range(ROUNDS):
            self.map.learn(self._peel(self.downward[::-1].copy())[0], meioses)
            self._learn_noise(learners)
            spread(self._show_haplotypes, tiles(len(self.founders.members), self.markers))
            self.founders.copy()
            self.map.learn(self._peel(self.downward)[0], meioses)
        # A marker that is out of place shows in the population's model, even if few offspring are typed at it.
        misfit = self.founders.rates.mismatch
        self.noise = self.rates.noise[: self.markers] + misfit * np.float32(min(MISFIT, MOST_MISFIT / misfit.mean()))
        none = np.empty(0, np.uint8)  # half of the memory, which the caller may need
        self.beliefs = self.founders.beliefs = self.beliefs._replace(messages=none, segregation=none, implied=none)

    def _start(self, block: Block, sparse: np.ndarray, rng: np.random.Generator) -> None:
        """Phase the founders, and mend that phase by their offspring before the map can take its errors for its own."""
        self.beliefs = self._first_beliefs(block)
        self.founders, width = Founders(block, sparse, self.lineage, self.beliefs, rng), self.beliefs.copied.shape[2]
        self._seed_untyped_founders()
        self.rates = Rates(
            crossover=np.full((2, width), 0.5, np.float32),
            noise=np.full(width, FIRST_NOISE, np.float32),
            switch=np.pad(self.founders.switch, ((0, 0), (0, width - self.markers)), "edge"),
            likelihood=LIKELIHOOD,
            per_doubling=np.float32(-np.log(2) / LOG_LIKELIHOOD[1]),
        )
        for _ in range(MOST_MENDING):
            if self._peel(self.downward)[1] <= MENDED * len(self.rates.switch):
                break

    def _found_phase(self, block: Block, founders: np.ndarray) -> np.ndarray:
        """As `Block.phase`: of the offspring, and of these founders."""
        phase = self.origins(block.dosage.shape[1])
        _, dam, sire, _ = self.beliefs.posterior[founders, :, : self.markers].swapaxes(0, 1)
        turned = np.logical_xor.accumulate(self.rates.switch[founders, : self.markers] > 0.5, axis=1)
        phase[:, self.lineage.sample[founders]] = ((1 + ((sire > dam) ^ turned)) * (np.abs(sire - dam) > DECISIVE)).T
        return phase if block.phase is None else np.where(block.phase.any(axis=0), block.phase, phase)

    def _show_haplotypes(self, some: slice) -> None:
        rows = self.founders.members[some]
        _, dam, sire, both = self._posterior(self.founders.individual[rows])
        self.founders.set_haplotypes(rows, np.stack([sire + both, dam + both], axis=1))

    def _first_beliefs(self, block: Block) -> Beliefs:
        assert block.likelihood is not None
        count, width = len(self.lineage), -(-self.markers // SIMD_WIDTH) * SIMD_WIDTH
        evidence, typed = np.zeros((count, 3, width), np.uint8), np.flatnonzero(self.lineage.sample != UNKNOWN)
        for rows in tiles(len(typed), width):
            likelihood = block.likelihood[:, self.lineage.sample[typed[rows]]]
            evidence[typed[rows], :, : self.markers] = likelihood.transpose(1, 2, 0)
        return Beliefs(
            evidence,
            anterior=np.zeros((count, 4, width), np.uint8),
            posterior=np.zeros((count, 4, width), np.int16),
            messages=np.zeros((len(self.families.parents), 2, 4, width), np.uint8),
            segregation=np.zeros((count, 4, width), np.uint8),
            copied=np.zeros((count, 2, width), np.uint8),
            implied=np.zeros((count, 2, width), np.uint8),
        )

    def _seed_untyped_founders(self) -> None:
        """Nothing tells their haplotypes apart, so the first starts out like their best typed offspring."""
        lineage, beliefs = self.lineage, self.beliefs
        child, side = np.nonzero(np.append(lineage.is_founder & (lineage.sample == UNKNOWN), False)[lineage.parents])
        best = np.argsort(-beliefs.evidence[child].sum(axis=(1, 2), dtype=np.int64), kind="stable")
        parent, first = np.unique(lineage.parents[child, side][best], return_index=True)
        none, one, two = LIKELIHOOD[beliefs.evidence[child[best[first]]]].transpose(1, 0, 2)
        frequency = (beliefs.copied[parent, 1] + np.float32(0.5)) / (STEPS + 1)
        ones = frequency * (one + frequency * (two - one))
        allele = ones / (ones + (1 - frequency) * (none + frequency * (one - none)))
        beliefs.copied[parent, 1] = STEPS * (frequency + SEED_TRUST * (allele - frequency))

    def _peel(self, order: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the expected crossovers, and how many switches in the founders' phase were mended."""
        rates = self.rates
        rates.crossover[:, : self.markers] = self.map.crossover
        crossovers, switches = counts = Counts(np.zeros_like(rates.crossover), np.zeros_like(rates.switch))
        visit_families(order, self.families, self.beliefs, rates, counts)
        mended = sum(_mend_phase(rates.switch[rows], switches[rows]) for rows in tiles(*switches.shape))
        return crossovers[:, : self.markers], mended

    def _learn_noise(self, learners: np.ndarray) -> None:
        """A marker that is badly typed or out of place would otherwise make crossovers on both sides."""
        noise, own = self.rates.noise, LIKELIHOOD.take(self.beliefs.evidence[learners]).transpose(1, 0, 2)
        prior, has_evidence = self._prior(learners), own.min(axis=0) < 1
        noisy, inherited = noise * own.mean(axis=0), (prior * own[[0, 1, 1, 2]]).sum(axis=0)
        counts, calls = (noisy / (noisy + inherited) * has_evidence).sum(axis=0), has_evidence.sum(axis=0)
        usual = counts.sum() / (calls.sum() + 1)
        noise[:] = np.clip((counts + NOISE_PRIOR_CALLS * usual) / (calls + NOISE_PRIOR_CALLS), LEAST_NOISE, 0.5)

    def _prior(self, individuals: np.ndarray) -> np.ndarray:
        """Ordered genotypes x individuals x padded markers, from everything but each call's own evidence."""
        return _probabilities((self.beliefs.posterior[individuals] + self.beliefs.anterior[individuals]).swapaxes(0, 1))

    def _posterior(self, individuals: np.ndarray) -> np.ndarray:
        """Ordered genotypes x individuals x markers."""
        own = LIKELIHOOD.take(self.beliefs.evidence[individuals]).swapaxes(0, 1)
        weights = self._prior(individuals) * (own + self.rates.noise * own.mean(axis=0))[[0, 1, 1, 2]]
        return (weights / weights.sum(axis=0))[:, :, : self.markers]

    def dosage_prior(self, marker: np.ndarray, individual: np.ndarray) -> np.ndarray:
        """Dosages x calls, without each call's own evidence."""
        width, noise = len(self.rates.noise), self.noise[marker]
        places = 4 * width * individual + marker + width * np.arange(4)[:, None]
        none, dam, sire, both = _probabilities(self.beliefs.posterior.take(places) + self.beliefs.anterior.take(places))
        return (np.stack([none, dam + sire, both]) + noise / 3) / (1 + noise)

    def origins(self, sample_count: int) -> np.ndarray:
        """As `Block.phase`, were the calls heterozygous: 1 where the allele is surely the sire's, 2 the dam's."""
        lineage, origins = self.lineage, np.zeros((sample_count, self.markers), np.int8)
        offspring = np.flatnonzero((lineage.sample != UNKNOWN) & ~lineage.is_founder & ~lineage.doubled)
        for rows in tiles(len(offspring), self.markers):
            _, dam, sire, _ = self._prior(offspring[rows])[:, :, : self.markers]
            origins[lineage.sample[offspring[rows]]] = (sire > SURE_ORIGIN * dam) + 2 * (dam > SURE_ORIGIN * sire)
        return origins.T


def _probabilities(penalties: np.ndarray) -> np.ndarray:
    weights = LIKELIHOOD.take(penalties - penalties.min(axis=0), mode="clip")
    return weights / weights.sum(axis=0)


def _mend_phase(switch: np.ndarray, log_ratio: np.ndarray) -> int:
    """Where a founder's offspring all cross over at once, it is its phase that is wrong.

    They may not tell the place exactly, so only the likeliest marker of each stretch is changed.
    """
    support = np.where(switch > 0.5, -log_ratio, log_ratio)
    gain = support + np.log2(switch / (1 - switch))  # the prior is against a switch, whether it has been made or not
    stretch = np.flatnonzero((support > 1) | (gain > 0))
    run = np.cumsum(np.diff(stretch, prepend=-2) > 1)
    best = stretch[np.lexsort((-gain.flat[stretch], run))][np.diff(run, prepend=0) > 0]
    best = best[gain.flat[best] > 0]
    switch.flat[best] = 1 - switch.flat[best]
    return len(best)

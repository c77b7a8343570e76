"""Haplotypes as mosaics of each other, estimated in rounds from three parts: states, an emission and rates.

Alleles stay probabilities throughout. Rounded or sampled ones would be copied back and forth between relatives until
they looked certain.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from charf.cohort.block import Block
from charf.cores import spread
from charf.hmm import pooling
from charf.hmm.clusters import Fits
from charf.hmm.emission import Observations, Settled
from charf.hmm.rates import LearntRates
from charf.hmm.sparse import DenseHaplotypes, Sweeps
from charf.hmm.states import CohortPbwt
from charf.kernels.hmm.alleles import CERTAIN, Parameters, lay_out_states
from charf.kernels.hmm.haploid import SUMMARIES, Posterior, copy_alleles
from charf.kernels.simd import SIMD_WIDTH

SUBSETS = 8
LEARNING_ROUNDS = 4
TASK_CALLS = 40_000
WIDE_SWITCHES = 2  # times those among few and well-chosen states
SHARP = 1  # the summary that weighs the states by their plain posterior


@dataclass(frozen=True)
class Rounds:
    burn_in: int
    kept: int  # whose posteriors are averaged
    states: int  # a multiple of SIMD_WIDTH
    interval: float  # the length of the diploid model's intervals, in expected switches
    learners: int = 256  # samples from which a round learns the rates
    starts: int = 1  # of `phase`, each from a first guess of its own, since relatives hold each other in one phase
    wide: int = (
        0  # the states of one more round of `phase`, which keeps the phase and finds donors that the rest missed
    )


@dataclass(frozen=True)
class Phased:
    summaries: np.ndarray  # as in `Posterior`, of the missing calls; then those of the wide round and the clusters
    rows: np.ndarray  # the row of each missing call, in the order of `np.nonzero`
    alleles: np.ndarray  # uint8, samples x 2 x markers, as the kernels hold them
    inbred: np.ndarray  # per sample
    switch: np.ndarray  # per marker, as learnt
    mismatch: np.ndarray


def average(results: Iterable[tuple[Phased, np.ndarray]], missing: np.ndarray) -> Phased:
    """Of runs with the markers in other orders, which are given. The haplotypes are those of the last."""
    place, summaries, count = missing.cumsum(dtype=np.uint32).reshape(missing.shape) - 1, np.zeros(0, np.float32), 0
    for phased, order in results:
        summaries = summaries if count else np.zeros_like(phased.summaries)
        summaries[place[order][missing[order]]] += phased.summaries[phased.rows]
        count, back = count + 1, np.argsort(order)
    summaries /= count
    rates = phased.switch[back], phased.mismatch[back]
    return Phased(
        summaries, np.arange(len(summaries), dtype=np.uint32), phased.alleles[..., back], phased.inbred, *rates
    )


def phase(
    block: Block,
    sparse: np.ndarray,
    rounds: Rounds,
    sweeps: Sweeps,
    rng: np.random.Generator,
    guess: np.ndarray | None = None,
    pools: Fits | None = None,
) -> Phased:
    """The samples marked `sparse` come last and are never copied: they hold little but what they copied."""
    emission, rates = Observations(block, guess), LearntRates(block.sites)
    emission.part_unfixed()
    alleles, keys = emission.first_guess(rng)
    missing, inbred, markers = emission.missing, emission.copies == 1, len(block.dosage)
    model = LiStephens(CohortPbwt(alleles, keys, emission.copies, ~sparse), emission, rates, alleles, missing, rng)
    model.summaries = np.zeros((len(model.summaries), SUMMARIES + bool(rounds.wide) + bool(pools), 2), np.float32)
    if inbred[~sparse].mean() > 0.75:  # they have no phase to settle in, and can afford more states without their pairs
        rounds = replace(rounds, states=2 * rounds.states, starts=1)
    phases = []
    for start in range(rounds.starts):
        if start:
            alleles[:], keys[:] = emission.first_guess(rng)
        for is_kept in model.each_round(np.flatnonzero(~sparse), rounds, SUBSETS, 0 if start else LEARNING_ROUNDS):
            if is_kept:
                phases.append(np.packbits(alleles > CERTAIN // 2 + 1, axis=2, bitorder="little"))
    model.summaries /= rounds.starts
    model.summaries[:, SUMMARIES:] = model.summaries[:, SHARP, None]
    is_sure = block.in_doubt().mean() < 0.5  # the next two heed sure calls alone, and denoising leaves none
    if rounds.wide and is_sure:
        wide = LiStephens(model.states, Settled(emission, alleles), rates, alleles, missing, rng)
        rates.scale(WIDE_SWITCHES, 1)
        wide.states.note(np.flatnonzero(~sparse))
        wide.run(np.flatnonzero(~sparse), Rounds(0, 1, rounds.wide, 0), 1, 0)
        rates.scale(1 / WIDE_SWITCHES, 1)
        model.summaries[:, SUMMARIES] = wide.summaries[:, SHARP]
        del wide
    if sparse.any():
        used = (np.arange(2) < emission.copies[:, None]) & ~sparse[:, None]
        _copy_sparse(model, np.flatnonzero(sparse), DenseHaplotypes(phases, used, emission.frequency, rates, sweeps))
    if pools and is_sure:
        covered, genotypes = pooling.predict(phases, emission, ~sparse, rates, pools, rng)
        model.summaries[covered, -1] = genotypes @ np.array([[0, 0], [1, 0], [2, 1]], np.float32)
    gap_markers = np.broadcast_to(np.arange(markers, dtype=np.min_scalar_type(markers)), missing.shape)
    rows = np.argsort(gap_markers[missing], kind="stable").astype(np.uint32)
    return Phased(model.summaries, rows, alleles[:, :, :markers], inbred, rates.switch[:-1], rates.mismatch)


def _copy_sparse(model: "LiStephens", samples: np.ndarray, donors: DenseHaplotypes) -> None:
    """Set their alleles, and every summary of their gaps to the one that they have."""
    emission, seed = model.emission, int(model.rng.integers(2**61))

    def copy(sample: int) -> None:
        calls, gaps = emission.calls[sample], emission.missing[sample]
        alleles, summary = donors.copy(calls, emission.copies[sample] == 1, seed + (int(sample) << 36))
        emission.combine(np.array([sample]), alleles[None], model.alleles[sample : sample + 1])
        summaries = model.summaries[model.first_row[sample] : model.first_row[sample + 1]]
        summaries[:], summaries[:, SUMMARIES - 1] = summary.T[gaps, None], (2, 1)

    spread(copy, samples)


class Emission(Protocol):
    """As `Observations`."""

    copies: np.ndarray
    uncertain: np.ndarray

    def emit(
        self, samples: np.ndarray, state_alleles: np.ndarray, parameters: Parameters, seeds: np.ndarray
    ) -> np.ndarray: ...
    def combine(self, samples: np.ndarray, copied: np.ndarray, alleles: np.ndarray) -> None: ...


AnEmission = TypeVar("AnEmission", bound=Emission)


@dataclass
class LiStephens(Generic[AnEmission]):
    """Threads call its parts at once, each for a few samples."""

    states: CohortPbwt
    emission: AnEmission
    rates: LearntRates
    alleles: np.ndarray  # uint8, samples x 2 x padded markers: a first guess, which is updated in place
    targets: np.ndarray  # bool, samples x markers: the uncertain calls whose posterior is summarised
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.first_row = np.concatenate([[0], np.count_nonzero(self.targets, axis=1).cumsum()])
        self.summaries = np.zeros((self.first_row[-1], SUMMARIES, 2), np.float32)
        self.updated = np.arange(0)

    def run(self, samples: np.ndarray, rounds: Rounds, subsets: int, learning_rounds: int) -> None:
        for _ in self.each_round(samples, rounds, subsets, learning_rounds):
            pass

    def each_round(self, samples: np.ndarray, rounds: Rounds, subsets: int, learning_rounds: int) -> Iterator[bool]:
        """Run them one by one, and say after each whether it is kept.

        A subset sees what the subsets before it found, which converges faster than updating all at once.
        """
        if not len(samples):
            return
        states = min(rounds.states, -(-self.states.available // SIMD_WIDTH) * SIMD_WIDTH)
        kept = np.linspace(1, 2, rounds.kept)  # later rounds know more
        for number, weight in enumerate([0.0] * rounds.burn_in + (kept / kept.sum()).tolist()):
            switch, seed = self.rates.switch, int(self.rng.integers(2**61))
            parameters = Parameters(switch, switch.cumsum(dtype=float), self.rates.mismatch, rounds.interval)
            learners = rounds.learners // subsets if number < learning_rounds else 0
            groups = np.array_split(self.rng.permutation(samples), min(subsets, len(samples)))
            by_subset = [self._update(subset, parameters, states, weight, learners, seed) for subset in groups]
            if counts := [(events, copies) for tasks in by_subset for events, copies in tasks if events.size]:
                events, haplotypes = zip(*counts, strict=True)
                self.rates.learn(np.sum(events, axis=0), sum(haplotypes))
            yield weight > 0

    def _update(
        self, subset: np.ndarray, parameters: Parameters, states: int, weight: float, learners: int, seed: int
    ) -> list[tuple[np.ndarray, int]]:
        """Return the events counted in about `learners` samples, and their number of haplotypes, by task."""
        self.states.prepare(self.updated, self.rates.mean_switch, self.rng)
        words, alleles, markers = self.states.haplotypes.view(np.uint32), self.alleles[subset], self.targets.shape[1]
        size = max(1, TASK_CALLS // markers)

        def update(start: int) -> tuple[np.ndarray, int]:
            samples = subset[start : start + size]
            seeds = seed + (samples << 36)  # the low bits count a sample's draws
            state_alleles = np.empty((len(samples), words.shape[1], states), np.uint32)
            lay_out_states(self.states.choose(samples, states, seeds), words, state_alleles)
            events = np.zeros((2, markers if start < learners else 0), np.float32)
            self.revise(samples, state_alleles, parameters, seeds, weight, events, alleles[start : start + size])
            return events, self.emission.copies[samples].sum()

        counts = spread(update, range(0, len(subset), size))
        self.alleles[subset], self.updated = alleles, subset
        return counts

    def revise(
        self,
        samples: np.ndarray,
        state_alleles: np.ndarray,
        parameters: Parameters,
        seeds: np.ndarray,
        weight: float,
        events: np.ndarray,
        alleles: np.ndarray,
    ) -> None:
        """Set the `alleles` of a few samples from their states."""
        own = self.emission.emit(samples, state_alleles, parameters, seeds)
        copies, uncertain = self.emission.copies[samples], self.emission.uncertain[samples]
        posterior = Posterior(np.empty_like(own), self.summaries, self.first_row[samples], weight, events)
        passes = np.empty((2, own.shape[2], state_alleles.shape[2]), np.float32)
        copy_alleles(own, copies, uncertain, self.targets[samples], state_alleles, parameters, passes, posterior)
        self.emission.combine(samples, posterior.copied, alleles)

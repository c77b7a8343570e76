"""Where the errors in filled gaps come from, on simulated cohorts whose haplotypes are known.

The haplotype model runs as it is, and is then given more and more of the truth. Errors are in percent.
"""

import argparse
from typing import NamedTuple

import numpy as np
from phase import simulate

from charf import methods
from charf.cohort.block import Block
from charf.cohort.markers import Cohort
from charf.cohort.source import MatrixSource
from charf.cores import use_cores
from charf.hmm.emission import Observations
from charf.hmm.model import LEARNING_ROUNDS, SHARP, SUBSETS, LiStephens
from charf.hmm.rates import LearntRates
from charf.hmm.states import CohortPbwt
from charf.kernels.hmm.alleles import CERTAIN, Parameters
from charf.kernels.hmm.haploid import forward_backward
from charf.methods.blend.effort import FULL

HIDDEN = 0.1
FOLDS = 20  # of the samples; the others have their true haplotypes meanwhile


class Population(NamedTuple):
    history: str  # one of those of `phase.simulate`
    samples: int
    markers: int
    thinning: int  # every so many simulated markers are typed
    inbred: bool = False


POPULATIONS = {
    "cattle": Population("herd", 500, 400, 12),
    "maize": Population("herd", 246, 1_000, 6, inbred=True),
    "people": Population("sequence", 400, 1_500, 1),
}


def genotypes(total: np.ndarray, both: np.ndarray, inbred: bool) -> np.ndarray:
    return 2 * (total > 1) if inbred else np.argmax([1 - total + both, total - 2 * both, both], axis=0)


class TruePhase(Observations):
    truth: np.ndarray

    def emit(self, samples: np.ndarray, *_: object) -> np.ndarray:
        return np.where(self.missing[samples, None], 0.5, self.truth[samples]).astype(np.float32)


def among_true_haplotypes(block: Block, truth: np.ndarray, rates: LearntRates, own_phase: bool) -> np.ndarray:
    """The summaries of the gaps, by sample."""
    rng, emission = np.random.default_rng(0), (TruePhase if own_phase else Observations)(block)
    emission.truth, summaries = truth, 0
    for fold in np.array_split(np.arange(len(truth)), FOLDS):
        (alleles, keys), others = emission.first_guess(rng), ~np.isin(np.arange(len(truth)), fold)
        alleles[others, :, : truth.shape[2]] = truth[others] * np.uint8(CERTAIN)
        states = CohortPbwt(alleles, keys, emission.copies, others)
        states.note(np.flatnonzero(others))
        rounds = LiStephens(states, emission, rates, alleles, emission.missing, rng)
        rounds.run(fold, FULL.dense, 1, 0)
        summaries += rounds.summaries[:, SHARP]
    return summaries


def from_every_haplotype(block: Block, truth: np.ndarray, rates: LearntRates) -> np.ndarray:
    """The same with the true phase, and with all the other haplotypes as states."""
    samples, _, markers = truth.shape
    donors = np.zeros((-2 * samples // 16 * -16, -markers // 4 * -4), np.uint8)
    parameters = Parameters(rates.switch, rates.switch.cumsum(dtype=float), rates.mismatch, 0.1)
    passes, summaries = np.empty((2, markers, len(donors)), np.float32), []
    for sample, gaps in enumerate(block.dosage.T < 0):
        others = np.delete(truth, sample, axis=0).reshape(-1, markers)
        donors[:, :markers] = np.resize(others, (len(donors), markers)) * np.uint8(CERTAIN)
        words, means = np.ascontiguousarray(donors.view(np.uint32).T), []
        for own in truth[sample]:
            forward_backward(np.where(gaps, 0.5, own).astype(np.float32), words, parameters, passes)
            posterior = passes[0, gaps] * passes[1, gaps]
            means.append((posterior * donors.T[:markers][gaps]).sum(axis=1) / posterior.sum(axis=1) / CERTAIN)
        summaries.append(np.column_stack([np.sum(means, axis=0), np.prod(means, axis=0)]))
    return np.concatenate(summaries)


def as_it_is(block: Block, rates: LearntRates) -> np.ndarray:
    """The summaries of the gaps, by sample. It learns the `rates`."""
    rng, emission, everyone = np.random.default_rng(0), Observations(block), np.ones(block.dosage.shape[1], bool)
    alleles, keys = emission.first_guess(rng)
    rounds = LiStephens(
        CohortPbwt(alleles, keys, emission.copies, everyone), emission, rates, alleles, emission.missing, rng
    )
    rounds.run(np.flatnonzero(everyone), FULL.dense, SUBSETS, LEARNING_ROUNDS)
    return rounds.summaries[:, SHARP]


def errors(truth: np.ndarray, position: np.ndarray, inbred: bool, seed: int) -> list[float]:
    """`truth` is samples x 2 x markers."""
    dosage = truth.sum(axis=1).T
    hidden = np.random.default_rng([seed, 1]).random(dosage.shape) < HIDDEN
    cohort = Cohort(MatrixSource(np.where(hidden, -1, dosage), position=position))
    block = cohort.read(*cohort.spans)
    blend = methods.fit(cohort, methods.MethodSettings()).predict(block, hidden).probability
    rates = LearntRates(block.sites)
    summaries = [
        as_it_is(block, rates),
        among_true_haplotypes(block, truth, rates, own_phase=False),
        among_true_haplotypes(block, truth, rates, own_phase=True),
        from_every_haplotype(block, truth, rates),
    ]
    wrong = [genotypes(*each.T, inbred) != dosage.T[hidden.T] for each in summaries]
    return [100 * each.mean() for each in (blend.argmax(axis=1) != dosage[hidden], *wrong)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("populations", nargs="*", default=list(POPULATIONS), help=", ".join(POPULATIONS))
    parser.add_argument("--errors", nargs="+", type=float, default=[0, 0.002], help="shares of wrong calls")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Cohort | Wrong calls | `blend` | Haplotypes alone | Others known | Own phase too | Every donor |")
    print("| --- " * 7 + "|")
    with use_cores(1):
        for name in arguments.populations:
            history, samples, markers, thinning, inbred = POPULATIONS[name]
            alleles, position = (
                each[::thinning] for each in simulate(history, samples, markers * thinning, arguments.seed)
            )
            for error in arguments.errors:
                wrong = np.random.default_rng(arguments.seed).random(alleles.shape) < (error if inbred else error / 2)
                truth = (alleles ^ wrong).astype(np.int8).transpose(1, 2, 0)[:, [0, int(not inbred)]]
                cells = [f"{each:.3g}" for each in errors(truth, position, inbred, arguments.seed)]
                print("|", " | ".join([name.title(), f"{error:.1%}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

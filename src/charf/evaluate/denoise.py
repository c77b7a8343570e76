"""Find observed calls that the model finds very improbable when it has to predict them without seeing them.

Where the model is surest, a call that contradicts it is taken to be a genotyping error, and that gives the rate of each
kind of error. Among less sure predictions, contradictions above that rate are the model's own mistakes. A call is
listed when errors make up most of the contradictions that are like it.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from charf.engine.cohort import StoreCohort
from charf.engine.schedule import each_block
from charf.evaluate import results
from charf.evaluate.hiding import HiddenStore, Tile, count_alleles
from charf.evaluate.outcomes import by_shape, hidden_fills, true_genotypes
from charf.evaluate.text import site_columns, write_facts, write_table
from charf.files import published
from charf.io.fills import Fills, FillStore
from charf.io.store import Store
from charf.methods import MethodSettings, fit
from charf.methods.seam import Model, Span

FOLD_STREAM = 102
HIGHEST_PROBABILITY = 0.02  # of a listed call
FEWEST_CARRIERS = 4  # a rarer allele cannot be told from an error
SUREST_SHARE = 0.2  # of the predictions, which show the rate of errors
LEAST_ERROR_CHANCE = 0.5
KINDS = 4  # one allele differs or more, and the call is homozygous or not
EDGES = np.geomspace(1e-7, 1, 85)


@dataclass(frozen=True)
class Evidence:
    """By kind and probability: the genotypes that the model voted against, and how many of them were observed."""

    chances: np.ndarray
    observed: np.ndarray
    suspects: Fills  # the model's probabilities for improbable observed calls
    genotype: np.ndarray  # per suspect, the place in GP of the observed call
    cell: np.ndarray  # and its place in the two tables


def _fold(number: int, folds: int, tile: Tile, rng: np.random.Generator) -> np.ndarray:
    """Each sample loses one of every `folds` consecutive markers, so that a hidden call keeps its neighbours."""
    samples = tile.known.shape[1]
    groups = -(-len(tile.known) // folds)
    turns = (
        np.arange(folds, dtype=np.int8)[:, None] + rng.integers(folds, size=(groups, 1, samples), dtype=np.int8)
    ) % folds
    return turns.reshape(-1, samples)[: len(tile.known)] == number


def gather_evidence(store: Store, settings: MethodSettings, folds: int) -> Evidence:
    stores = [
        HiddenStore(store, partial(_fold, number, folds), (settings.seed, FOLD_STREAM)) for number in range(folds)
    ]
    model = fit(stores[0].cohort(), settings)

    def examine(span: Span) -> Evidence:
        return _joined([_examine(hidden, model, span) for hidden in stores])

    return _joined(each_block(examine, StoreCohort(store).spans, store.sample_count, "Checking observed calls"))


def _examine(store: HiddenStore, model: Model, span: Span) -> Evidence:
    truth, hidden = store.reveal(span.start, span.stop)
    fills = hidden_fills(store.cohort().fill(model, span), span.start, hidden)
    carriers = _carriers(truth)
    parts = []
    for calls, genotypes, probability in by_shape(fills, store.allele_count):
        true, best = true_genotypes(fills, calls, truth), probability.argmax(axis=1)
        cell = _kinds(genotypes, best) * len(EDGES) + np.searchsorted(EDGES[:-1], probability)
        testable = carriers[:, np.minimum(genotypes, carriers.shape[1] - 1)].min(axis=2) >= FEWEST_CARRIERS
        against = testable[fills.variant[calls] - span.start] & (np.arange(len(genotypes)) != best[:, None])
        own = np.arange(len(calls)), true
        suspect = against[own] & (probability[own] <= HIGHEST_PROBABILITY)
        chances, observed = (
            np.bincount(cells, minlength=KINDS * len(EDGES)) for cells in (cell[against], cell[own][against[own]])
        )
        parts.append(Evidence(chances, observed, fills.take(calls[suspect]), true[suspect], cell[own][suspect]))
    return _joined(parts)


def _carriers(tile: Tile) -> np.ndarray:
    """Variants x alleles: how many samples carry each. A last column of zeros stands for the alleles never seen."""
    alleles = range(int(tile.genotypes.max(initial=0)) + 2)
    return np.column_stack([np.count_nonzero(count_alleles(tile.genotypes == allele), axis=1) for allele in alleles])


def _kinds(genotypes: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Calls x genotypes: the kind of error that turns each call's best genotype into another."""
    in_use, index = np.unique(best, return_inverse=True)
    several = np.count_nonzero(genotypes[in_use, None] != genotypes, axis=2) > 1
    return (2 * several + (genotypes[:, 0] != genotypes[:, -1]))[index]


def _joined(parts: list[Evidence]) -> Evidence:
    none, empty = np.zeros(KINDS * len(EDGES), int), np.empty(0, int)
    return Evidence(
        sum((part.chances for part in parts), none),
        sum((part.observed for part in parts), none),
        Fills.concatenate([part.suspects for part in parts]),
        np.concatenate([empty, *(part.genotype for part in parts)]),
        np.concatenate([empty, *(part.cell for part in parts)]),
    )


def error_chances(chances: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """For one kind, by probability: the chance that an observed contradiction is a genotyping error."""
    from scipy.optimize import isotonic_regression

    result, used = np.zeros(len(chances)), np.flatnonzero(chances)
    if len(used):
        surest = used[: 1 + np.searchsorted(chances[used].cumsum(), SUREST_SHARE * chances.sum())]
        error_rate = observed[surest].sum() / chances[surest].sum()
        rates = isotonic_regression(observed[used] / chances[used], weights=chances[used]).x
        result[used] = error_rate / np.maximum(rates, max(error_rate, 1e-12))
    return result


def denoise(store: Store, settings: MethodSettings, folds: int, folder: Path) -> int:
    """Write the suspect calls, and the corrections that `charf export` can apply. Returns their number."""
    corrections = folder / results.CORRECTIONS
    evidence = gather_evidence(store, settings, folds)
    tables = zip(evidence.chances.reshape(KINDS, -1), evidence.observed.reshape(KINDS, -1), strict=True)
    chance = np.concatenate([error_chances(*pair) for pair in tables])[evidence.cell]
    order = np.lexsort((evidence.suspects.sample, evidence.suspects.variant))
    listed = order[chance[order] >= LEAST_ERROR_CHANCE]
    suspects = evidence.suspects.take(listed)

    (folder / results.DENOISE_FACTS).unlink(missing_ok=True)
    with published(corrections) as draft:
        FillStore(draft).write(0, store.variant_count, suspects)
    table = _describe(store, suspects, evidence.genotype[listed]) | {"error_probability": chance[listed]}
    write_table(table, folder / results.SUSPECT_CALLS)
    facts = {"suspect_calls": len(listed), "observed_calls": sum(store.ploidy_counts.values()), "folds": folds}
    write_facts(facts, store, folder / results.DENOISE_FACTS)
    return len(listed)


def _describe(store: Store, suspects: Fills, genotype: np.ndarray) -> dict[str, np.ndarray]:
    observed, likely = np.empty((2, len(suspects)), object)
    likely_probability = np.empty(len(suspects))
    for calls, genotypes, probability in by_shape(suspects, store.allele_count):
        names = np.array(["/".join(map(str, alleles)) for alleles in genotypes])
        observed[calls], likely[calls] = names[genotype[calls]], names[probability.argmax(axis=1)]
        likely_probability[calls] = probability.max(axis=1)
    return site_columns(store, suspects.variant) | {
        "sample": np.array(store.samples, object)[suspects.sample],
        "observed": observed,
        "likely": likely,
        "observed_probability": suspects.probability[suspects.offset[:-1] + genotype],
        "likely_probability": likely_probability,
    }

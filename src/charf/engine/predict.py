"""From a model's predictions of markers to the probabilities of genotypes, for any ploidy and number of alleles."""

import math
from typing import NamedTuple

import numpy as np

from charf.cohort.block import Block
from charf.cohort.frequencies import with_drawn_calls
from charf.cohort.likelihoods import LIKELIHOOD
from charf.cohort.markers import Cohort, Markers, unscaling_matrix
from charf.cohort.spans import Span
from charf.genotypes import MISSING, PADDING, by_shape, count_alleles, genotype_count, genotype_index, genotypes_of
from charf.io.fills import Fills
from charf.methods.common.folds import in_folds
from charf.methods.interface import FollowsFamilies, Model, WeighsReads
from charf.methods.mode import Mode
from charf.probability import normalised, softmax

COMPOSED_AT_ONCE = 1_000_000  # probabilities
FOLDS = 4  # in which a method that takes only calls predicts those in doubt
DRAWS = 7_003  # keeps these draws apart from any others
FITTING_ROUNDS = 24
FLOOR = 1e-7  # leaves a half call a genotype even where the method ruled out its known allele


class Imputed(NamedTuple):
    fills: Fills  # the posterior of every gap, and of every observed call that its own reads leave in doubt
    misfits: np.ndarray  # the variants whose reads fit no genotypes, in rising order


def predict_span(cohort: Cohort, model: Model, span: Span) -> Fills:
    return impute_span(cohort, model, span).fills


def impute_span(cohort: Cohort, model: Model, span: Span) -> Imputed:
    """A posterior is the model's prediction times the call's own likelihood."""
    cohort = cohort.with_library(model.library) if isinstance(model, WeighsReads) else cohort
    model = model.along(cohort) if isinstance(model, FollowsFamilies) else model
    genotypes = cohort.source.read(*span.with_halo(model.halo))
    block, markers = cohort.encode(span, genotypes)
    start, wanted, misfits = genotypes.start, genotypes.gaps, np.empty(0, np.int64)
    if block.read_model:
        wanted = wanted | (genotypes.known & (block.dosage[markers.first[:-1]] == MISSING))
        misfits = np.unique(block.sites.variant[block.core][block.read_model.misfit[block.core]])
    wanted[: span.start - start] = wanted[span.stop - start :] = False
    places = np.flatnonzero(wanted)
    calls = genotypes.alleles.reshape(wanted.size, -1).take(places, axis=0)
    np.minimum(calls, MISSING, out=calls, where=genotypes.known.take(places)[:, None])  # they were only guesses
    targets = wanted if len(markers.row) == len(wanted) else wanted[markers.row]
    del genotypes, wanted  # the method may need their memory
    if not len(places):
        return Imputed(Fills.empty(), misfits)

    predicted = (
        model.predict(block, targets).probability if block.likelihood is None else _posterior(model, block, targets)
    )
    row, sample = np.divmod(places, cohort.sample_count)
    allele_count = cohort.source.allele_count[start : span.stop].astype(np.int64)[row]
    fills = Fills(row + start, sample, *_genotype_probabilities(predicted, markers, row, calls, allele_count))
    return Imputed(fills, misfits)


def _posterior(model: Model, block: Block, targets: np.ndarray) -> np.ndarray:
    """No method is asked for a gap that its reads settle, or at a marker whose reads fit no genotypes."""
    assert block.likelihood is not None
    assert block.read_model
    misfit = block.any_marker(block.read_model.misfit[:, None])
    asked, alone = (targets & (block.dosage == MISSING) & kind for kind in (~misfit, misfit))
    parts = [(alone, Mode().predict(block, alone).probability)] if alone.any() else []
    parts += [(asked, _prior(model, block.without_misfits(), asked))] if asked.any() else []
    prior = np.ones((np.count_nonzero(targets), block.ploidy + 1), np.float32)
    for calls, predicted in parts:
        prior[calls[targets]] = predicted + np.float32(FLOOR)
    return normalised(prior * LIKELIHOOD.take(block.likelihood_of(targets)))


def _prior(model: Model, block: Block, targets: np.ndarray) -> np.ndarray:
    if isinstance(model, WeighsReads):
        return model.predict(block, targets).probability
    rng = block.rng(0, DRAWS)
    drawn = with_drawn_calls(block, rng)
    return in_folds(lambda fold: model.predict(drawn.hide(fold), fold).probability, drawn, targets, FOLDS, rng)


def _genotype_probabilities(
    predicted: np.ndarray, markers: Markers, row: np.ndarray, calls: np.ndarray, allele_count: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ploidy of each call, and ragged probabilities over its genotypes as offsets and values."""
    working = predicted.shape[1] - 1
    ploidy, half = count_alleles(calls != PADDING), count_alleles(calls >= 0) > 0
    plain = (allele_count == 2) & (ploidy == working) & ~half
    if plain.all():
        return ploidy, np.arange(len(calls) + 1) * (working + 1), np.asarray(predicted, np.float32).ravel()

    offset = np.concatenate([[0], genotype_count(allele_count, ploidy).cumsum()])
    probability = np.zeros(offset[-1], np.float32)
    # `predicted` holds all the targets of one marker, then those of the next.
    marker_count = np.diff(markers.first)
    target_count = np.bincount(row, minlength=len(marker_count))
    surplus = (marker_count - 1) * target_count
    first_target = np.arange(len(row)) + (surplus.cumsum() - surplus)[row]

    probability[offset[:-1][plain, None] + np.arange(working + 1)] = predicted[first_target[plain]]
    probability[offset[:-1][allele_count == 1]] = 1
    others = np.flatnonzero(~plain & (allele_count > 1))
    for alike, genotypes in by_shape(np.maximum(marker_count[row[others]], 2), ploidy[others]):
        size = max(1, COMPOSED_AT_ONCE // len(genotypes))
        for some in np.split(others[alike], range(size, len(alike), size)):
            rows, count = row[some], int(marker_count[row[some[0]]])
            in_use = markers.alleles_in_use(rows, count)
            known = (calls[some, :, None] == in_use[:, None, :]).sum(axis=1)
            marginals = predicted[first_target[some, None] + target_count[rows, None] * np.arange(count)]
            places = genotype_index(in_use[:, genotypes])
            probability[offset[some, None] + places] = compose(marginals, known, genotypes.shape[1])
    return ploidy, offset, probability


def compose(predicted: np.ndarray, known: np.ndarray, ploidy: int) -> np.ndarray:
    """Probabilities over `genotypes_of` the alleles in use, for calls of one ploidy.

    `predicted` is calls x markers x dosages at the working ploidy: one marker for the second of two alleles, or one
    for each of more. `known` is calls x alleles, the copies that a half call is known to hold.
    """
    marginals = predicted @ unscaling_matrix(predicted.shape[2] - 1, ploidy) + FLOOR
    allele_count = known.shape[1]
    copies = (genotypes_of(allele_count, ploidy)[:, :, None] == np.arange(allele_count)).sum(axis=1)
    joint = marginals[:, 0] if allele_count == 2 else _fit_marginals(marginals, copies)
    half = np.flatnonzero(known.any(axis=1))
    if len(half):  # weigh each genotype by the ways in which its known alleles can be drawn from it
        ways = np.array([[math.comb(held, drawn) for drawn in range(ploidy + 1)] for held in range(ploidy + 1)])
        for allele in range(allele_count):
            joint[half] *= ways[copies[:, allele], known[half, allele, None]]
    return normalised(joint)


def _fit_marginals(marginals: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Iterative proportional fitting, from the genotypes of independent alleles at the predicted frequencies.

    Markers are predicted one by one, so their marginals may fit no distribution. Scaling to all of them at once, in
    short steps, settles between them and favours no allele.
    """
    call_count, allele_count, levels = marginals.shape
    frequency = marginals @ np.arange(levels) / (levels - 1)
    orders = -np.array([math.lgamma(count + 1) for count in range(levels)])[copies].sum(axis=1)
    logarithm = np.log(frequency) @ copies.T + orders
    wanted = np.log(marginals).reshape(call_count, -1)
    holds = np.eye(levels)[copies].reshape(len(copies), -1)  # genotypes x (alleles x copies)
    step = 1 / min(allele_count, 2 * (levels - 1))  # two genotypes differ in at most that many marginals
    for _ in range(FITTING_ROUNDS):
        logarithm += step * (wanted - np.log(softmax(logarithm, axis=1) @ holds + FLOOR)) @ holds.T
    return softmax(logarithm, axis=1) + FLOOR

"""The default method: haplotypes, forests and ridge regressions, weighed by how they do on the cohort's known calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from charf.cohort.block import Block
from charf.cohort.frequencies import Frequencies, with_drawn_calls
from charf.cohort.markers import Cohort
from charf.cohort.reads.model import Library
from charf.cohort.spans import Layout, Span, sample_spans
from charf.cores import spread
from charf.hmm import clusters
from charf.methods import MethodSettings
from charf.methods.blend import stacker
from charf.methods.blend.effort import FAST, FULL, MANY_IN_DOUBT, THOROUGH, Doubt, Effort, choose_models, measure_doubt
from charf.methods.blend.features import LOG_SCALE, BaseModels, BasePredictions
from charf.methods.blend.relatives import with_pedigree
from charf.methods.blend.relatives_training import share_left, trained
from charf.methods.blend.training import TrainingSet, calibration_calls, on_sparse_chips, training_set
from charf.methods.common.calibration import Labels, fit_temperature
from charf.methods.common.marker_order import follow_each_other
from charf.methods.interface import Model, Prediction, WeighsReads
from charf.methods.mode import Mode

TASK_CALLS = 4096
SMALL_CALLS = 2_000_000  # up to which more effort costs only seconds
LEAST_TRAINING = 0.2  # of the calls, however small the part of the gaps that an ensemble fills
TRAINING_SHARE = 0.05  # of a large cohort
MOST_TRAINING, WITH_READS = 4, 2.5  # times an effort's calls; withheld reads teach less than hidden calls
CALIBRATION_TOLERANCE = 3  # standard errors; within it, a block's few calibration calls would only add noise
LIBRARY_CALLS, LIBRARY_VARIANTS = 400_000, (300, 2_000)
WEAK = 0.45  # of the Brier score of the genotype frequencies: above it, the markers' order may be no help
ASTRAY = 1.5  # so too if the haplotypes make so many times the errors of another base model
FEW_ERRORS = 20  # beyond that
GLIMPSE_VARIANTS = 2_000
LEAST_LINKED = 0.3  # the share of markers that follow another on their scaffold


@dataclass(frozen=True)
class Ensemble:
    models: BaseModels
    dense: stacker.Stacker
    sparse: stacker.Stacker
    loss: float  # on calls that the stacker had not seen, relative to that of the genotype frequencies
    astray: bool  # the haplotypes do clearly worse than another base model


@dataclass(frozen=True)
class Blend(WeighsReads):
    ensembles: dict[Layout, Ensemble]
    halo: int
    seed: int
    library: Library | None = None

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        if block.span.layout not in self.ensembles or not targets.any():
            return Mode().predict(block, targets)
        ensemble, sparse = self.ensembles[block.span.layout], on_sparse_chips(block)
        rng = block.rng(self.seed)
        held_out = calibration_calls(block, sparse, rng)
        labels, asked = Labels.of(block.dosage[held_out], block.ploidy + 1), targets | held_out
        is_held_out = held_out[asked]
        block = block.hide(held_out)
        del held_out
        predictions = BasePredictions(block, asked, sparse, ensemble.models, rng)
        temperature = fit_temperature(
            ensemble.dense.scores(predictions.features(np.flatnonzero(is_held_out))), labels, CALIBRATION_TOLERANCE
        )
        wanted = np.flatnonzero(~is_held_out)

        def combine(start: int) -> np.ndarray:
            calls = wanted[start : start + TASK_CALLS]
            features, in_sparse = predictions.features(calls), sparse[predictions.samples(calls)]
            probabilities = ensemble.dense.predict(features, temperature)
            probabilities[in_sparse] = ensemble.sparse.predict(features[:, in_sparse])
            return probabilities

        return Prediction(np.concatenate(spread(combine, range(0, len(wanted), TASK_CALLS))))


def fit(cohort: Cohort, settings: MethodSettings) -> Model:
    is_small = cohort.sample_count * cohort.source.variant_count <= SMALL_CALLS
    return _fit(cohort, THOROUGH if is_small else FULL, settings.seed)


def fit_fast(cohort: Cohort, settings: MethodSettings) -> Model:
    return _fit(cohort, FAST, settings.seed)


def _fit(cohort: Cohort, effort: Effort, seed: int) -> Model:
    total, ensembles, library = sum(map(len, cohort.spans)), {}, None
    family = with_pedigree(cohort, seed)
    left = max(LEAST_TRAINING, share_left(family, cohort)) if family else 1
    for layout in Layout:
        if spans := [span for span in cohort.spans if span.layout is layout]:
            doubt = measure_doubt(cohort, spans)
            if layout is Layout.CHROMOSOME and choose_models(cohort, layout, effort, doubt).clusters:
                cohort = cohort.with_library(library := _learn_library(cohort, spans, seed))
            least = effort.training_calls * (WITH_READS if doubt.calls > MANY_IN_DOUBT else 1)
            calls = np.clip(TRAINING_SHARE * total * cohort.sample_count, least, MOST_TRAINING * least)
            calls *= max(LEAST_TRAINING, sum(map(len, spans)) / total) * (left if layout is Layout.CHROMOSOME else 1)
            if ensemble := _best_ensemble(cohort, spans, effort, doubt, int(calls), seed):
                ensembles[layout] = ensemble
    blend = Blend(ensembles, effort.halo, seed, library)
    return trained(replace(family, blend=blend, library=library), cohort) if family else blend


def _best_ensemble(
    cohort: Cohort, spans: Sequence[Span], effort: Effort, doubt: Doubt, calls: int, seed: int
) -> Ensemble | None:
    """For spans of one layout. Their markers may lie otherwise than that says."""

    def learn(layout: Layout) -> Ensemble | None:
        models = choose_models(cohort, layout, effort, doubt)
        return _learn_ensemble(cohort, spans, models, calls // max(1, models.orders), effort.halo, seed)

    if (layout := spans[0].layout) is Layout.UNMAPPED:
        return learn(layout)
    glimpse = cohort.read(next(iter(sample_spans(spans, GLIMPSE_VARIANTS, GLIMPSE_VARIANTS))))
    dosage, sites = with_drawn_calls(glimpse, glimpse.rng(seed)).dosage, glimpse.sites
    if layout is Layout.SCAFFOLDS and follow_each_other(dosage, sites.contig):
        layout = Layout.CHROMOSOME
    elif layout is Layout.SCAFFOLDS and np.mean(np.diff(sites.contig, prepend=-1) == 0) < LEAST_LINKED:
        return learn(Layout.UNMAPPED)
    first = learn(layout)
    if first and ((first.loss <= WEAK and not first.astray) or follow_each_other(dosage, sites.variant)):
        return first
    return min(filter(None, [first, learn(Layout.UNMAPPED)]), key=lambda rival: rival.loss, default=None)


def _learn_library(cohort: Cohort, spans: Sequence[Span], seed: int) -> Library:
    """The stacker learns from withheld reads, and would take any read errors that it does not know of for its own."""
    variants, counts, priors = int(np.clip(LIBRARY_CALLS // cohort.sample_count, *LIBRARY_VARIANTS)), [], []
    for span in sample_spans(spans, variants, variants):
        block = cohort.read(span)
        if block.reads is not None:
            prior = clusters.predict(block, Frequencies.of(block), FAST.clusters, block.rng(seed))[:, :, 1]
            counts.append(block.reads.transpose(1, 0, 2).reshape(-1, 2))
            priors.append(prior.reshape(-1, 3))
    return cohort.library.with_error_of(np.concatenate(counts), np.concatenate(priors))


def _learn_ensemble(
    cohort: Cohort, spans: Sequence[Span], models: BaseModels, calls: int, halo: int, seed: int
) -> Ensemble | None:
    """None if the base models do not clearly beat the genotype frequencies."""
    sets, astray = training_set(cohort, spans, models, calls, halo, seed), False
    if models.rounds and not models.reads:
        copying, *others = (_errors(sets[0], member) for member in range(models.copying, 0, -1))
        astray = copying > ASTRAY * min(others) + FEW_ERRORS
    (features, labels), of_sparse = sets
    prior, rng = models.prior(), np.random.default_rng(seed)
    dense, unseen = stacker.train(features, labels, prior, rng)
    plain = np.log(features[:, :, len(prior)])  # the first base model: the genotype frequencies
    (predicted, truth), plain_predicted = labels.posteriors(unseen), labels.posteriors(plain)[0]
    if models.reads:  # withheld reads tell which model is the likelier, but hardly which calls are wrong
        losses, plain_losses = (1 - np.square(each).sum(axis=0) for each in (predicted, plain_predicted))
        better = _clearly_positive(labels.log_likelihood(unseen) - labels.log_likelihood(plain), 1)
    else:
        losses, plain_losses = (np.square(each - truth).sum(axis=0) for each in (predicted, plain_predicted))
        errors_saved = labels.errors(plain)[1] - labels.errors(unseen)[1]
        better = _clearly_positive(plain_losses - losses, 2) and _clearly_positive(errors_saved, 1)
    if not better:
        return None
    sparse = stacker.train(*of_sparse, prior, rng)[0] if of_sparse.labels.calls else dense
    return Ensemble(models, dense, sparse, float(losses.sum() / plain_losses.sum()), astray)


def _errors(examples: TrainingSet, member: int) -> float:
    return float(examples.labels.errors(examples.features[:, :, member] * LOG_SCALE)[1].sum())


def _clearly_positive(gains: np.ndarray, standard_errors: float) -> bool:
    return bool(gains.sum() > standard_errors * np.sqrt(np.square(gains).sum()))

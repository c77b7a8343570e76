"""What the stacker learns from: known calls, hidden where calls really go missing, and their base predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from charf.cohort.block import Block
from charf.cohort.chips import FEWEST_DENSE, sparse_samples
from charf.cohort.likelihoods import LOG_LIKELIHOOD, has_evidence, sure_dosage
from charf.cohort.markers import Cohort
from charf.cohort.masking import GapPattern, choose_stand_ins
from charf.cohort.reads.noise import keep_reads
from charf.cohort.spans import Layout, Span, sample_spans
from charf.cores import spread
from charf.genotypes import MISSING
from charf.methods.blend.features import BaseModels, BasePredictions
from charf.methods.common.calibration import Labels
from charf.methods.mode import genotype_frequencies

HIDDEN_SHARE = (0.1, 0.15)  # the larger only where known calls are too few for FEWEST_HIDDEN
FEWEST_HIDDEN = 300
THINNED_SHARE = 0.5  # of the calls in doubt; a few withheld reads teach less than a hidden call
SEQUENCED = 0.01  # of a sample's calls are in doubt
STAND_IN_SHARE = 0.15  # of the dense samples, which are cut down to a sparse sample's markers
CALIBRATION_CALLS_PER_GAP = 0.03
MOST_CALIBRATION_CALLS = 10_000
MOST_EXAMPLES = 150_000
MOST_REPEATS = 4
COMMON, FEWEST_COMMON = 0.05, 0.4  # of the calls that differ from their marker's mode; of the markers
SPAN_VARIANTS = (300, 1_000)
SPANS = 4
PURPOSE = 7_002  # keeps these draws apart from those of anyone else who hides calls


class TrainingSet(NamedTuple):
    features: np.ndarray  # genotypes x calls x features
    labels: Labels


def training_set(
    cohort: Cohort, spans: Sequence[Span], models: BaseModels, calls: int, halo: int, seed: int
) -> list[TrainingSet]:
    """Of dense and of sparse samples, from the spans, which may be used several times.

    About `calls` are at common markers, since rare ones have few errors to learn from.
    """
    glimpse = cohort.read(next(iter(sample_spans(spans, SPAN_VARIANTS[0], SPAN_VARIANTS[0]))))
    dense = glimpse.dosage[:, ~on_sparse_chips(glimpse)]
    common = np.mean(genotype_frequencies(dense, glimpse.ploidy).max(axis=1) < 1 - COMMON)
    variants = max(SPAN_VARIANTS[0], int(calls / dense.shape[1] / max(common, FEWEST_COMMON)))
    if models.layout is Layout.CHROMOSOME:
        chosen = sample_spans(spans, variants, int(np.clip(variants // SPANS, *SPAN_VARIANTS)))
    else:  # a marker's partners may lie anywhere in its span
        chosen, halo = sample_spans(spans, variants, variants, layouts=()), 0
    if models.rounds:  # further starts only steady the features
        models = replace(models, rounds=(replace(models.rounds[0], starts=1), models.rounds[1]))
    repeats = int(np.clip(variants / sum(map(len, chosen)) + 0.25, 1, MOST_REPEATS))
    tasks = [(span, repeat) for span in chosen for repeat in range(repeats)]

    def run(task: tuple[Span, int]) -> list[TrainingSet]:
        block = cohort.read(task[0], halo)
        return _examples(block, models, MOST_EXAMPLES / len(tasks), block.rng(seed, PURPOSE, task[1]))

    kinds = (zip(*sets, strict=True) for sets in zip(*spread(run, tasks), strict=True))
    return [
        TrainingSet(np.concatenate(features, axis=1), Labels(*np.concatenate(labels, axis=2)))
        for features, labels in kinds
    ]


def _examples(block: Block, models: BaseModels, most: float, rng: np.random.Generator) -> list[TrainingSet]:
    """Sparse samples have no known calls where they need filling, so their stand-ins take their place."""
    gaps = block.dosage == MISSING
    dense, in_doubt = ~on_sparse_chips(block), block.in_doubt()
    known = (~gaps | in_doubt) & dense
    thinned = THINNED_SHARE * np.count_nonzero(block.shallow())
    rate = float(np.clip(max(FEWEST_HIDDEN, thinned) / (np.count_nonzero(known) or 1), *HIDDEN_SHARE))
    count = max(0, min(int(np.ceil(STAND_IN_SHARE * dense.sum())), 2 * np.sum(~dense), dense.sum() - FEWEST_DENSE))
    stand_ins, templates = choose_stand_ins(gaps, known, ~dense, count * len(gaps), rng)
    pattern = replace(
        GapPattern.in_place(gaps, known, rate, dense), stand_ins=stand_ins[:count], templates=templates[:count]
    )
    kept = np.flatnonzero(dense)
    hidden = (block.whole_variants(pattern.draw(gaps, rng)) & known).take(kept, axis=1)
    block, sparse = block.take_samples(kept), np.isin(kept, pattern.stand_ins)
    given = block.hide(hidden)
    if block.read_model:
        _give_back_reads(given, block, hidden & ~sparse, rng)

    targets = np.zeros(hidden.shape, bool)
    for kind in (sparse, ~sparse):
        places = np.flatnonzero((hidden & (given.dosage == MISSING))[block.core] & kind)
        targets[block.core].flat[rng.permutation(places)[: int(most)]] = True
    predictions = BasePredictions(given, targets, sparse, models, rng, hidden & ~sparse)
    labels = _labels(given, block, targets)
    of_sparse = np.broadcast_to(sparse, targets.shape)[targets]
    kinds = np.flatnonzero(~of_sparse), np.flatnonzero(of_sparse)
    return [TrainingSet(predictions.features(calls), labels.take(calls)) for calls in kinds]


def _give_back_reads(given: Block, block: Block, hidden: np.ndarray, rng: np.random.Generator) -> None:
    """Leave hidden calls about as many reads as the real targets have, so that the stacker learns how to add those."""
    assert block.reads is not None and block.read_model and given.reads is not None and given.likelihood is not None
    depth = block.reads[..., 0] + block.reads[..., 1]
    several = block.any_marker(np.diff(block.sites.variant, prepend=-1)[:, None] == 0)  # their reads are not apart
    calls, of_targets = np.nonzero(hidden & (depth > 1) & ~several), depth[block.dosage == MISSING]
    if len(of_targets):
        wanted = rng.choice(of_targets, len(calls[0]))
        reads = keep_reads(block.reads[calls], np.where(wanted < depth[calls], wanted, rng.integers(depth[calls])), rng)
        given.reads[calls], given.likelihood[calls] = reads, block.read_model.penalties(reads, calls[0])
        given.dosage[calls] = sure_dosage(given.likelihood[calls])


def _labels(given: Block, block: Block, targets: np.ndarray) -> Labels:
    """A call with reads is never taken for the truth, since which calls are certain depends on their genotype."""
    labels = Labels.of(block.dosage[targets], block.ploidy + 1)
    if block.reads is None or not block.read_model:
        return labels
    reads = block.reads[targets]
    whole = block.read_model.penalties(reads, np.nonzero(targets)[0])
    whole = np.where(has_evidence(reads)[:, None], whole, block.likelihood_of(targets))
    shown, whole = (
        np.ascontiguousarray(LOG_LIKELIHOOD[penalty].T) for penalty in (given.likelihood_of(targets), whole)
    )
    return Labels(shown, np.where(whole.any(axis=0), whole, labels.whole))


def on_sparse_chips(block: Block) -> np.ndarray:
    """Samples with shallow reads are not among them: their gaps are scattered, and the clusters can use any."""
    known = block.dosage != MISSING
    if block.likelihood is not None:
        known |= block.in_doubt() | (block.shallow().mean(axis=0) > SEQUENCED)
    return sparse_samples(known)


def calibration_calls(block: Block, sparse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A few known calls to hide while a block is imputed. They show if it is harder than any that was trained on."""
    gaps, calls = block.dosage[block.core] == MISSING, np.zeros(block.dosage.shape, bool)
    if block.likelihood is not None:
        return calls
    known = ~gaps & ~sparse
    wanted = min(MOST_CALIBRATION_CALLS, CALIBRATION_CALLS_PER_GAP * np.count_nonzero(gaps & ~sparse))
    calls[block.core] = GapPattern.in_place(gaps, known, wanted / (np.count_nonzero(known) or 1), ~sparse).draw(
        gaps, rng
    )
    return block.whole_variants(calls) & (block.dosage != MISSING)

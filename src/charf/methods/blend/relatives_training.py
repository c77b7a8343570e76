"""Learn from hidden calls how far to trust what relatives tell."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from charf.cohort.likelihoods import LOG_LIKELIHOOD, has_evidence
from charf.cohort.markers import Cohort
from charf.cohort.spans import Layout, Span, sample_spans
from charf.cores import spread
from charf.genotypes import MISSING
from charf.methods.blend import stacker
from charf.methods.blend.features import LOG_SCALE
from charf.methods.blend.relatives import FEATURES, PURPOSE, Relatives, WithRelatives
from charf.methods.common.calibration import Labels, fit_temperature
from charf.methods.interface import Model

# The stackers' first weights of the relatives, the blend and the frequencies. Single markers add to what the blend
# knows, and linked ones mostly tell the same.
PRIORS = ((0.5, 1, -0.5), (0.3, 0.7, 0))
CALLS, VARIANTS, SPAN_VARIANTS = 1_000_000, (300, 4_000), 1_500
HIDDEN_SHARE, WEIGHED_EXAMPLES = 0.1, 40_000
CHIP_FOLDS, CHIP_EXAMPLES = 3, 60_000
TOLERANCE = 3  # standard errors, which are too small for the errors of sibs


class Examples(NamedTuple):
    use: int  # the stacker's number, or CHIP
    features: np.ndarray  # genotypes x calls x features; for a chip only the log probability
    likelihood: np.ndarray  # genotypes x calls: the logarithm, from what was hidden


CHIP = len(PRIORS)


def share_left(model: WithRelatives, cohort: Cohort) -> float:
    """Of the gaps, those that the blend is asked for."""
    block = cohort.read(next(iter(sample_spans(cohort.spans, VARIANTS[0], VARIANTS[0]))))
    gaps = np.count_nonzero(block.dosage == MISSING, axis=0)
    return float(1 - gaps[model.relatives(block)[0].alone].sum() / (gaps.sum() + 1))


def trained(model: WithRelatives, cohort: Cohort) -> Model:
    """Only its blend, if the pedigree has no link that is worth following."""
    variants = int(np.clip(CALLS // cohort.sample_count, *VARIANTS))
    by_layout = filter(None, ([span for span in cohort.spans if span.layout is layout] for layout in Layout))
    spans = [span for alike in by_layout for span in sample_spans(alike, variants, SPAN_VARIANTS)]
    found = spread(lambda span: _examples(model.along(cohort), cohort, span, len(spans)), spans)
    if all(some is None for some in found):
        return model.blend

    def gathered(use: int, width: int) -> tuple[np.ndarray, Labels]:
        none = Examples(use, np.empty((cohort.ploidy + 1, 0, width), "f"), np.empty((cohort.ploidy + 1, 0), "f"))
        _, *parts = zip(none, *(each for some in found for each in some or () if each.use == use), strict=True)
        features, likelihood = (np.concatenate(each, axis=1) for each in parts)
        return features, Labels(np.zeros_like(likelihood), likelihood)

    rng, (scores, labels) = np.random.default_rng([model.seed, PURPOSE]), gathered(CHIP, 1)
    stackers = (
        stacker.train(*gathered(use, FEATURES), LOG_SCALE * np.array(prior), rng) for use, prior in enumerate(PRIORS)
    )
    return replace(
        model,
        stackers=tuple(each for each, _ in stackers),
        temperature=fit_temperature(scores[..., 0], labels, TOLERANCE),
    )


def _examples(model: WithRelatives, cohort: Cohort, span: Span, span_count: int) -> list[Examples] | None:
    """None if no sample has a relative here."""
    block = cohort.read(span, model.halo)
    whole, own = model.relatives(block)
    if not whole.covered.any():
        return None
    wide = whole.block
    assert wide.likelihood is not None
    known, gaps = has_evidence(wide.likelihood), (block.dosage == MISSING).any(axis=0)

    def without(hidden: np.ndarray, rng: np.random.Generator) -> Relatives:
        relatives = copy.copy(whole)
        relatives.block = wide.hide(hidden)
        return relatives.follow(rng)

    def of_weighed(rng: np.random.Generator) -> Examples:
        hidden, count = np.zeros_like(known), np.count_nonzero(known[own][block.core] & whole.weighed) + 1
        core = hidden[own][block.core]
        core |= rng.random(core.shape, np.float32) < min(HIDDEN_SHARE, WEIGHED_EXAMPLES / span_count / count)
        hidden = wide.whole_variants(hidden) & known & whole.weighed
        blended = whole.blended(model.blend, block.hide(hidden[own]), hidden[own])
        marker, sample = np.nonzero(hidden)
        features = without(hidden, rng).features(marker, sample, blended)
        return Examples(int(whole.is_linked), features, LOG_LIKELIHOOD[wide.likelihood_of(hidden).T])

    def of_chip(fold: int) -> Examples:
        """A marker is hidden in all sparse samples at once, since none tells another of the markers that it lacks."""
        hidden = np.zeros_like(known)
        hidden[chip[fold::CHIP_FOLDS]] = whole.sparse
        targets = hidden & known & whole.alone
        prior = without(hidden, block.rng(model.seed, PURPOSE, fold)).prior(*np.nonzero(targets))
        return Examples(CHIP, np.log(prior)[..., None], LOG_LIKELIHOOD[wide.likelihood_of(targets).T])

    on_chip = known.compress(whole.alone, axis=1)
    chip, folds = np.flatnonzero(on_chip.any(axis=1)), 0
    if len(chip):
        folds = min(CHIP_FOLDS, -(-CHIP_FOLDS * CHIP_EXAMPLES // (span_count * int(on_chip.sum()))))
    examples = spread(of_chip, range(folds))
    return [*examples, of_weighed(block.rng(model.seed, PURPOSE))] if gaps[whole.weighed].any() else examples

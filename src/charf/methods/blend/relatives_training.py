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
CHIP_SHARES = ((0, 0.2, 0.4, 0.6, 0.8, 1), (0.6, 0, 0.2, 0.4, 0.8, 1), (1,))  # by typed parents; the first if in doubt
TOLERANCE = 3  # standard errors, which are too small for the errors of sibs


class Examples(NamedTuple):
    use: int  # the stacker's number, or CHIP plus the number of typed parents
    features: np.ndarray  # genotypes x calls x features; for a chip the two logarithms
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

    rng = np.random.default_rng([model.seed, PURPOSE])
    stackers = tuple(
        stacker.train(*gathered(use, FEATURES), LOG_SCALE * np.array(prior), rng)[0] for use, prior in enumerate(PRIORS)
    )
    weights = [_chip_weights(*gathered(CHIP + typed, 2), shares) for typed, shares in enumerate(CHIP_SHARES)]
    return replace(model, stackers=stackers, chip_weights=np.array(weights, np.float32))


def _chip_weights(logarithms: np.ndarray, labels: Labels, shares: tuple[float, ...]) -> np.ndarray:
    """A chip's few markers could not teach a stacker, so they only choose the relatives' share and a temperature."""
    options = [np.array([share, 1 - share], np.float32) for share in shares]
    tempered = [weights / fit_temperature(logarithms @ weights, labels, TOLERANCE) for weights in options]
    return max(tempered, key=lambda weights: labels.log_likelihood(logarithms @ weights).sum(dtype=float))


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

    def of_chip(fold: int) -> list[Examples]:
        """A marker is hidden in all sparse samples at once, since none tells another of the markers that it lacks."""
        hidden = np.zeros_like(known)
        hidden[chip[fold::CHIP_FOLDS]] = whole.sparse
        in_core = np.isin(np.arange(len(known)), own.start + np.r_[block.core])
        targets = hidden & known & whole.on_chip & (in_core[:, None] | whole.alone)
        (marker, sample), likelihood = np.nonzero(targets), LOG_LIKELIHOOD[wide.likelihood_of(targets).T]
        blended = np.ones((len(marker), block.ploidy + 1), np.float32)
        blended[in_core[marker]] = whole.blended(
            model.blend, block.hide(hidden[own]), (targets & in_core[:, None])[own]
        )
        logarithms = without(hidden, block.rng(model.seed, PURPOSE, fold)).logarithms(marker, sample, blended)
        kinds = whole.typed_parents[sample] == np.arange(len(CHIP_SHARES))[:, None]
        return [Examples(CHIP + typed, logarithms[:, calls], likelihood[:, calls]) for typed, calls in enumerate(kinds)]

    on_chip = known.compress(whole.on_chip, axis=1)
    chip, folds = np.flatnonzero(on_chip.any(axis=1)), 0
    if len(chip):
        folds = min(CHIP_FOLDS, -(-CHIP_FOLDS * CHIP_EXAMPLES // (span_count * int(on_chip.sum()))))
    examples = [each for some in spread(of_chip, range(folds)) for each in some]
    return [*examples, of_weighed(block.rng(model.seed, PURPOSE))] if gaps[whole.weighed].any() else examples

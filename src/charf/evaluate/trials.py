"""One trial hides calls in some pattern, fits a method on what remains, and scores it on a sample of the cohort."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from charf.cohort.markers import Cohort
from charf.cohort.masking import GapPattern
from charf.cohort.source import STREAM_VARIANTS, Genotypes, GenotypeSource, HiddenSource, Pattern
from charf.cohort.spans import Layout, Span, sample_spans
from charf.engine.predict import predict_span
from charf.evaluate.metrics import score, unscored
from charf.evaluate.withheld import (
    SURVEYED_CALLS,
    Evidence,
    WithheldSource,
    deep_enough_to_thin,
    of_calls,
    scored_calls,
)
from charf.io.fills import Fills
from charf.methods import MethodSettings, fit
from charf.methods.interface import Model
from charf.settings.stages import HEADLINE, PATTERNS, Scenario
from charf.simulate.missingness import MECHANISMS, Mechanism

CHIP_SPACING = 10
HETEROZYGOTE_ODDS = 4  # how much more often a heterozygote drops out
SURVEY_CALLS = 2_000_000  # from which the cohort's own pattern is learnt
SURVEY_VARIANTS = (512, 2048)
THINNED = "thinned"
MOST_THINNED = (0.25, 400_000)  # the share of the calls with several reads, and about how many


def thinning(calls: int) -> Scenario:
    """In which calls lose half of their reads, in a trial of so many."""
    return Scenario(THINNED, min(MOST_THINNED[0], MOST_THINNED[1] / calls))


def make_pattern(cohort: Cohort, scenario: Scenario, rng: np.random.Generator) -> Pattern:
    name, rate = scenario
    if name == THINNED:
        return partial(deep_enough_to_thin, rate)
    if name == "own":
        return partial(_like_gaps, own_pattern(cohort, rate, rng))
    if name == "chip":
        count = max(1, min(round(cohort.sample_count * rate / (1 - 1 / CHIP_SPACING)), cohort.sample_count - 1))
        return partial(_sparse_chip, rng.permutation(cohort.sample_count) < count)
    if name == "het-dropout":
        return partial(_heterozygote_dropout, rate)
    return partial(_by_dosage, MECHANISMS[name], rate)


def own_pattern(cohort: Cohort, rate: float, rng: np.random.Generator) -> GapPattern:
    variants = int(np.clip(SURVEY_CALLS // cohort.sample_count, *SURVEY_VARIANTS))
    spans = sample_spans(cohort.spans, variants, STREAM_VARIANTS)
    survey = [cohort.source.read(span.start, span.stop) for span in spans]
    gaps, known = np.concatenate(
        [(some.gaps & (some.depth == 0), (some.known | (some.depth > 0)) & some.fillable) for some in survey], axis=1
    )
    return GapPattern.of(gaps, known, rate, rng)


def _like_gaps(pattern: GapPattern, calls: Genotypes, rng: np.random.Generator) -> np.ndarray:
    return pattern.draw(calls.gaps, rng)


def _by_dosage(mechanism: Mechanism, rate: float, calls: Genotypes, rng: np.random.Generator) -> np.ndarray:
    return mechanism(calls.alternate_share().T, rate, rng).T


def _sparse_chip(sparse: np.ndarray, calls: Genotypes, rng: np.random.Generator) -> np.ndarray:
    return np.outer((calls.start + np.arange(len(calls))) % CHIP_SPACING != 0, sparse)


def _heterozygote_dropout(rate: float, calls: Genotypes, rng: np.random.Generator) -> np.ndarray:
    exposed = calls.heterozygous
    share = exposed.sum() / max(1, calls.known.sum())
    exposed_rate = min(1, HETEROZYGOTE_ODDS * rate / (1 + (HETEROZYGOTE_ODDS - 1) * share))
    other_rate = (rate - share * exposed_rate) / (1 - share) if share < 1 else 0
    return rng.random(exposed.shape) < np.where(exposed, exposed_rate, other_rate)


SPANS = 8
SPAN_VARIANTS = (250, 2_000)  # a shorter span would be mostly halo
MARGIN = 100  # variants around a span, so that a stand-in's chip does not end with it


def _within(spans: list[Span], pattern: Pattern, calls: Genotypes, rng: np.random.Generator) -> np.ndarray:
    if any(span.start - MARGIN < calls.start + len(calls) and calls.start < span.stop + MARGIN for span in spans):
        return pattern(calls, rng)
    return np.zeros(calls.known.shape, bool)


class Scored(NamedTuple):
    outcomes: np.ndarray
    fills: Fills  # of the same calls, if their truth has yet to be judged from reads


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    given: Cohort
    source: HiddenSource
    spans: dict[Span, float]  # and the probability that each had of being chosen

    @classmethod
    def plan(
        cls,
        source: GenotypeSource,
        scenario: Scenario,
        calls: int,
        *seed: int,
        expected_errors: np.ndarray | None = None,
    ) -> "Trial":
        """`calls` is samples x variants to impute. Trials of equal arguments hide the same calls."""
        seed = (*seed, (*PATTERNS, THINNED).index(scenario.pattern), round(scenario.rate * 1e6))
        rng, cohort = np.random.default_rng(seed), Cohort(source)
        variants = -(-calls // source.sample_count)
        size = int(np.clip(variants // SPANS, *SPAN_VARIANTS))
        # Off a chromosome any marker of a span may be the one that predicts another, so such spans stay whole.
        spans = sample_spans(cohort.spans, variants, size, [Layout.CHROMOSOME], rng.random(), expected_errors)
        pattern = make_pattern(cohort, scenario, rng)
        if (
            scenario == HEADLINE or scenario.pattern == THINNED
        ):  # the method is fitted to as nearly the real cohort as can be
            pattern = partial(_within, list(spans), pattern)
        if source.read(0, 1).reads is None:
            return cls(scenario, cohort, HiddenSource(source, pattern, (*seed, 1)), spans)
        return cls(scenario, cohort, WithheldSource(source, pattern, (*seed, 1), scenario.pattern == THINNED), spans)

    @cached_property
    def cohort(self) -> Cohort:
        return Cohort(self.source)

    @property
    def survey_rate(self) -> float:
        """The share of the other calls that is scored beside the hidden ones, in a cohort with reads."""
        return SURVEYED_CALLS / (self.source.sample_count * sum(map(len, self.spans))) * (self.scenario == HEADLINE)

    def weights(self, outcomes: np.ndarray) -> np.ndarray:
        """For how many hidden calls of the whole cohort each of these stands."""
        place = np.searchsorted([span.start for span in self.spans], outcomes["variant"], "right") - 1
        return outcomes["weight"] / np.array(list(self.spans.values()))[place]

    def fit(self, settings: MethodSettings) -> Model:
        return fit(self.cohort, settings)

    def score(self, model: Model, span: Span) -> Scored:
        """The hidden calls in one of `spans`."""
        return self.score_fills(predict_span(self.cohort, model, span), span)

    def score_fills(self, fills: Fills, span: Span) -> Scored:
        truth, hidden = self.source.reveal(span.start, span.stop)
        if not isinstance(self.source, WithheldSource):
            return Scored(score(fills, truth, hidden, self.source.allele_count), Fills.empty())
        fills = of_calls(fills, self.source, span, scored_calls(self.source, span, self.survey_rate))
        return Scored(unscored(fills, truth), fills)

    def evidence(self, span: Span) -> Evidence:
        assert isinstance(self.source, WithheldSource)
        return Evidence.of(self.source, (self.given, self.cohort), span, self.survey_rate)

"""Which base models a cohort gets, and how hard they work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from charf.cohort.chips import FEWEST_DENSE
from charf.cohort.frequencies import Frequencies
from charf.cohort.markers import Cohort
from charf.cohort.spans import Layout, Span, sample_spans
from charf.hmm.clusters import Fits
from charf.hmm.model import Rounds
from charf.hmm.pooling import Pooling
from charf.hmm.sparse import Sweeps
from charf.methods.blend.features import BaseModels

WHOLE_BLOCK_RIDGE = (10_000, 0.7)
# Reads are shallow if either share of the calls with evidence is reached.
SHALLOW_ERRORS, SHALLOW_DOUBT = 0.02, 0.8  # wrong if each marker were called alone; in doubt
MANY_IN_DOUBT = 0.1
GLIMPSES, GLIMPSE_VARIANTS = 4, 64


@dataclass(frozen=True)
class Effort:
    dense: Rounds
    sparse: Sweeps
    pooling: Pooling | None
    trees: int
    haplotype_trees: int
    unphased_trees: int  # where there are no haplotypes
    ridges: tuple[tuple[int, float], ...]
    halo: int
    training_calls: int  # at least, and at most four times as many
    clusters: Fits  # for shallow reads
    after_clusters: Rounds  # which leave the haplotypes little to do
    with_reads: Rounds  # where deep reads leave many calls in some doubt, which are then most of the work


FULL = Effort(
    dense=Rounds(burn_in=3, kept=12, states=32, interval=0.1),
    sparse=Sweeps(states=256, kept=12, between=2),
    pooling=Pooling(clusters=64, starts=3, burn_in=16, kept=2),
    trees=18,
    haplotype_trees=12,
    unphased_trees=48,
    ridges=((64, 0.2), (768, 0.7)),
    halo=150,
    training_calls=1_500_000,
    clusters=Fits(clusters=32, starts=3, burn_in=60, kept=2),
    after_clusters=Rounds(burn_in=1, kept=2, states=32, interval=0.15),
    with_reads=Rounds(burn_in=2, kept=6, states=32, interval=0.1),
)
FAST = Effort(
    dense=Rounds(burn_in=2, kept=3, states=32, interval=0.15),
    sparse=Sweeps(states=128, kept=4, between=2),
    pooling=None,
    trees=0,
    haplotype_trees=6,
    unphased_trees=12,
    ridges=((96, 0.3),),
    halo=100,
    training_calls=500_000,
    clusters=Fits(clusters=16, starts=2, burn_in=60, kept=2),
    after_clusters=Rounds(burn_in=0, kept=1, states=16, interval=0.15),
    with_reads=Rounds(burn_in=1, kept=2, states=32, interval=0.15),
)


def choose_models(cohort: Cohort, spans: Sequence[Span], layout: Layout, effort: Effort) -> BaseModels:
    ridges = effort.ridges if layout is Layout.CHROMOSOME else (WHOLE_BLOCK_RIDGE,)
    errors, in_doubt = _shares_of_doubt(cohort, spans)
    if layout is Layout.UNMAPPED or cohort.ploidy != 2 or cohort.sample_count < FEWEST_DENSE:
        return BaseModels(layout, None, effort.unphased_trees, 0, ridges, bool(in_doubt))
    trees = effort.trees if layout is Layout.CHROMOSOME else effort.unphased_trees // 2
    if errors < SHALLOW_ERRORS and in_doubt < SHALLOW_DOUBT:
        dense, pooling = (effort.with_reads, None) if in_doubt > MANY_IN_DOUBT else (effort.dense, effort.pooling)
        rounds = dense, effort.sparse
        return BaseModels(layout, rounds, trees, effort.haplotype_trees, ridges, bool(in_doubt), pooling=pooling)
    rounds, trees = (effort.after_clusters, effort.sparse), trees * (layout is Layout.SCAFFOLDS)
    return BaseModels(layout, rounds, trees, effort.haplotype_trees // 3, ridges, True, effort.clusters)


def _shares_of_doubt(cohort: Cohort, spans: Sequence[Span]) -> np.ndarray:
    """Of the calls with evidence: those that would be wrong if each marker were called alone, and those in doubt."""
    counts, calls = np.zeros(2), 1
    for span in sample_spans(spans, GLIMPSES * GLIMPSE_VARIANTS, GLIMPSE_VARIANTS):
        if (block := cohort.read(span)).reads is None:
            break
        frequencies = Frequencies.of(block)
        posterior = frequencies.posterior(block.shallow())
        counts += np.sum(1 - posterior.max(axis=1)), len(posterior)
        calls += frequencies.calls.sum()
    return counts / calls

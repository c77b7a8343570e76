"""Which base models a cohort gets, and how hard they work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from charf.cohort.chips import FEWEST_DENSE
from charf.cohort.frequencies import Frequencies
from charf.cohort.markers import Cohort
from charf.cohort.spans import Layout, Span, sample_spans
from charf.hmm.clusters import Fits
from charf.hmm.model import Rounds
from charf.hmm.sparse import Sweeps
from charf.methods.blend.features import BaseModels
from charf.methods.common.ridge import Window

WHOLE_BLOCK_RIDGE, TAPERED_RIDGE = Window(10_000, 0.7), Window(256, 0.03, taper=100)
SHALLOW_ERRORS, SHALLOW_DOUBT = 0.02, 0.8
MANY_IN_DOUBT = 0.1
GLIMPSES, GLIMPSE_VARIANTS = 4, 64


class Doubt(NamedTuple):
    """Shares of the calls with evidence."""

    errors: float  # wrong if each marker were called alone
    calls: float  # in doubt

    @property
    def is_shallow(self) -> bool:
        return self.errors >= SHALLOW_ERRORS or self.calls >= SHALLOW_DOUBT


@dataclass(frozen=True)
class Effort:
    dense: Rounds
    sparse: Sweeps
    pooling: Fits
    maps: int  # drawn where the markers' order is unknown
    on_a_drawn_map: Rounds
    trees: int
    haplotype_trees: int
    unphased_trees: int  # where there are no haplotypes
    ridges: tuple[Window, ...]
    beside_haplotypes: tuple[Window, ...]  # the ridges, on a chromosome without reads
    halo: int
    training_calls: int  # at least
    clusters: Fits  # for shallow reads
    after_clusters: Rounds  # which leave the haplotypes little to do
    with_reads: Rounds  # where deep reads leave many calls in some doubt, which are then most of the work


FULL = Effort(
    dense=Rounds(burn_in=3, kept=7, states=32, interval=0.1, wide=256),
    sparse=Sweeps(states=256, kept=12, between=2),
    pooling=Fits(clusters=64, starts=3, burn_in=16, kept=2),
    maps=3,
    on_a_drawn_map=Rounds(burn_in=2, kept=3, states=32, interval=0.2),
    trees=18,
    haplotype_trees=12,
    unphased_trees=48,
    ridges=(Window(64, 0.2), Window(768, 0.7)),
    beside_haplotypes=(Window(48, 0.2), Window(128, 0.02, taper=40)),
    halo=150,
    training_calls=600_000,
    clusters=Fits(clusters=32, starts=3, burn_in=60, kept=2),
    after_clusters=Rounds(burn_in=1, kept=2, states=32, interval=0.15),
    with_reads=Rounds(burn_in=2, kept=6, states=32, interval=0.1),
)
THOROUGH = replace(
    FULL,
    dense=Rounds(burn_in=3, kept=6, states=32, interval=0.08, starts=2, wide=256),
    sparse=Sweeps(states=256, kept=18, between=2),
    pooling=Fits(clusters=64, starts=4, burn_in=16, kept=2),
    maps=4,
)
FAST = Effort(
    dense=Rounds(burn_in=2, kept=3, states=32, interval=0.15),
    sparse=Sweeps(states=128, kept=4, between=2),
    pooling=Fits(clusters=64, starts=1, burn_in=12, kept=1),
    maps=1,
    on_a_drawn_map=Rounds(burn_in=2, kept=2, states=32, interval=0.2),
    trees=0,
    haplotype_trees=6,
    unphased_trees=12,
    ridges=(Window(96, 0.3),),
    beside_haplotypes=(Window(96, 0.02, taper=40),),
    halo=100,
    training_calls=300_000,
    clusters=Fits(clusters=16, starts=2, burn_in=60, kept=2),
    after_clusters=Rounds(burn_in=0, kept=1, states=16, interval=0.15),
    with_reads=Rounds(burn_in=1, kept=2, states=32, interval=0.15),
)


def choose_models(cohort: Cohort, layout: Layout, effort: Effort, doubt: Doubt) -> BaseModels:
    ridges, reads = effort.ridges if layout is Layout.CHROMOSOME else (WHOLE_BLOCK_RIDGE,), bool(doubt.calls)
    is_read = doubt.is_shallow or doubt.calls > MANY_IN_DOUBT
    if (layout is Layout.UNMAPPED and is_read) or cohort.ploidy != 2 or cohort.sample_count < FEWEST_DENSE:
        ridges = (TAPERED_RIDGE, *ridges) if layout is Layout.CHROMOSOME and not reads else ridges
        return BaseModels(layout, None, effort.unphased_trees, 0, ridges, reads)
    trees = effort.trees if layout is Layout.CHROMOSOME else effort.unphased_trees // 2
    if doubt.is_shallow:
        rounds, trees = (effort.after_clusters, effort.sparse), trees * (layout is Layout.SCAFFOLDS)
        return BaseModels(layout, rounds, trees, effort.haplotype_trees // 3, ridges, True, effort.clusters)
    models = BaseModels(layout, (effort.with_reads, effort.sparse), trees, effort.haplotype_trees, ridges, reads)
    if is_read:
        return models
    if layout is Layout.CHROMOSOME:
        ridges = ridges if reads else effort.beside_haplotypes
        return replace(models, rounds=(effort.dense, effort.sparse), ridges=ridges, pooling=effort.pooling)
    pooling = replace(effort.pooling, starts=1)
    return replace(models, rounds=(effort.on_a_drawn_map, effort.sparse), pooling=pooling, orders=effort.maps)


def measure_doubt(cohort: Cohort, spans: Sequence[Span]) -> Doubt:
    counts, calls = np.zeros(2), 1
    for span in sample_spans(spans, GLIMPSES * GLIMPSE_VARIANTS, GLIMPSE_VARIANTS):
        if (block := cohort.read(span)).reads is None:
            break
        frequencies = Frequencies.of(block)
        posterior = frequencies.posterior(block.shallow())
        counts += np.sum(1 - posterior.max(axis=1)), len(posterior)
        calls += frequencies.calls.sum()
    return Doubt(*counts / calls)

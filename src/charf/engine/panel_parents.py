"""Find the targets' parents among the panel's samples, and check those links as any others are checked."""

import numpy as np

from charf.cohort.block import Block
from charf.cohort.markers import Cohort
from charf.cohort.panel import PanelParents
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.spans import Span
from charf.family.links.given import DIRECT, Verdicts
from charf.family.links.search import MANY
from charf.family.links.sex import sex_chromosomes
from charf.family.links.survey import Survey
from charf.family.links.trios import Judge, trios_of
from charf.genotypes import MISSING
from charf.io.parentage import find_names
from charf.io.store import Store
from charf.progress import log

NAMED = 5  # of the links that are dropped


def panel_parents(store: Store, seed: int) -> PanelParents:
    count, names = store.sample_count, [*store.samples, *store.ancestors]
    given = np.append(find_names(names, store.panel.samples), UNKNOWN)[store.parents[:count]]
    if not len(children := np.flatnonzero((given != UNKNOWN).any(axis=1))):
        return PanelParents(given, np.zeros(count, bool))
    cohort = _WithParents(store, np.unique(given[given != UNKNOWN]))
    parents = np.full((cohort.sample_count, 2), UNKNOWN)
    parents[:count] = np.where(given == UNKNOWN, UNKNOWN, count + np.searchsorted(cohort.parents, given))
    survey = Survey.of(cohort, list(sex_chromosomes(cohort.targets)), np.random.default_rng(seed))
    judge = Judge.learnt(survey, trios_of(children, *parents[children].T))
    verdicts = Verdicts.of(judge, parents, len(np.unique(store.variant_contig[store.in_panel])) >= MANY)
    dropped = (verdicts.doubt[:count] > judge.decisive) & (given != UNKNOWN)
    log.info("Links to parents in the panel: %s", f"{np.count_nonzero(given != UNKNOWN):,}")
    if dropped.any():
        links = [f"{names[child]!r} to {names[store.parents[child, side]]!r}" for child, side in np.argwhere(dropped)]
        log.warning(
            "The genotypes contradict %s of the links to parents in the panel, which are not used: %s%s",
            f"{len(links):,}",
            ", ".join(links[:NAMED]),
            ", and others" * (len(links) > NAMED),
        )
    kept, is_line = np.where(dropped, UNKNOWN, given), ((verdicts.kind != DIRECT) | verdicts.alone)[:count]
    # A line has long stretches of either parent alone, so one of the two is of no use, unless it is the F1.
    kept[is_line & ~verdicts.alone[:count] & (kept == UNKNOWN).any(axis=1)] = UNKNOWN
    return PanelParents(kept, is_line)


class _WithParents(Cohort):
    """The targets, and after them some of the panel's samples."""

    def __init__(self, store: Store, parents: np.ndarray) -> None:
        super().__init__(store)
        self.store, self.targets, self.parents = store, Cohort(store), parents
        self.sample_count += len(parents)

    def read(self, span: Span, halo: int = 0) -> Block:
        block, store = self.targets.read(span), self.store
        variant, count = block.sites.variant, len(self.parents)
        marker = np.where(
            store.allele_count[variant] == 2, store.panel_markers(span.start, span.stop)[variant - span.start, 0], -1
        )
        rows, dosage = np.flatnonzero(marker >= 0), np.full((len(marker), count), MISSING, np.int8)
        chunks, places = store.panel.chunk_of(marker[rows])
        for chunk in np.unique(chunks).tolist():
            haplotypes = store.panel.haplotypes(range(chunk, chunk + 1)).take(places[chunks == chunk])
            alleles = haplotypes.minor_alleles(np.add.outer(2 * self.parents, [0, 1]).ravel())
            alleles = alleles ^ haplotypes.alt_is_major[:, None]
            dosage[rows[chunks == chunk]] = alleles[:, ::2] + alleles[:, 1::2]
        wide = block.take_samples(np.append(np.arange(store.sample_count), [0] * count))
        wide = wide.hide(np.broadcast_to(np.arange(self.sample_count) >= store.sample_count, wide.dosage.shape))
        wide.dosage[:, store.sample_count :] = dosage
        return wide

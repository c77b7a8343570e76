"""The phase of a span's calls, observed or filled."""

from dataclasses import replace

import numpy as np

from charf.cohort.block import Block
from charf.cohort.chips import FEWEST_DENSE, sparse_samples
from charf.cohort.duplicates import repeated_samples
from charf.cohort.markers import Cohort, Markers
from charf.cohort.phase import Phase
from charf.cohort.source import Genotypes, GenotypeSource
from charf.cohort.spans import Layout, Span
from charf.engine.predict import predict_span
from charf.genotypes import MISSING
from charf.hmm.given import GivenPhase
from charf.hmm.phasing import link_errors, phase_dosages
from charf.io.fills import Fills
from charf.kernels.hmm.links import IN_SET
from charf.methods.interface import FollowsFamilies, Model

HALO = (200, 800)  # variants
HALO_HETS, HALO_SHARE = 4, 0.99  # it reaches so many heterozygotes of such a share of the samples
MOST_MISSING = 0.2  # of the calls, with those in doubt
SURE, SURE_WITH_READS = 0.95, 0.7  # a fill that is less likely is phased as a gap, which loses its reads
RUNS = (2, 4)
RUN_CALLS = 12_000_000  # over a cohort's calls: its number of runs
LEAD_STEPS = 127
SILENT_LINK, SILENT_MARKERS = 0.1, 200  # a weaker link across more markers is none


def phase_span(cohort: Cohort, fills: Fills, span: Span, seed: int, model: Model | None = None) -> Phase:
    """`fills` are the span's. The `model` that made them fills the halo too, if that has too few calls to join by."""
    block, markers = cohort.encode(span, _with_halo(cohort.source, span))
    block, has_parents = with_inherited_phase(cohort, block, model)
    if model and np.mean(block.dosage == MISSING) > MOST_MISSING:
        first, last = span.with_halo(HALO[0])
        halos = replace(span, start=first, stop=span.start), replace(span, start=span.stop, stop=last)
        before, after = (predict_span(cohort, model, halo) if len(halo) else Fills.empty() for halo in halos)
        fills = Fills.concatenate([before, fills, after])
    likeliest, sure = _with_fills(block, markers, fills, cohort.source.allele_count)
    given = GivenPhase(block, likeliest)
    # A settled sample needs no links: its new heterozygotes are laid on the given ones, as gaps are.
    sure[(sure == 1) & given.settled] = MISSING
    sure[given.order.T != 0] = 1

    het = np.ascontiguousarray(likeliest.T == 1)
    sample, marker = np.nonzero(het)
    follows, sites = np.diff(sample, prepend=-1) == 0, block.sites
    same_call, linked = (follows & (np.diff(keys[marker], prepend=-1) == 0) for keys in (sites.variant, sites.contig))
    rng, inherited = block.rng(seed), linked & has_parents[sample]
    copyable = _copyable(block, sure, given.settled, rng)
    if span.layout is Layout.UNMAPPED or np.count_nonzero(copyable) < FEWEST_DENSE:
        lead, order, wrong_links = np.zeros(het.shape, np.float32), given.order[het], np.zeros(len(marker))
        linked = same_call | (np.abs(order) == IN_SET) & (np.roll(order, 1) != 0)
    else:
        runs = int(np.clip(round(RUN_CALLS / cohort.sample_count / cohort.source.variant_count), *RUNS))
        lead, links, factor = phase_dosages(replace(block, dosage=sure), likeliest, given, copyable, runs, rng)
        links = np.abs(links[het])
        wrong_links = factor * link_errors(links)
        linked &= (links > SILENT_LINK) | (np.diff(marker, prepend=0) < SILENT_MARKERS)
    given.impose(lead)
    lead[has_parents] *= given.turns(lead)[has_parents]
    lead[het] = leads = _decided(lead[het], np.flatnonzero(same_call))

    unlinked = np.zeros(likeliest.shape, bool)
    unlinked[marker, sample] = ~(linked | inherited)
    counted = linked & ~same_call & (block.core.start <= marker) & (marker < block.core.stop)
    wrong = (1 - np.abs(leads * np.roll(leads, 1)) * (1 - 2 * wrong_links)) / 2
    pairs, switches = (np.bincount(sample[counted], weights, len(het)) for weights in (None, wrong[counted]))
    lead = np.rint(LEAD_STEPS * lead.T).astype(np.int8, "C")
    return Phase(
        sites.variant,
        markers.allele,
        lead,
        unlinked,
        pairs,
        switches,
        (has_parents & given.order.any(axis=1)).astype(np.int8),
    )


def with_inherited_phase(cohort: Cohort, block: Block, model: Model | None) -> tuple[Block, np.ndarray]:
    """Where the model follows a pedigree, the sire's allele comes first. Also return the samples that this phases.

    One that has any phase in the input keeps that.
    """
    if not isinstance(model, FollowsFamilies):
        return block, np.zeros(block.dosage.shape[1], bool)
    origins = model.along(cohort.with_library(model.library)).origins(block.without_misfits())
    if block.phase is not None:
        origins[:, block.phase.any(axis=0)] = 0
    return replace(block, phase=origins if block.phase is None else origins | block.phase), origins.any(axis=0)


def _with_halo(source: GenotypeSource, span: Span) -> Genotypes:
    """Spans are joined by their heterozygotes, so a halo must cross the homozygous runs."""
    least, most = HALO
    genotypes = source.read(*span.with_halo(min(most, max(least, 2 * len(span) // 3))))
    het, start, stop = genotypes.heterozygous, span.start - genotypes.start, span.stop - genotypes.start
    het = het[:, het.any(axis=0)]
    reach = [least, least]
    for side, halo in enumerate((het[:start][::-1], het[stop:])):
        if halo.size:
            lacking = (halo.cumsum(axis=0, dtype=np.int16) < HALO_HETS).mean(axis=1)
            reach[side] = max(least, int(np.count_nonzero(lacking > 1 - HALO_SHARE)))
    return genotypes[max(0, start - reach[0]) : stop + reach[1]]


def _copyable(block: Block, sure: np.ndarray, settled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sparse sample holds little but what it copied, and two with the same genotypes would confirm any phase."""
    copyable = ~sparse_samples((block.dosage != MISSING) | block.in_doubt())
    dense = np.flatnonzero(copyable & ~settled)
    copyable[dense] = ~repeated_samples(sure[:, dense], rng)
    return copyable


def _decided(leads: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """No lead of a heterozygote is 0, and those at `seconds`, a call's second allele, oppose the one before."""
    leads[seconds - 1] = (leads[seconds - 1] - leads[seconds]) / 2
    leads = np.copysign(np.maximum(np.abs(leads), 1 / LEAD_STEPS), leads)
    leads[seconds] = -leads[seconds - 1]
    return leads


def _with_fills(
    block: Block, markers: Markers, fills: Fills, allele_count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The block's dosages with the likeliest genotypes put in, and with only the sure ones."""
    likeliest, sure, in_doubt = block.dosage.copy(), block.dosage.copy(), block.in_doubt()
    for calls, genotypes, probability in fills.by_shape(allele_count):
        row, sample = fills.variant[calls] - block.sites.variant[0], fills.sample[calls]
        least = np.where(in_doubt[markers.first[row], sample], SURE_WITH_READS, SURE)
        best, is_sure = genotypes[probability.argmax(axis=1)], probability.max(axis=1) >= least
        counts = np.diff(markers.first)[row]
        for nth in range(counts.max()):
            has = nth < counts
            marker = markers.first[row[has]] + nth
            dosage = (best[has] == markers.allele[marker, None]).sum(axis=1) * block.ploidy // genotypes.shape[1]
            likeliest[marker, sample[has]] = dosage
            sure[marker, sample[has]] = np.where(is_sure[has], dosage, MISSING)
    return likeliest, sure

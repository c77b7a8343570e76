"""Impute a store's targets from its panel, window by window. The run's method fills the sites that the panel lacks."""

import copy
import functools
import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from charf.cohort.block import Block
from charf.cohort.markers import LIBRARY_CALLS, Cohort
from charf.cohort.panel import PanelParents, PanelWindow, window_lengths
from charf.cohort.phase import Phase
from charf.cohort.spans import BLOCK_VARIANTS, Layout, Span, contig_bounds, even_cuts
from charf.engine.costs import Size
from charf.engine.model_file import as_arrays, from_arrays
from charf.engine.phase import phase_span, with_inherited_phase
from charf.engine.predict import Imputed, impute_span
from charf.errors import CharfError
from charf.files import published
from charf.genotypes import MISSING
from charf.hmm.given import GivenPhase
from charf.hmm.panel import ImputedWindow, impute_window
from charf.io.fills import Fills
from charf.io.panel.folder import PanelSites, load_arrays, save_arrays
from charf.io.schema import CODEC, intact
from charf.io.store import Store
from charf.methods.interface import Model, Prediction, WeighsReads
from charf.probability import normalised

WINDOW_CALLS = 3_000_000  # in a core, unless its margins would then take most of the time
RARE_ALLELE = 0.01
FADING = 0.98  # of a heterozygote's vote, from one marker to the next


class Targets(Cohort):
    """A store as its panel sees it: every allele is a marker, and a site needs no call of its own to be filled."""

    counts_every_allele = True

    def __init__(self, store: Store) -> None:
        self.store = store
        super().__init__(store)

    def __getstate__(self) -> dict:
        """Without `fillable`, whose store would lose its change on the way."""
        return {"store": self.store}

    def __setstate__(self, state: dict) -> None:
        self.__init__(**state)  # type: ignore[misc]

    @functools.cached_property
    def fillable(self) -> "Targets":
        store = copy.copy(self.store)
        store.site_called = self.store.site_called | self.store.in_panel
        return Targets(store)

    @functools.cached_property
    def windows(self) -> dict[int, Span]:
        """By their first variant. `first` and `last` are the ends of the margins."""
        contigs = contig_bounds(self.store.variant_contig)
        return {span.start: span for bounds in contigs for span in self._windows_of(*bounds)}

    @functools.cached_property
    def spans(self) -> list[Span]:
        """The windows, and ordinary spans where the panel does not reach."""
        free = np.ones(self.store.variant_count, bool)
        for window in self.windows.values():
            free[window.start : window.stop] = False
        others = [
            replace(span, start=span.start + start, stop=span.start + stop)
            for span in self.own_spans
            for start, stop in contig_bounds(free[span.start : span.stop])
            if free[span.start + start]
        ]
        return sorted([*self.windows.values(), *others], key=lambda span: span.start)

    @functools.cached_property
    def own_spans(self) -> list[Span]:
        return Cohort(self.store).spans

    def _windows_of(self, start: int, stop: int) -> list[Span]:
        store = self.store
        if not len(typed := start + np.flatnonzero(store.in_panel[start:stop])):
            return []
        position, (low, high) = store.variant_position[start:stop], store.panel.extent(self._contig(start))
        first, last = start + np.searchsorted(position, [low, high + 1])
        centimorgans = self._centimorgans(start, store.variant_position[typed[[0, -1]]])
        length = np.ptp(store.variant_position[typed]) / 1e6 if centimorgans is None else np.ptp(centimorgans)
        core, margin = window_lengths(len(typed), length)
        core = min(core, max(min(BLOCK_VARIANTS[0], 3 * margin), WINDOW_CALLS // self.sample_count))
        firsts = typed[[cut for cut, _ in even_cuts(0, len(typed), round(len(typed) / core))[1:]]]
        cuts = np.unique([first, *(start + np.searchsorted(position, store.variant_position[firsts])), last])
        reach, places = np.r_[[first] * margin, typed, [last] * (margin + 1)], np.searchsorted(typed, cuts)
        return [
            Span(begin, end, int(reach[low]), int(reach[high + 2 * margin]), Layout.CHROMOSOME)
            for (begin, low), (end, high) in itertools.pairwise(zip(cuts.tolist(), places, strict=True))
        ]

    def _contig(self, variant: int) -> str:
        return self.store.panel_contigs[self.store.variant_contig[variant]]

    def _centimorgans(self, variant: int, at: np.ndarray) -> np.ndarray | None:
        """Of any positions on that variant's contig."""
        store, contig = self.store, self.store.variant_contig[variant]
        rows = slice(*np.searchsorted(store.variant_contig, [contig, contig + 1]))
        position = store.variant_position[rows]
        if store.centimorgans is None or np.isnan(store.centimorgans[variant]) or not np.ptp(position):
            return None
        from charf.io.convert.centimorgans import interpolated  # with all the readers, which later stages do without

        return interpolated(at, position, store.centimorgans[rows])

    def _reach(self, span: Span) -> tuple[int, int, range]:
        """The first and last position of a window's core, and the chunks of it and its margins."""
        panel, position, contig = self.store.panel, self.store.variant_position, self._contig(span.start)
        low = position[span.start] if span.first < span.start else panel.extent(contig)[0]
        high = position[span.stop] - 1 if span.stop < span.last else panel.extent(contig)[1]
        return low, high, panel.overlapping(contig, min(low, position[span.first]), max(high, position[span.last - 1]))

    def size(self) -> Size:
        panel = self.store.panel
        reaches = (self._reach(span)[2] for span in self.windows.values())
        markers = [sum(panel.chunks[chunk].markers for chunk in chunks) for chunks in reaches]
        size = Size.of(self, self.store.has_reads, has_phase=True)
        return replace(size, untyped=sum(markers), window_alleles=max(markers) * 2 * len(panel.samples))

    def alleles_of(self, block: Block) -> np.ndarray:
        """The allele that each marker counts."""
        variant = block.sites.variant
        nth = np.arange(len(variant)) - np.searchsorted(variant, variant)
        return np.where(self.store.allele_count[variant] > 2, nth, 1)

    def window(self, span: Span, variant: np.ndarray, allele: np.ndarray) -> tuple[PanelWindow, PanelSites]:
        """The panel around one of `windows`, whose markers count these alleles. The outer ones reach to its ends."""
        store, (low, high, chunks) = self.store, self._reach(span)
        sites = store.panel.sites(chunks)
        row = np.repeat(np.arange(len(sites.records)), np.diff(sites.first_marker))
        at, linked = sites.records.position[row], store.panel_markers(span.first, span.last)
        typed = np.where(allele > 0, linked[variant - span.first, allele - 1] - sites.first_marker[0], -1).clip(-1)
        core = slice(*np.searchsorted(at, [low, high + 1]).tolist())
        haplotypes, centimorgans = store.panel.haplotypes(chunks), self._centimorgans(span.start, at)
        return PanelWindow(haplotypes, sites.first_variant + row, at, centimorgans, core, typed), sites

    def window_block(self, span: Span) -> Block:
        """One of `windows` with its margins, as `fill` reads it."""
        copying = _Copying(self, span, 0)
        return self.fillable.with_library(copying.library).read(span, copying.halo)

    def needs_method(self, span: Span) -> bool:
        """Whether any site that the panel lacks has something to impute."""
        own = self.store.site_called[span.start : span.stop] & ~self.store.in_panel[span.start : span.stop]
        return bool(own.any()) and (self.store.has_reads or self.store.read(span.start, span.stop).gaps[own].any())

    def fill(
        self, span: Span, model: Model, seed: int, parents: PanelParents | None = None
    ) -> tuple[Imputed, ImputedWindow]:
        """Of one of `windows`."""
        in_panel, copying = self.store.in_panel, _Copying(self, span, seed, parents, model)
        parts = [_among(impute_span(self.fillable, copying, span), in_panel)]
        for own in self.own_spans:
            part = replace(own, start=max(own.start, span.start), stop=min(own.stop, span.stop))
            if part.start < part.stop and self.needs_method(part):
                parts.append(_among(impute_span(Cohort(self.store), model, part), ~in_panel))
        fills = Fills.concatenate([part.fills for part in parts])
        if len(parts) > 1:
            fills = fills.take(np.argsort(fills.variant, kind="stable"))
        misfits = np.unique(np.concatenate([part.misfits for part in parts]))
        window = copying.imputed or copying.impute(self.read(span, copying.halo))
        lacking = ~in_panel[span.start : span.stop]
        if lacking.any() and self.store.read(span.start, span.stop).heterozygous[lacking].any():
            by_cohort = phase_span(self, fills, span, seed, model)
            window = replace(window, phase=_with_own_sites(window.phase, by_cohort, in_panel))
        return Imputed(fills, misfits), window

    def restore(self, span: Span, path: Path) -> tuple[ImputedWindow, PanelSites]:
        """What `keep` has written."""
        with intact(path):
            imputed = from_arrays(load_arrays(path))
        window, sites = self.window(span, imputed.phase.variant, imputed.phase.allele)
        return replace(imputed, window=window), sites


def keep(imputed: ImputedWindow, path: Path) -> None:
    """Whom the targets copy between their typed markers. The export works out the other variants from that."""
    bare = replace(imputed, window=None, probability=None)  # type: ignore[arg-type]
    with published(path) as draft:
        save_arrays(as_arrays(bare), draft, CODEC)


def is_kept(path: Path) -> bool:
    try:
        return bool(load_arrays(path))
    except CharfError:
        return False


def _with_own_sites(phase: Phase, by_cohort: Phase, in_panel: np.ndarray) -> Phase:
    """The sites that the panel lacks get the cohort's phase, turned to agree with the panel's on either side."""
    lead, first = phase.lead.copy(), np.searchsorted(phase.variant, by_cohort.variant[0])
    shared, is_own = lead[first : first + len(by_cohort.lead)], ~in_panel[by_cohort.variant]
    votes, place = np.zeros((np.count_nonzero(is_own), lead.shape[1]), np.float32), is_own.cumsum() - 1
    for markers in (range(len(shared)), reversed(range(len(shared)))):
        vote = np.zeros(lead.shape[1], np.float32)
        for marker in markers:
            if is_own[marker]:
                votes[place[marker]] += vote
            else:
                agreement = shared[marker] * (by_cohort.lead[marker] / np.float32(127**2))
                vote = vote * FADING * (1 - np.abs(agreement) / 2) + agreement
    shared[is_own] = np.where(votes < 0, -by_cohort.lead[is_own], by_cohort.lead[is_own])
    return replace(phase, lead=lead)


def _among(imputed: Imputed, variants: np.ndarray) -> Imputed:
    fills, misfits = imputed
    chosen = variants[fills.variant]
    return Imputed(fills if chosen.all() else fills.take(np.flatnonzero(chosen)), misfits[variants[misfits]])


@dataclass
class _Copying(WeighsReads):
    """The panel as the model of one window."""

    targets: Targets
    span: Span
    seed: int
    parents: PanelParents | None = None
    model: Model | None = None  # which may follow a pedigree among the targets
    imputed: ImputedWindow | None = None

    def __post_init__(self) -> None:
        """Shallow reads cannot tell their own errors from heterozygotes, but alleles that are rare in the panel can."""
        if self.targets.store.has_reads and (block := self.targets.read(self.span)).reads is not None:
            window, _ = self._window(block)
            shared = np.flatnonzero(window.typed >= 0)
            share = (window.haplotypes.alt_count[window.typed[shared]] / window.haplotypes.count).astype(np.float32)
            rare = np.flatnonzero(np.minimum(share, 1 - share) < RARE_ALLELE)[
                : LIBRARY_CALLS // self.targets.sample_count
            ]
            if len(rare):
                prior = np.column_stack([1 - share, 0 * share, share])[rare].repeat(self.targets.sample_count, axis=0)
                self.library = self.targets.library.with_error_of(block.reads[shared[rare]].reshape(-1, 2), prior)

    @property
    def halo(self) -> int:
        return self.span.last - self.span.first

    def _window(self, block: Block) -> tuple[PanelWindow, np.ndarray]:
        """And the allele that each of the block's markers counts."""
        allele = self.targets.alleles_of(block)
        return self.targets.window(self.span, block.sites.variant, allele)[0], allele

    def impute(self, block: Block) -> ImputedWindow:
        window, allele = self._window(block)
        block, has_parents = with_inherited_phase(self.targets, block, self.model)
        imputed = impute_window(block, window, self.seed, self.parents)
        sire_first = imputed.phase.sire_first
        if has_parents.any():
            turns = GivenPhase(block, block.dosage).turns(imputed.phase.lead.T.astype(np.float32))[:, 0]
            sire_first = np.where(has_parents, turns, sire_first)
        self.imputed = replace(imputed, phase=replace(imputed.phase, allele=allele, sire_first=sire_first))
        return self.imputed

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        imputed, missing = self.impute(block), block.dosage == MISSING
        probability, first = imputed.probability, np.append(0, missing.sum(axis=1).cumsum())
        # The panel has no marker for the REF of a multiallelic site, which has the copies that the ALTs leave.
        for marker in np.flatnonzero(imputed.phase.allele == 0):
            alts = block.sites.variant == block.sites.variant[marker]
            alts &= imputed.window.typed >= 0
            none, one, two = 1, 0, 0
            for alt in np.flatnonzero(alts):
                p0, p1, p2 = probability[first[alt] : first[alt + 1]].T + 1e-6
                none, one, two = none * p0, one * p0 + none * p1, two * p0 + one * p1 + none * p2
            if alts.any():
                probability[first[marker] : first[marker + 1]] = normalised(np.column_stack([two, one, none]))
        return Prediction(probability[targets[missing]])

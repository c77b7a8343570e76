"""A block as inheritance is followed through it: with each call's likelihood, and with markers from far to each side.

On a sparse chip, a parent's two haplotypes are told apart only by markers that lie well beyond a span's halo.
"""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from charf.cohort.block import Block, Sites
from charf.cohort.frequencies import Frequencies
from charf.cohort.likelihoods import has_evidence
from charf.cohort.markers import Cohort
from charf.cohort.source import GenotypeSource
from charf.cohort.spans import Layout, Span
from charf.genotypes import MISSING

CHROMOSOME_MARKERS = 400  # that stand for a chromosome
FLANK_MARKERS = 128  # of those, to each side
SURE = 0.5  # a call from reads, to phase the population with
USEFUL_VARIANCE = 0.1  # of an allele; more adds little
KEPT_CHROMOSOMES = 4

_thinned: weakref.WeakKeyDictionary[GenotypeSource, dict[tuple, Block]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def as_evidence(block: Block) -> Block:
    """Its `likelihood` has all that is known of a call, and its `dosage` the calls that are likely enough."""
    dosage = block.dosage
    if block.likelihood is not None:
        dosage, in_doubt = dosage.copy(), block.in_doubt()
        posterior = Frequencies.of(block).posterior(in_doubt)
        dosage[in_doubt] = np.where(posterior.max(axis=1) > SURE, posterior.argmax(axis=1), MISSING)
    return replace(block, dosage=dosage, likelihood=block.penalties(), reads=None, read_model=None)


def flanks(cohort: Cohort | None, block: Block) -> list[Block]:
    """What lies before the block and after it, as evidence. Empty if it is a whole chromosome."""
    span, (first, last) = block.span, block.sites.variant[[0, -1]]
    if not cohort or span.layout is not Layout.CHROMOSOME or (first == span.first and last == span.last - 1):
        return []
    markers = _chromosome(cohort, span)
    start, stop = np.searchsorted(markers.sites.variant, [first, last + 1])
    return [
        _take(markers, np.r_[max(0, start - FLANK_MARKERS) : start]),
        _take(markers, np.r_[stop : min(stop + FLANK_MARKERS, len(markers.dosage))]),
    ]


def between(block: Block, sides: Sequence[Block]) -> tuple[Block, slice]:
    """A block as evidence between its `flanks`, and where its own markers lie."""
    before = len(sides[0].dosage) if sides else 0
    evidence = as_evidence(block)
    return _joined([sides[0], evidence, sides[1]], block) if sides else evidence, slice(
        before, before + len(block.dosage)
    )


def _chromosome(cohort: Cohort, span: Span) -> Block:
    """It is kept for the chromosome's other spans. Threads that ask at once each read it, which takes no longer."""
    key = type(cohort), span.first, span.last
    with _lock:
        markers = (kept := _thinned.setdefault(cohort.source, {})).get(key)
    if markers is None:
        spans = [each for each in cohort.spans if span.first <= each.start < span.last]
        size = -((span.first - span.last) // CHROMOSOME_MARKERS)
        parts = [_thin(as_evidence(cohort.read(each)), size) for each in spans]
        markers = _joined(parts, parts[0])
        with _lock:
            kept[key] = markers
            for old in list(kept)[:-KEPT_CHROMOSOMES]:
                del kept[old]
    return markers


def _thin(block: Block, size: int) -> Block:
    """The most telling of every so many markers. The fewer calls a sample has, the more each of them counts."""
    assert block.likelihood is not None
    known, called = has_evidence(block.likelihood), block.dosage != MISSING
    share = (block.dosage * called).sum(axis=1) / (block.ploidy * called.sum(axis=1) + 1)
    weight = (1 / (known.sum(axis=0) + 1)).astype(np.float32)
    worth = np.einsum("ij,j->i", known, weight) * np.minimum(share * (1 - share), USEFUL_VARIANCE)
    worth = np.pad(worth, (0, -len(worth) % size)).reshape(-1, size)
    return _take(block, worth.argmax(axis=1) + size * np.arange(len(worth)))


def _take(block: Block, markers: np.ndarray) -> Block:
    arrays = {name: values[markers] for name, values in vars(block).items() if isinstance(values, np.ndarray)}
    return replace(block, sites=block.sites.take(markers), **arrays)


def _joined(parts: Sequence[Block], like: Block) -> Block:
    def joined(each: Sequence[object]) -> dict:
        names = [name for name, values in vars(each[0]).items() if isinstance(values, np.ndarray)]
        return {name: np.concatenate([getattr(one, name) for one in each]) for name in names}

    return Block(like.span, Sites(**joined([part.sites for part in parts])), like.samples, like.ploidy, **joined(parts))

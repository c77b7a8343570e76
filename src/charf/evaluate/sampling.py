"""Which stretches of a cohort an evaluation imputes."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from charf.methods.seam import Layout, Span

PIECES = 12
PIECE_VARIANTS = (400, 2_000)  # a shorter piece would be mostly halo


def choose_pieces(spans: Sequence[Span], variants: int, rng: np.random.Generator) -> list[Span]:
    """Evenly spaced parts of spans from a random start, with about `variants` variants in all."""
    total = sum(map(len, spans))
    if variants >= total:
        return list(spans)
    size = int(np.clip(variants // PIECES, *PIECE_VARIANTS))
    # Off a chromosome any marker of a span may be the one that predicts another, so such spans stay whole.
    pieces = [piece for span in spans for piece in (cut(span, size) if span.layout is Layout.CHROMOSOME else [span])]
    sizes = np.array([len(piece) for piece in pieces])
    count = max(1, round(variants / np.average(sizes, weights=sizes)))
    places = (np.arange(count) + rng.random()) * total / count
    return [pieces[index] for index in np.unique(np.searchsorted(sizes.cumsum(), places))]


def cut(span: Span, size: int) -> list[Span]:
    """Equal parts of about `size` variants."""
    cuts = np.linspace(span.start, span.stop, max(1, round(len(span) / size)) + 1).astype(int).tolist()
    return [replace(span, start=start, stop=stop) for start, stop in itertools.pairwise(cuts)]

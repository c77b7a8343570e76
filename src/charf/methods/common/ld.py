"""Each marker's partners: the other markers of a block that say most about it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from charf.cores import spread
from charf.kernels.knn import keep_strongest
from charf.methods.common.factors import centred, refine_factors, thinned

TILE_ROWS = 128
TILE_COLUMNS = 2048
FAMILY = 12  # a sample's nearest others, whose mean stands for its family's
PAIRS = 6  # of those, how many it is compared with marker by marker
SEGMENTS = 96  # about how many segments of a genome are inherited independently

Score = Callable[[slice | np.ndarray, slice], np.ndarray]  # of some markers with some others


@dataclass(frozen=True)
class Partners:
    """Markers x partners, strongest first. Where a marker has too few, the index is -1 and the strength is 0."""

    index: np.ndarray  # int32
    r2: np.ndarray  # float32


def strongest_partners(
    dosage: np.ndarray, count: int, *, band: int | None = None, near: int = 0, samples: int = 1024
) -> Partners:
    """Those in strongest LD, among at least `band` markers to each side, or all, but for the `near` nearest.

    Correlations are measured on at most `samples` evenly spaced samples.
    """
    return best_partners(_squared_correlation(thinned(dosage, samples)), len(dosage), count, band, near)


def _squared_correlation(dosage: np.ndarray) -> Score:
    values = unit_rows(centred(dosage)[0])
    return lambda rows, columns: np.square(values[rows] @ values[columns].T)


def co_inheritance(dosage: np.ndarray, samples: int = 1024) -> Score:
    """How much markers without a map are inherited together, on about the scale of r².

    Across families LD mostly shows who is related, and true linkage cancels out, since its phase differs between
    them. But two relatives who are alike at a marker are alike at its neighbours too, whatever the phase.
    """
    dosage = thinned(dosage, samples)
    if dosage.shape[1] <= 2 * FAMILY:
        return _squared_correlation(dosage)
    values, _ = centred(dosage)
    relatives = _relatives(values)
    family = np.zeros((len(relatives), len(relatives)), np.float32)
    np.put_along_axis(family, relatives, 1 / FAMILY, axis=1)
    within = (values - values @ family.T) * (dosage >= 0)
    factors = _sharing_factors(np.ascontiguousarray(within.T), relatives[:, :PAIRS])
    # Halfway to a cosine: a partner should lie near, and should also vary within many families.
    toward = factors / np.sqrt(np.linalg.norm(factors, axis=1, keepdims=True) + np.float32(1e-3))
    within = unit_rows(within)

    return lambda rows, columns: factors[rows] @ toward[columns].T + np.square(within[rows] @ within[columns].T)


def _relatives(values: np.ndarray) -> np.ndarray:
    by_sample = unit_rows(values.T)
    similarity = by_sample @ by_sample.T
    np.fill_diagonal(similarity, -np.inf)
    return np.argsort(-similarity, axis=1, kind="stable")[:, :FAMILY]


def _sharing_factors(within: np.ndarray, relatives: np.ndarray) -> np.ndarray:
    """Markers x SEGMENTS: the main patterns in which pairs of relatives deviate from their families together."""
    pairs = np.column_stack([np.arange(len(relatives)).repeat(relatives.shape[1]), relatives.ravel()])
    first, second = np.unique(np.sort(pairs, axis=1), axis=0).T
    sharing = within[first]
    sharing *= within[second]
    sharing -= sharing.mean(axis=0)
    sharing /= np.sqrt(np.einsum("ij,ij->j", sharing, sharing) + np.float32(1e-6))
    factors = np.ascontiguousarray(sharing[:: max(1, len(sharing) // SEGMENTS)][:SEGMENTS].T)
    for _ in range(3):
        factors, variances = refine_factors(sharing, factors)
    return factors * np.sqrt(variances - np.float32(0.7) * variances[-1])


def unit_rows(values: np.ndarray) -> np.ndarray:
    return values / np.sqrt(np.maximum(np.einsum("ij,ij->i", values, values), np.float32(1e-6)))[:, None]


def best_partners(score: Score, markers: int, count: int, band: int | None = None, near: int = 0) -> Partners:
    partners = Partners(np.full((markers, count), -1, np.int32), np.zeros((markers, count), np.float32))
    reach = markers if band is None else band

    def search(start: int) -> None:
        rows = slice(start, start + TILE_ROWS)
        last = min(markers, rows.stop + reach)
        for first in range(max(0, start - reach), last, TILE_COLUMNS):
            scores = score(rows, slice(first, min(last, first + TILE_COLUMNS)))
            keep_strongest(scores, start, first, near, partners.index[rows], partners.r2[rows])

    if count:
        spread(search, range(0, markers, TILE_ROWS))
    return partners

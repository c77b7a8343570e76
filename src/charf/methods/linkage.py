"""Each marker's partners: the markers of a block in strongest linkage disequilibrium with it."""

from typing import NamedTuple

import numpy as np

from charf.cores import spread
from charf.kernels.ld import keep_strongest

TILE_ROWS = 128
TILE_COLUMNS = 2048


class Partners(NamedTuple):
    """Markers x partners, strongest first. Where a marker has too few, the index is -1 and r² is 0."""

    index: np.ndarray  # int32
    r2: np.ndarray  # float32


def centred(dosage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float32 dosages less their marker's mean, with 0 for a missing call, and those means."""
    known = dosage >= 0
    values = np.maximum(dosage, 0).astype(np.float32)
    means = values.sum(axis=1) / np.maximum(np.count_nonzero(known, axis=1), 1).astype(np.float32)
    values -= means[:, None]
    values *= known
    return values, means


def strongest_partners(
    dosage: np.ndarray, count: int, *, band: int | None = None, near: int = 0, samples: int = 1024
) -> Partners:
    """Search at least `band` markers to each side, or all of them, leaving out the `near` nearest on each side.

    Correlations are measured on at most `samples` evenly spaced samples.
    """
    marker_count, sample_count = dosage.shape
    if sample_count > samples:
        dosage = dosage.take(np.arange(samples) * sample_count // samples, axis=1)
    values, _ = centred(dosage)
    values /= np.sqrt(np.maximum(np.einsum("ij,ij->i", values, values), np.float32(1e-6)))[:, None]
    partners = Partners(np.full((marker_count, count), -1, np.int32), np.zeros((marker_count, count), np.float32))
    reach = marker_count if band is None else band

    def search(start: int) -> None:
        rows = slice(start, start + TILE_ROWS)
        last = min(marker_count, rows.stop + reach)
        for first in range(max(0, start - reach), last, TILE_COLUMNS):
            correlation = values[rows] @ values[first : min(last, first + TILE_COLUMNS)].T
            keep_strongest(correlation, start, first, near, partners.index[rows], partners.r2[rows])

    if count:
        spread(search, range(0, marker_count, TILE_ROWS))
    return partners

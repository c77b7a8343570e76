"""A store with some of its known calls hidden."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from charf.engine.cohort import StoreCohort
from charf.io.store import MISSING_ALLELE, PADDING, Store

TILE = 64  # variants that share a stream of random numbers


@dataclass(frozen=True)
class Tile:
    """What a pattern may look at. Matrices are variants x samples."""

    start: int
    genotypes: np.ndarray
    known: np.ndarray  # whole calls
    gaps: np.ndarray  # the calls that imputation fills

    @classmethod
    def read(cls, store: Store, start: int, stop: int) -> Tile:
        genotypes = store.genotypes(start, stop)
        return cls(start, genotypes, whole_calls(genotypes), store.fillable(start, stop, genotypes))

    def __getitem__(self, rows: slice) -> Tile:
        return Tile(self.start + rows.start, self.genotypes[rows], self.known[rows], self.gaps[rows])

    def alternate_share(self) -> np.ndarray:
        """The share of each call's alleles that is not REF, or NaN."""
        alternate, ploidy = count_alleles(self.genotypes > 0), count_alleles(self.genotypes != PADDING)
        return np.divide(alternate, ploidy, out=np.full(ploidy.shape, np.nan, np.float32), where=self.known)


Pattern = Callable[[Tile, np.random.Generator], np.ndarray]


def count_alleles(chosen: np.ndarray) -> np.ndarray:
    """Sum over the last axis, slot by slot: numpy is slow at reducing so short an axis."""
    counts = chosen[..., 0].astype(np.int8)
    for slot in range(1, chosen.shape[-1]):
        counts += chosen[..., slot]
    return counts


def whole_calls(genotypes: np.ndarray) -> np.ndarray:
    return (count_alleles(genotypes == MISSING_ALLELE) == 0) & (genotypes[..., 0] != PADDING)


def heterozygous(tile: Tile) -> np.ndarray:
    differs = np.zeros(tile.known.shape, bool)
    for slot in range(1, tile.genotypes.shape[2]):
        differs |= (tile.genotypes[..., slot] != tile.genotypes[..., 0]) & (tile.genotypes[..., slot] != PADDING)
    return differs & tile.known


class HiddenStore:
    """Reads like a `Store`. Whether a call is hidden does not depend on the range in which it is read.

    Only what a `StoreCohort` needs is passed on, so that no other figure of the store can betray a hidden call.
    """

    def __init__(self, store: Store, pattern: Pattern, seed: Sequence[int]) -> None:
        self._store, self._pattern, self._seed = store, pattern, seed
        self.sample_count, self.variant_count = store.sample_count, store.variant_count
        self.contigs, self.ploidy_counts, self.allele_count = store.contigs, store.ploidy_counts, store.allele_count
        self.variant_contig, self.variant_position = store.variant_contig, store.variant_position

    def as_store(self) -> Store:
        return cast("Store", self)

    def cohort(self) -> StoreCohort:
        return StoreCohort(self.as_store())

    def reveal(self, start: int, stop: int) -> tuple[Tile, np.ndarray]:
        """The true calls and the mask of the hidden ones, for scoring."""
        first, last = start - start % TILE, min(self.variant_count, stop + -stop % TILE)
        truth = Tile.read(self._store, first, last)
        hidden = np.empty(truth.known.shape, bool)
        for row in range(0, last - first, TILE):
            rng = np.random.default_rng([*self._seed, first + row])
            hidden[row : row + TILE] = self._pattern(truth[row : row + TILE], rng)
        hidden &= truth.known
        emptied = np.flatnonzero((hidden == truth.known).all(axis=1))  # a site without calls is never filled
        hidden[emptied, hidden[emptied].argmax(axis=1)] = False
        rows = slice(start - first, stop - first)
        return truth[rows], hidden[rows]

    def genotypes(self, start: int, stop: int) -> np.ndarray:
        truth, hidden = self.reveal(start, stop)
        genotypes = truth.genotypes.copy()
        calls, places = genotypes.reshape(-1, genotypes.shape[2]), np.flatnonzero(hidden)
        calls[places] = np.minimum(calls[places], MISSING_ALLELE)
        return genotypes

    def fillable(self, start: int, stop: int, genotypes: np.ndarray) -> np.ndarray:
        truth, hidden = self.reveal(start, stop)
        return truth.gaps | hidden

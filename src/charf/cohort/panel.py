"""A reference panel's haplotypes, and the windows in which targets are imputed from them.

A panel has one marker for each ALT allele. Haplotypes 2i and 2i + 1 are sample i's, and a haploid's are equal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

RARE = 256  # a marker is rare if at most one haplotype in so many has its minor allele
CORE_CENTIMORGANS, MARGIN_CENTIMORGANS = 20.0, 2.0
CORE_TYPED, MARGIN_TYPED = (1_000, 8_000), (100, 1_000)  # the fewest and the most typed markers


@dataclass(frozen=True)
class Haplotypes:
    """Who carries the minor allele of each marker: a list for a rare marker, and a row of bits for any other."""

    count: int
    alt_count: np.ndarray  # int32 per marker
    bits: np.ndarray  # uint8, common markers x (count / 8), lowest bit first
    carriers: np.ndarray  # int32: those of one rare marker after the other

    @classmethod
    def of(cls, alleles: np.ndarray) -> Self:
        """`alleles` is markers x haplotypes, each 0 or 1."""
        count, alt_count = alleles.shape[1], np.count_nonzero(alleles, axis=1).astype(np.int32)
        minor = alleles != (2 * alt_count > count)[:, None]
        rare = np.minimum(alt_count, count - alt_count) <= count // RARE
        carriers = (np.flatnonzero(minor[rare]) % count).astype(np.int32)
        return cls(count, alt_count, np.packbits(minor[~rare], axis=1, bitorder="little"), carriers)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("alt_count", "bits", "carriers"))
        return cls(parts[0].count, *arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        """To be stored, and compressed."""
        return {"alt_count": self.alt_count, "bits": self.bits, "carriers": self.carriers}

    @classmethod
    def from_arrays(cls, count: int, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(count, arrays["alt_count"], arrays["bits"], arrays["carriers"])

    def __len__(self) -> int:
        return len(self.alt_count)

    @property
    def alt_is_major(self) -> np.ndarray:
        return 2 * self.alt_count > self.count

    @property
    def minor_count(self) -> np.ndarray:
        return np.minimum(self.alt_count, self.count - self.alt_count)

    @property
    def rare(self) -> np.ndarray:
        return self.minor_count <= self.count // RARE

    def take(self, markers: np.ndarray | slice) -> Self:
        rare = self.rare
        listed = self.minor_count * rare
        ends, lengths = listed.cumsum()[markers], listed[markers]
        places = np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths)
        rows = ((~rare).cumsum() - 1)[markers][~rare[markers]]
        return type(self)(self.count, self.alt_count[markers], self.bits[rows], self.carriers[places])

    def minor_alleles(self, haplotypes: np.ndarray) -> np.ndarray:
        """Uint8, markers x some distinct haplotypes."""
        alleles, rare = np.zeros((len(self), len(haplotypes) + 1), np.uint8), self.rare
        alleles[~rare, :-1] = self.bits[:, haplotypes >> 3] >> (haplotypes & 7).astype(np.uint8) & 1
        column = np.full(self.count, -1)
        column[haplotypes] = np.arange(len(haplotypes))
        alleles[np.flatnonzero(rare).repeat(self.minor_count[rare]), column[self.carriers]] = 1
        return alleles[:, :-1]

    def dense(self) -> np.ndarray:
        """Uint8, markers x haplotypes."""
        alleles, rare = np.zeros((len(self), self.count), np.uint8), self.rare
        alleles[~rare] = np.unpackbits(self.bits, axis=1, count=self.count, bitorder="little")
        alleles[np.flatnonzero(rare).repeat(self.minor_count[rare]), self.carriers] = 1
        alleles ^= self.alt_is_major[:, None]
        return alleles


@dataclass(frozen=True)
class PanelWindow:
    """Consecutive markers of one contig."""

    haplotypes: Haplotypes
    variant: np.ndarray  # per marker, its variant's index in the panel
    position: np.ndarray
    centimorgans: np.ndarray | None
    core: slice  # of the markers; the rest is margin
    typed: np.ndarray  # for each marker of the targets' block, its marker here, or -1

    @property
    def untyped(self) -> np.ndarray:
        """The markers of the core that the targets lack."""
        return np.setdiff1d(np.arange(self.core.start, self.core.stop), self.typed)


@dataclass(frozen=True)
class PanelParents:
    """By target."""

    samples: np.ndarray  # x 2: the sire's and the dam's index among the panel's samples, or UNKNOWN
    is_line: np.ndarray  # it was selfed or doubled from their F1, or from the one that is known


def window_lengths(typed: int, centimorgans: float) -> tuple[int, int]:
    """The typed markers of a core and of each margin, on a contig with so many over so long a map.

    Without a map, count a centimorgan for each megabase.
    """
    density = typed / max(centimorgans, 1e-9)
    core, margin = (
        np.clip(density * CORE_CENTIMORGANS, *CORE_TYPED),
        np.clip(density * MARGIN_CENTIMORGANS, *MARGIN_TYPED),
    )
    return int(core), int(margin)

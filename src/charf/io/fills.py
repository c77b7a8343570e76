"""Genotype probabilities of the gaps, and of the observed calls that are in doubt, in memory and on disk."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from charf.cohort.phase import Phase
from charf.errors import CharfError
from charf.files import published, remove
from charf.genotypes import by_shape
from charf.io.schema import (
    FILL_CALL,
    FILL_FIRST,
    FILL_PROBABILITY,
    PHASE_LEAD,
    PHASE_MARKER,
    PHASE_SWITCHES,
    PHASE_UNLINKED,
    Group,
    intact,
)

FORMAT_VERSION = 2
STEPS = 60_000  # of a probability on disk; the output has four decimals


@dataclass
class Fills:
    """One entry per call, sorted by variant and sample. Variants are numbered as in the store.

    Call `i` has `probability[offset[i] : offset[i + 1]]`, in the order of VCF's GP over all alleles of its site.
    """

    variant: np.ndarray
    sample: np.ndarray
    ploidy: np.ndarray
    offset: np.ndarray
    probability: np.ndarray

    def __post_init__(self) -> None:
        self.variant = np.ascontiguousarray(self.variant, np.int64)
        self.sample = np.ascontiguousarray(self.sample, np.int32)
        self.ploidy = np.ascontiguousarray(self.ploidy, np.int8)
        self.offset = np.ascontiguousarray(self.offset, np.int64)
        self.probability = np.ascontiguousarray(self.probability, np.float32).reshape(-1)

    def __len__(self) -> int:
        return len(self.variant)

    @classmethod
    def empty(cls) -> "Fills":
        return cls(np.empty(0), np.empty(0), np.empty(0), np.zeros(1), np.empty(0))

    @classmethod
    def concatenate(cls, several: Sequence["Fills"]) -> "Fills":
        if len(several) < 2:
            return several[0] if several else cls.empty()
        columns = [(one.variant, one.sample, one.ploidy, np.diff(one.offset), one.probability) for one in several]
        variant, sample, ploidy, sizes, probability = map(np.concatenate, zip(*columns, strict=True))
        return cls(variant, sample, ploidy, _offsets(sizes), probability)

    def between(self, start: int, stop: int) -> "Fills":
        """The calls of the variants `start` to `stop`."""
        first, last = np.searchsorted(self.variant, [start, stop])
        calls, offset = slice(first, last), self.offset[first : last + 1]
        probability = self.probability[offset[0] : offset[-1]]
        return Fills(self.variant[calls], self.sample[calls], self.ploidy[calls], offset - offset[0], probability)

    def among(self, calls: np.ndarray, start: int) -> "Fills":
        """Those that a mask of the variants from `start` on marks."""
        return self.take(np.flatnonzero(calls[self.variant - start, self.sample]))

    def by_shape(self, allele_count: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For the calls of each ploidy and allele count: their indices, the possible genotypes, and their GP."""
        for calls, genotypes in by_shape(allele_count[self.variant], self.ploidy):
            yield calls, genotypes, self.probability[self.offset[calls, None] + np.arange(len(genotypes))]

    def confidence(self) -> np.ndarray:
        """The probability of each call's likeliest genotype."""
        return np.maximum.reduceat(self.probability, self.offset[:-1])

    def expected_error(self) -> np.ndarray:
        return np.maximum(0, 1 - self.confidence())

    def take(self, calls: np.ndarray) -> "Fills":
        """The calls with these indices, in that order."""
        sizes = np.diff(self.offset)[calls]
        offset = _offsets(sizes)
        values = np.arange(offset[-1]) + np.repeat(self.offset[calls] - offset[:-1], sizes)
        return Fills(self.variant[calls], self.sample[calls], self.ploidy[calls], offset, self.probability[values])


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


class Totals(NamedTuple):
    """Over all spans."""

    misfits: np.ndarray  # the variants whose reads fit no genotypes
    phased_markers: int
    pairs: int  # these two as in `Phase`
    switches: float

    @property
    def switch_error(self) -> float | None:
        return self.switches / self.pairs if self.pairs else None


class FillStore:
    """A folder with one zarr group for each span of variants. A span's group appears only when it is whole."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        self._known_spans: list[tuple[int, int]] = []

    def has(self, start: int, stop: int) -> bool:
        return self._folder(start, stop).is_dir()

    def write(
        self, start: int, stop: int, fills: Fills, misfits: Iterable[int] = (), phase: Phase | None = None
    ) -> None:
        """Keep a span's fills, even if there are none. A span that is there already stays as it is."""
        if self.has(start, stop):
            return
        first_call = np.searchsorted(fills.variant, np.arange(start, stop + 1))
        if first_call[0] != 0 or first_call[-1] != len(fills):
            raise ValueError(f"fills lie outside the variants {start} to {stop}")
        if len(fills) and not 0 <= fills.probability.min() <= fills.probability.max() < 1.001:
            raise ValueError("a fill has a probability outside 0 to 1")
        step, firsts = np.diff(fills.sample, prepend=np.int32(0)), first_call[first_call < len(fills)]
        step[firsts] = fills.sample[firsts]
        columns = step, fills.ploidy, np.diff(fills.offset)
        narrowest = np.min_scalar_type(max(int(column.max(initial=0)) for column in columns))
        calls = np.stack(columns, axis=1, dtype=narrowest, casting="unsafe")
        facts: dict[str, Any] = {"format_version": FORMAT_VERSION, "misfits": list(map(int, misfits))}
        if phase:
            facts |= {
                "markers": len(phase.variant),
                "pairs": int(phase.pairs.sum()),
                "switches": float(phase.switches.sum()),
            }
        try:
            with published(self._folder(start, stop)) as draft:
                group = Group.create(draft, facts)
                if phase and len(phase.variant):
                    group.save(PHASE_MARKER, np.column_stack([phase.variant, phase.allele]))
                    group.save(PHASE_LEAD, phase.lead)
                    group.save(PHASE_UNLINKED, np.packbits(phase.unlinked, axis=1))
                    group.save(PHASE_SWITCHES, np.column_stack([phase.pairs, phase.switches, phase.sire_first]))
                group.save(FILL_FIRST, np.column_stack([first_call, fills.offset[first_call]]))
                group.save(FILL_CALL, calls, narrowest)
                group.save(
                    FILL_PROBABILITY, (fills.probability * np.float32(STEPS) + np.float32(0.5)).astype(np.uint16)
                )
        except OSError:
            if not self.has(start, stop):  # otherwise another run published the span first
                raise

    def spans(self) -> list[tuple[int, int]]:
        names = (re.fullmatch(r"(\d+)-(\d+)", path.name) for path in self.path.glob("*-*"))
        return sorted((int(name[1]), int(name[2])) for name in names if name)

    def totals(self) -> Totals:
        facts = [Group(self._folder(*span)).attributes(FORMAT_VERSION) for span in self.spans()]
        return Totals(
            np.array([variant for span in facts for variant in span.get("misfits", ())], np.int64),
            *(sum(span.get(name, 0) for span in facts) for name in ("markers", "pairs", "switches")),
        )

    def phase(self, start: int, stop: int) -> Phase | None:
        """Of one of the `spans`."""
        group = Group(self._folder(start, stop))
        if not (markers := group.attributes(FORMAT_VERSION).get("markers")):
            return None if markers is None else Phase.empty()
        with intact(group.path):
            lead, (variant, allele) = group.read(PHASE_LEAD), group.read(PHASE_MARKER).T
            unlinked = np.unpackbits(group.read(PHASE_UNLINKED), axis=1, count=lead.shape[1]).view(bool)
            if not len(lead) == len(unlinked) == len(variant) == markers:
                raise ValueError("the arrays disagree")
            pairs, switches, sire_first = group.read(PHASE_SWITCHES).T
            return Phase(variant, allele, lead, unlinked, pairs, switches, sire_first.astype(np.int8))

    def covers(self, start: int, stop: int) -> bool:
        if self._covering(start, stop) is None:
            self._known_spans = self.spans()
        return self._covering(start, stop) is not None

    def drop_if_damaged(self, start: int, stop: int) -> None:
        try:
            if self._folder(start, stop).exists():
                self._read_span(start, stop, start, stop)
                self.phase(start, stop)
        except CharfError:
            self.drop(start, stop)

    def drop(self, start: int, stop: int) -> None:
        remove(self._folder(start, stop))

    def read(self, start: int, stop: int) -> Fills:
        """The fills of any range of variants whose spans have been written."""
        if not self.covers(start, stop):
            raise CharfError(f"{self.path} lacks some of the variants {start + 1} to {stop}; impute them first")
        return Fills.concatenate([self._read_span(*bounds) for bounds in self._covering(start, stop) or []])

    def _covering(self, start: int, stop: int) -> list[tuple[int, int, int, int]] | None:
        """The bounds of each span, and of what is wanted of it."""
        spans = []
        for first, last in self._known_spans:
            if first <= start < min(last, stop):
                spans.append((first, last, start, min(last, stop)))
                start = last
        return spans if start >= stop else None

    def _folder(self, start: int, stop: int) -> Path:
        return self.path / f"{start}-{stop}"

    def _read_span(self, first: int, last: int, start: int, stop: int) -> Fills:
        group = Group(self._folder(first, last))
        version = group.attributes(FORMAT_VERSION)["format_version"]
        with intact(group.path):
            first_call, first_value = group.read(FILL_FIRST, start - first, stop - first + 1).T
            sample, ploidy, sizes = group.read(FILL_CALL, first_call[0], first_call[-1]).T
            probability = group.read(FILL_PROBABILITY, first_value[0], first_value[-1])
            variant = np.repeat(np.arange(start, stop), np.diff(first_call))
            if len(variant) != len(sample) or sizes.sum() != len(probability):
                raise ValueError("the arrays disagree")
            if version > 1:  # format 1 has the samples themselves, and floats
                steps = _offsets(sample)
                sample = steps[1:] - steps[first_call[:-1] - first_call[0]].repeat(np.diff(first_call))
                probability = probability / np.float32(STEPS)
            return Fills(variant, sample, ploidy, _offsets(sizes), probability)

"""The first pass over a source: check every record, keep its text, and note what the store's layout depends on."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from charf.errors import CharfError
from charf.io.arrays import CODEC, decompress
from charf.io.header import FIXED_COLUMNS, Header
from charf.io.ordered import in_order
from charf.io.records import LineError, Reading, Records
from charf.io.source import Source
from charf.io.text import Piece
from charf.kernels.vcf_calls import WIDEST
from charf.kernels.vcf_lines import REACH


@dataclass
class Part:
    """A compressed piece of text with at least one record."""

    path: Path
    digest: bytes
    text_size: int
    contigs: list[str]  # in runs
    run_lengths: np.ndarray
    position: np.ndarray
    length: np.ndarray
    allele_count: np.ndarray
    site_called: np.ndarray
    tally: np.ndarray

    def __len__(self) -> int:
        return len(self.position)

    def records(self) -> Records:
        return Records(decompress(self.path))


@dataclass
class Staged:
    header: Header
    parts: list[Part] = field(default_factory=list)
    whole_calls: dict[int, np.ndarray] = field(default_factory=dict)  # by ploidy, per sample

    @property
    def contigs(self) -> list[str]:
        return list(dict.fromkeys(contig for part in self.parts for contig in part.contigs))

    @property
    def width(self) -> int:
        """The highest ploidy of a call with any known allele."""
        return max([*self.whole_calls, *(int(part.tally[WIDEST]) for part in self.parts)]) or 2

    def gather(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in self.parts])

    def contig_numbers(self, contigs: list[str]) -> np.ndarray:
        number = {name: index for index, name in enumerate(contigs)}
        runs = np.array([number[name] for part in self.parts for name in part.contigs], np.int32)
        return np.repeat(runs, self.gather("run_lengths"))

    def is_sorted(self) -> bool:
        steps = np.diff(self.contig_numbers(self.contigs))
        return bool(np.all((steps > 0) | ((steps == 0) & (np.diff(self.gather("position")) >= 0))))

    def count(self, whole_calls: dict[int, np.ndarray]) -> None:
        for ploidy, counts in whole_calls.items():
            self.whole_calls[ploidy] = self.whole_calls.get(ploidy, 0) + counts


@dataclass
class _Checked:
    line_count: int = 0
    done: float = 0
    error: LineError | None = None
    part: Part | None = None
    whole_calls: dict[int, np.ndarray] = field(default_factory=dict)
    keys: set[tuple[str, str, bool]] = field(default_factory=set)


def stage(source: Source, folder: Path, min_depth: int, min_gq: int, progress: Callable[[float], None]) -> Staged:
    folder.mkdir()
    staged = Staged(source.header)
    reading = Reading(source.header.samples, source.header.flag_key(), min_depth, min_gq)
    lines_read = source.lines_before
    keys: set[tuple[str, str, bool]] = set()

    def check(numbered: tuple[int, Piece]) -> _Checked:
        number, piece = numbered
        try:
            return _check(piece, reading, folder / str(number))
        except LineError as error:
            return _Checked(error=error)

    def note(checked: _Checked) -> None:
        nonlocal lines_read
        if checked.error:
            raise CharfError(f"{source.path}, {source.unit} {lines_read + checked.error.line + 1}: {checked.error}")
        lines_read += checked.line_count
        staged.parts += [checked.part] if checked.part else []
        staged.count(checked.whole_calls)
        keys.update(checked.keys)
        progress(checked.done)

    in_order(check, enumerate(source.pieces), note)
    if staged.parts and ("FORMAT", "GT", True) not in keys:
        raise CharfError(f"{source.path}: no record has a GT field, so there are no genotypes")
    for kind, key, has_value in sorted(keys, key=lambda used: (used[0], used[1], not used[2])):
        staged.header.declare_used(kind, key, has_value)
    for contig in staged.contigs:
        staged.header.declare_used("contig", contig)
    return staged


def _check(piece: Piece, reading: Reading, path: Path) -> _Checked:
    records = Records(piece.load())
    checked = _Checked(records.line_count, piece.done)
    if not len(records):
        return checked
    records.check_sites(len(reading.samples))
    calls = records.read_calls(reading, width=2)
    records.check_genotype_count(calls.ploidy)
    if not records.has_last_break:
        _check_last_call(records)

    for ploidy in range(1, int(calls.ploidy.max()) + 1):
        if (whole := calls.ploidy == ploidy).any():
            checked.whole_calls[ploidy] = whole.sum(axis=0, dtype=np.int32).astype(np.int64)
    for schema in records.schemas[0]:
        checked.keys.update(("FILTER", key, True) for key in schema.filters)
        checked.keys.update(("INFO", key, has_value) for key, has_value in schema.info)
        checked.keys.update(("FORMAT", key, True) for key in schema.fields)
    data = CODEC.encode(records.text)
    path.write_bytes(data)
    checked.part = Part(
        path, hashlib.sha256(data).digest(), len(records.text), *records.contig_runs(), records.position.copy(),
        np.clip(records.table[:, REACH] - records.position + 1, 1, 2**31 - 1).astype(np.int32),
        records.allele_count.astype(np.int16), calls.ploidy.max(axis=1) > 0, calls.tally,
    )  # fmt: skip
    return checked


def _check_last_call(records: Records) -> None:
    """A file typed by hand may lack its last line break, but so does one that was cut within its last call."""

    def copies(cell: bytes) -> int:
        return len(re.split(rb"[/|]", cell.partition(b":")[0]))

    def values(cell: bytes) -> int:
        return len(re.findall(rb"[^:,]+", cell))

    *others, last = records.whole(-1).split(b"\t")[len(FIXED_COLUMNS) :]
    called = [cell for cell in others if not cell.startswith(b".")]
    earlier = [records.whole(-2).rpartition(b"\t")[2]] if len(records) > 1 else []
    few_copies = copies(last) < min(map(copies, called + earlier), default=0)
    few_values = values(last) < min((values(cell) for cell in called if copies(cell) == copies(last)), default=0)
    if (few_copies or few_values) and not last.startswith(b"."):
        cause = "the file is truncated in the middle of a call; if that call is whole, put a line break after it"
        raise LineError(records.line[-1], cause)

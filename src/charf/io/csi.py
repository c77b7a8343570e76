"""The CSI index of a sorted, bgzipped file, built from what its writer knows, so that the file is not read again.

CSI rather than TBI, which ends at 537 Mb, short of a wheat chromosome.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from charf.io import bgzf
from charf.io.header import encode

_SHIFT = 14  # the smallest bins span 16 kb


@dataclass(frozen=True)
class Chunks:
    """Runs of records that share a contig and a bin."""

    contig: np.ndarray
    level: np.ndarray  # of the bin, counted from the smallest bins up
    window: np.ndarray  # the bin's place within its level
    start: np.ndarray  # virtual offsets
    stop: np.ndarray
    records: np.ndarray

    @classmethod
    def of(cls, contig: np.ndarray, position: np.ndarray, reach: np.ndarray, offsets: np.ndarray) -> "Chunks":
        """`offsets` has the start of each record and the end of the last."""
        first = np.maximum(position - 1, 0) >> _SHIFT
        last = np.maximum(np.minimum(reach, 1 << 41) - 1 >> _SHIFT, first)
        level = -(-np.frexp(first ^ last)[1] // 3)
        window = first >> 3 * level
        firsts = np.flatnonzero(np.diff(np.stack([contig, level, window]), prepend=-1).any(axis=0))
        ends = np.append(firsts[1:], len(contig))
        return cls(contig[firsts], level[firsts], window[firsts], offsets[firsts], offsets[ends], ends - firsts)

    def moved(self, file_offset: int) -> np.ndarray:
        shift = file_offset << 16
        return np.stack([self.contig, self.level, self.window, self.start + shift, self.stop + shift, self.records])


def text_index(chunks: Sequence[np.ndarray], contigs: Sequence[str]) -> bytes:
    """The index of a VCF. It names the contigs that have records."""
    table = _table(chunks)
    used, table[0] = np.unique(table[0], return_inverse=True)
    names = b"".join(encode(contigs[contig]) + b"\0" for contig in used)
    vcf_columns = struct.pack("<7i", 2, 1, 2, 0, ord("#"), 0, len(names))
    return _index(table, len(used), vcf_columns + names)


def binary_index(chunks: Sequence[np.ndarray], contig_count: int) -> bytes:
    """The index of a BCF, whose contigs are numbered as in its header."""
    return _index(_table(chunks), contig_count, b"")


def _table(chunks: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty((6, 0), np.int64), *chunks], axis=1)


def _index(table: np.ndarray, contig_count: int, description: bytes) -> bytes:
    contig, level, window, start, stop, records = table
    depth = int(max(6, (level + -(-np.frexp(window)[1] // 3)).max(initial=0)))
    bins = (8 ** (depth - level) - 1) // 7 + window

    # Each contig has one more bin, past all others, with its extent and its number of records.
    used, firsts = np.unique(contig, return_index=True)
    lasts = len(contig) - 1 - np.unique(contig[::-1], return_index=True)[1]
    totals = np.bincount(contig, records, contig_count).astype(np.int64)[used]
    contig = np.concatenate([contig, used, used])
    bins = np.concatenate([bins, np.full(2 * len(used), (8 ** (depth + 1) - 1) // 7 + 1)])
    pairs = np.column_stack([np.r_[start, start[firsts], totals], np.r_[stop, stop[lasts], np.zeros_like(totals)]])
    order = np.lexsort((bins, contig))
    contig, bins, pairs = contig[order], bins[order], pairs[order]

    # In 32-bit words: for a contig its number of bins, for a bin four words, and for each of its chunks four more.
    is_first = np.diff(np.stack([contig, bins]), prepend=-1).any(axis=0)
    places = contig + 1 + 4 * (np.cumsum(is_first) + np.arange(len(bins)))
    words = np.zeros(contig_count + 4 * (is_first.sum() + len(bins)), "<u4")
    words[places[:, None] + np.arange(4)] = pairs.astype("<i8").view("<u4")
    bin_places = places[is_first] - 4
    words[bin_places] = bins[is_first]
    words[bin_places + 3] = np.diff(np.flatnonzero(is_first), append=len(bins))
    words[bin_places[np.unique(contig[is_first], return_index=True)[1]] - 1] = np.bincount(contig[is_first])[used]

    head = b"CSI\1" + struct.pack("<3i", _SHIFT, depth, len(description)) + description
    return bgzf.compress(head + struct.pack("<i", contig_count) + words.tobytes() + bytes(8)).data + bgzf.END_MARKER

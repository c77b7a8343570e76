"""Reduce VCF lines to their distinct sample cells, and give each sample its cell back once they are BCF records."""

import numpy as np

from charf.kernels.jit import inner_kernel, kernel
from charf.kernels.vcf.lines import CALLS, TAB
from charf.kernels.vcf.patch import copy_text

_TYPE_BYTES = np.array([0, 1, 2, 4, 8, 4, 0, 1])  # by BCF's type
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LONG = 15  # a length that stands for the integer after it


@kernel
def distinct_cells(
    text: np.ndarray, ends: np.ndarray, slots: np.ndarray, cell_of: np.ndarray, out: np.ndarray, out_ends: np.ndarray
) -> None:
    """Copy the lines without their breaks and repeated cells, and note which of the rest each sample has.

    `slots` is a table of zeros, a power of two longer than the samples, for a cell's start and stop, and its place.
    """
    at = to = 0
    for line in range(len(ends)):
        first, end, tabs, count = at, ends[line] - 1, 0, 0
        while at < end and tabs < CALLS:
            at, tabs = at + 1, tabs + (text[at] == TAB)
        at -= tabs == CALLS
        to = copy_text(out, to, text, first, at)
        for sample in range(cell_of.shape[1] if at < end else 0):
            start, digest = at, np.uint64(0)
            at += at < end
            while at < end and text[np.uint64(at)] != TAB:
                at, digest = at + 1, (digest + np.uint64(text[np.uint64(at)])) * _MIXER
            slot = np.int64(digest >> np.uint64(32)) & len(slots) - 1
            while slots[slot, 1] > first:
                if _is_same(text, start, at, slots[slot, 0], slots[slot, 1]):
                    break
                slot = slot + 1 & len(slots) - 1
            if slots[slot, 1] <= first:
                slots[slot, 0], slots[slot, 1], slots[slot, 2] = start, at, count
                to, count = copy_text(out, to, text, start, at), count + 1
            cell_of[line, sample] = slots[slot, 2]
        at, out_ends[line] = end + 1, to


@inner_kernel
def _is_same(text: np.ndarray, start: int, stop: int, other: int, other_stop: int) -> bool:
    if stop - start != other_stop - other:
        return False
    step = 0
    while step < stop - start and text[np.uint64(start + step)] == text[np.uint64(other + step)]:
        step += 1
    return step == stop - start


@inner_kernel
def _read_number(data: np.ndarray, at: int, size: int) -> int:
    value = 0
    for byte in range(size):
        value |= int(np.int64(data[at + byte])) << 8 * byte
    return value


@kernel
def expand_records(
    data: np.ndarray, starts: np.ndarray, cell_of: np.ndarray, out: np.ndarray, ends: np.ndarray
) -> None:
    """Write the BCF records at `starts` with a sample for each column of `cell_of`, and note where each ends."""
    to, samples = 0, cell_of.shape[1]
    for record in range(len(starts)):
        start, first = starts[record], to
        at, cells = start + 8 + _read_number(data, start, 4), _read_number(data, start + 28, 3)
        to = fields = copy_text(out, to, data, start, at)
        for _ in range(data[start + 31]):
            kind = at + 1 + _TYPE_BYTES[data[at] & 15]  # past the key
            length, values = np.int64(data[kind] >> 4), kind + 1
            if length == _LONG:
                size = _TYPE_BYTES[data[values] & 15]
                length, values = _read_number(data, values + 1, size), values + 1 + size
            to, size = copy_text(out, to, data, at, values), length * _TYPE_BYTES[data[kind] & 15]
            for byte in range(size):
                for sample in range(samples):
                    source = np.uint64(values + cell_of[record, sample] * size + byte)
                    out[np.uint64(to + sample * size + byte)] = data[source]
            at, to = values + cells * size, to + samples * size
        for byte in range(4):
            out[first + 4 + byte] = (to - fields) >> 8 * byte & 255
        for byte in range(3):
            out[first + 28 + byte] = samples >> 8 * byte & 255
        ends[record] = to

"""Rows of calls as small codes. A row holds few distinct ones, so only those are translated, and the rest looked up."""

from collections.abc import Iterable, Sequence

import numpy as np

from charf.io.formats.vcf.header import encode

MOST_CODES = 64


def code_sets(codes: np.ndarray) -> list[int]:
    """For each row, a bit for each code that it holds."""
    return list(np.bitwise_or.reduce(np.left_shift(np.uint64(1), codes, dtype=np.uint64), axis=1).tolist())


def members(code_set: int) -> list[int]:
    return [code for code in range(code_set.bit_length()) if code_set >> code & 1]


def cell_table(codes: Sequence[int], texts: Iterable[str]) -> np.ndarray:
    """Each code's text, after a tab."""
    cells = {code: encode(f"\t{text}") for code, text in zip(codes, texts, strict=True)}
    return np.array([cells.get(code, b"") for code in range(max(codes) + 1)])


def joined(table: np.ndarray, codes: np.ndarray) -> bytes:
    return table.take(codes).tobytes().replace(b"\0", b"")

"""The rows of a text table that is only read, such as a genetic map or a pedigree. It may be gzipped."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from charf.errors import CharfError
from charf.io.formats.source import TextFile
from charf.tables.csv.sheet import SNIFFED_ROWS, content

LONGEST_ROW = 1 << 12  # characters; a .ped file goes on with genotypes
Row = tuple[int, list[str]]  # a line's number and its cells


def read_rows(path: Path, sniff: Callable[[Iterator[str]], tuple[str, int]]) -> Iterator[Row]:
    """Those that have any cell. `sniff` tells the separator, and under how many cells spaces count as tabs."""
    with TextFile(path).open() as stream:
        encoding = json.detect_encoding(stream.read(4))

        def lines() -> Iterator[str]:
            text.seek(0)
            try:
                yield from (line[:LONGEST_ROW] for line in iter(text.readline, ""))
            except UnicodeError:
                raise CharfError(f"{path} is not text. Save it as CSV, plain or gzipped.") from None

        text = io.TextIOWrapper(stream, encoding, "surrogateescape")  # type: ignore[type-var]
        if "\0" in "".join(itertools.islice(lines(), SNIFFED_ROWS)):
            raise CharfError(f"{path} is not text. Save it as CSV, plain or gzipped.")
        separator, width = sniff(lines())
        for number, line in enumerate(lines(), 1):
            if '"' in line:
                (quoted,) = csv.reader([line.strip("\n ")], delimiter=separator, skipinitialspace=True)
                cells = list(map(content, quoted))
            else:
                cells = [] if separator == " " else [cell.strip() for cell in line.split(separator)]
                if not cells or (separator == "\t" and len(cells) < width):  # tabs and spaces mixed
                    cells = line.split()
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells

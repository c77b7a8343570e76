"""An input file of any format, seen as a VCF header and pieces of VCF text."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from charf.io.header import Header
from charf.io.text import Piece


@dataclass(frozen=True)
class Source:
    path: Path
    header: Header
    pieces: Iterable[Piece]
    lines_before: int = 0
    unit: str = "line"  # what a line of the pieces is in the file

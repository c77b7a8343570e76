"""Read HapMap text. What VCF cannot say goes to INFO, FORMAT and the header, from where the writer restores it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Self
from urllib.parse import quote

import numpy as np

from charf.errors import CharfError
from charf.io import limits
from charf.io.formats.hapmap.calls import UNKNOWN, Spelling, is_gap, listed_alleles, read_site
from charf.io.formats.hapmap.coded import MOST_CODES, cell_table, code_sets, joined, members
from charf.io.formats.source import Source, TextFile, TextSpan, percent_encode, vcf_position
from charf.io.formats.vcf.header import Header, check_samples, decode, encode
from charf.io.formats.vcf.records import LineError
from charf.progress import log
from charf.tables.csv.words import NO_VALUE, STATISTIC, SUMMARY

# Each column before the samples, and the INFO key for its text where that differs from `implied_cells`.
NOTES = {
    "rs#": "HAPMAP_ID",
    "alleles": "HAPMAP_ALLELES",
    "chrom": "HAPMAP_CHROM",
    "pos": "HAPMAP_POS",
    "strand": "STRAND",
    "assembly#": "ASSEMBLY",
    "center": "CENTER",
    "protLSID": "PROT_LSID",
    "assayLSID": "ASSAY_LSID",
    "panelLSID": "PANEL",
    "QCcode": "QC_CODE",
}
COLUMNS = list(NOTES)
CALL_NOTE = "HAPMAP_CALL"
HAPMAP_HEADER = re.compile(rb'^[^\t\n,;]*?([\t ,;]) *"?alleles"?[\t ,;]+"?chr', re.IGNORECASE | re.MULTILINE)
SNIFFED_BYTES = 1 << 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NOT_IN_CONTIG = re.compile(r"""^[#*=]|[\\,"'`()\[\]{}<>]""")
_SPACE = re.compile(r"\s")
_PLAIN_CALL = re.compile(r"[\w+?.-]+", re.ASCII)


def implied_cells(marker: str, alleles: str, contig: str, position: str) -> list[str]:
    """The columns before the samples, of a VCF record without notes."""
    return [marker, alleles, contig, position, *["NA"] * (len(COLUMNS) - 4)]


def open_hapmap(file: TextFile) -> Source:
    with file.open() as stream:
        lines = (
            line.decode("utf-8-sig", "surrogateescape")
            for line in iter(lambda: stream.readline(limits.LINE_BYTES), b"")
        )
        above = []
        while not (match := HAPMAP_HEADER.match(encode((line := next(lines)).lstrip()))):
            above.append(line)
        start = stream.tell()
        table = _Table(file.path, decode(match[1]))
        columns = [name.strip(" ") for name in table.split(line)]
        table = replace(table, width=len(columns))
        first_lines = decode(stream.read(SNIFFED_BYTES) + stream.readline(limits.LINE_BYTES)).split("\n")
    place = f"{file.path}, line {len(above) + 1}"
    if "\r" in line.strip():
        raise CharfError(f"{place}: lines end with a carriage return alone; save the file with Unix line ends")
    if len(columns) < len(COLUMNS) or not columns[len(COLUMNS) - 1].lower().startswith("qc"):
        raise CharfError(f"{place}: a HapMap file begins with the columns {' '.join(COLUMNS)}")
    if cause := _control_character(columns):
        raise CharfError(f"{place}: {cause}")
    check_samples(columns[len(COLUMNS) :], place)
    rows = (cells for cells in map(table.split, first_lines) if len(cells) == table.width and table.is_marker(cells))
    table = replace(table, spelling=Spelling.of_rows((cells[1].strip(), cells[len(COLUMNS) :]) for cells in rows))
    header = _header(columns, [line.strip() for line in above if line.startswith("##")], table.spelling)
    spans = (TextSpan(partial(table.translate, span), span.done) for span in file.spans(start))
    return Source(file.path, header, spans, len(above) + 1)


def _header(columns: list[str], annotations: list[str], spelling: Spelling) -> Header:
    header = Header(["##fileformat=VCFv4.2"], columns[len(COLUMNS) :])
    header.add(f"##hapmapColumns={' '.join(map(percent_encode, columns[: len(COLUMNS)]))}")
    for line in annotations:  # TASSEL describes its samples there
        header.add(f"##hapmapAnnotation={percent_encode(line)}")
    spelling.note_in(header)
    for column, key in NOTES.items():
        header.declare("INFO", key, "1", "String", f"The {column} column of HapMap")
    header.declare("FORMAT", CALL_NOTE, "1", "String", "The text of a HapMap call that is spelt unlike the others")
    return header


def _control_character(cells: list[str]) -> str | None:
    if not _CONTROL.search("".join(cells)):
        return None
    place = next(place for place, cell in enumerate(cells) if _CONTROL.search(cell))
    return f"column {place + 1}, {cells[place][:40]!r}, holds a control character; is the file damaged?"


@dataclass(frozen=True)
class _Table:
    path: Path
    separator: str
    width: int = 0
    spelling: Spelling = field(default_factory=Spelling)

    def split(self, line: str) -> list[str]:
        cells = line.replace('"', "").strip(" \r\n").split(None if self.separator == " " else self.separator)
        while len(cells) > self.width and not cells[-1].strip():
            cells.pop()
        return cells

    def is_marker(self, cells: list[str]) -> bool:
        """A row of totals or a remark has neither alleles nor calls, and is named as such or has no place."""
        label, listed, *site = map(str.strip, [*cells[:4], "", "", ""][:4])
        if any(not allele.isdecimal() for allele in listed_alleles(listed)):
            return True
        calls = {cell.strip() for cell in cells[len(COLUMNS) :]}
        if any(re.search("[a-z]", call, re.IGNORECASE) and call.lower() not in NO_VALUE for call in calls):
            return True
        unplaced = len(cells) == self.width and not any(site) and not listed
        return not (unplaced or SUMMARY.fullmatch(label) or STATISTIC.fullmatch(label))

    def translate(self, span: TextSpan) -> bytes:
        """One VCF line for each line, so that line numbers hold."""
        text = bytes(span.load())
        lines = text.removesuffix(b"\n").split(b"\n") if text else []
        return b"\n".join([*self._records(lines), b""])

    def _records(self, lines: list[bytes]) -> Iterator[bytes]:
        even = _EvenCalls.of(lines, self.separator, self.width - len(COLUMNS))
        for number, line in enumerate(lines):
            cells = even.distinct_cells(number) if even else self.split(decode(line))
            if not any(map(str.strip, cells)):
                yield b""
            elif not self.is_marker(cells):
                log.warning("%s: the row %r is not a marker, and is left out", self.path, cells[0][:40])
                yield b""
            else:
                try:
                    yield self._even_record(cells, even, number) if even else self._record(cells)
                except ValueError as error:
                    raise LineError(number, str(error)) from None

    def _even_record(self, cells: list[str], even: "_EvenCalls", number: int) -> bytes:
        site, genotypes = self._site(cells)
        table = _cell_table(even.sets[number], tuple(map(genotypes.__getitem__, cells[len(COLUMNS) :])))
        return encode(site) + joined(table, even.codes[number])

    def _record(self, cells: list[str]) -> bytes:
        if len(cells) != self.width:
            amount = "few" if len(cells) < self.width else "many"
            raise ValueError(f"too {amount} columns: {len(cells)}, where the header has {self.width}")
        site, genotypes = self._site(cells)
        return encode("\t".join([site, *map(genotypes.__getitem__, cells[len(COLUMNS) :])]))

    def _site(self, cells: list[str]) -> tuple[str, dict[str, str]]:
        """VCF's columns before the samples, and the cell of each distinct call."""
        leading, calls = list(map(str.strip, cells[: len(COLUMNS)])), cells[len(COLUMNS) :]
        if cause := _control_character(leading):
            raise ValueError(cause)
        alleles, keys, genotypes = _genotypes(leading[1], frozenset(calls), self.spelling)
        cut = self.spelling.style != "iupac" and len(calls[-1]) == 1 and calls[-1] in alleles
        if cut and min(map(len, calls[:-1]), default=0) > 1:
            raise ValueError(f"the last call is {calls[-1]!r}, shorter than the others; is the file truncated?")
        marker, contig, position = _SPACE.sub("_", leading[0]) or ".", _contig(leading[2]), vcf_position(leading[3])
        notes = zip(NOTES.values(), leading, implied_cells(marker, "/".join(alleles), contig, position), strict=True)
        info = ";".join(f"{key}={percent_encode(cell)}" for key, cell, implied in notes if cell != implied)
        site = [contig, position, marker, alleles[0], ",".join(alleles[1:]) or ".", ".", ".", info or ".", keys]
        return "\t".join(site), genotypes


@dataclass(frozen=True)
class _EvenCalls:
    """Lines whose calls are all of one letter or all of two, as programs write them."""

    leading: list[list[str]]
    codes: np.ndarray
    sets: list[int]
    texts: Callable[[int], list[str]]  # of a set of codes

    @classmethod
    def of(cls, lines: list[bytes], separator: str, sample_count: int) -> Self | None:
        lines = [line.removesuffix(b"\r") for line in lines]
        size = len(lines[0].rpartition(separator.encode())[2]) if lines else 0
        if separator == " " or size not in (1, 2) or min(map(len, lines)) <= (length := sample_count * (size + 1)):
            return None
        leading = [decode(line[:-length]).split(separator) for line in lines]
        if not all(len(cells) == len(COLUMNS) and all(cells) for cells in leading):
            return None
        cells = np.frombuffer(b"".join(line[-length:] for line in lines), np.uint8).reshape(len(lines), -1, size + 1)
        pairs = cells[..., 1] | cells[..., -1].astype(np.uint16) << 8
        used = np.flatnonzero(np.bincount(pairs.ravel()))
        texts = [decode(int(pair).to_bytes(2, "little")[:size]) for pair in used]
        is_plain = all(map(_PLAIN_CALL.fullmatch, texts)) and not any(b'"' in line for line in lines)
        if len(used) > MOST_CODES or not is_plain or (cells[..., 0] != ord(separator)).any():
            return None
        code_of = np.zeros(1 << 16, np.uint8)
        code_of[used] = np.arange(len(used))
        codes = code_of.take(pairs)
        return cls(leading, codes, code_sets(codes), cache(lambda held: [texts[code] for code in members(held)]))

    def distinct_cells(self, line: int) -> list[str]:
        return self.leading[line] + self.texts(self.sets[line])


@lru_cache(4096)
def _cell_table(code_set: int, texts: tuple[str, ...]) -> np.ndarray:
    return cell_table(members(code_set), texts)


@lru_cache(4096)
def _contig(name: str) -> str:
    """A name that VCF allows. Markers without one are unmapped."""
    return _NOT_IN_CONTIG.sub(lambda match: quote(match[0]), _SPACE.sub("_", name)) or "0"


@lru_cache(4096)
def _genotypes(listed: str, texts: frozenset[str], spelling: Spelling) -> tuple[tuple[str, ...], str, dict[str, str]]:
    """The site's alleles, its FORMAT, and the VCF cell of each distinct call."""
    alleles, calls = read_site(listed, texts, spelling.gap)
    keys, cells = "GT", {}
    for text, call in calls.items():
        cells[text] = "/".join("." if name == UNKNOWN else str(alleles.index(name)) for name in call)
        if not is_gap(call) and spelling.write(call, alleles) != text.strip():
            keys, cells[text] = f"GT:{CALL_NOTE}", f"{cells[text]}:{percent_encode(text.strip())}"
    return alleles or (UNKNOWN,), keys, cells

"""Read HapMap text. What VCF has no column for goes to INFO and the header, from where the writer restores it."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from urllib.parse import quote

from charf.errors import CharfError
from charf.io import limits
from charf.io.formats import HAPMAP_HEADER
from charf.io.header import Header, check_samples, decode, encode
from charf.io.records import LineError
from charf.io.source import Source, vcf_position
from charf.io.text import Piece, TextFile

COLUMNS = [
    "rs#",
    "alleles",
    "chrom",
    "pos",
    "strand",
    "assembly#",
    "center",
    "protLSID",
    "assayLSID",
    "panelLSID",
    "QCcode",
]
NOTES = ["STRAND", "ASSEMBLY", "CENTER", "PROT_LSID", "ASSAY_LSID", "PANEL", "QC_CODE"]  # the last seven, in INFO
ALLELES_NOTE = "HAPMAP_ALLELES"
IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-"}
_SEPARATOR = re.compile("[/|]")


def open_hapmap(file: TextFile) -> Source:
    with file.open() as stream:
        lines = (
            line.decode("utf-8-sig", "surrogateescape")
            for line in iter(lambda: stream.readline(limits.LINE_BYTES), b"")
        )
        number, line, match = next(
            (number, line, match)
            for number, line in enumerate(lines, 1)
            if (match := HAPMAP_HEADER.match(encode(line.lstrip())))
        )
        start = stream.tell()
        table = _Table(decode(match[1]), 0)
        columns = table.split(line)
        first_calls = table.split(next((line for line in lines if line.strip()), ""))[len(COLUMNS) :]
    place = f"{file.path}, line {number}"
    if "\r" in line.strip():
        raise CharfError(f"{place}: lines end with a carriage return alone; save the file with Unix line ends")
    if len(columns) < len(COLUMNS) or not columns[len(COLUMNS) - 1].lower().startswith("qc"):
        raise CharfError(f"{place}: a HapMap file begins with the columns {' '.join(COLUMNS)}")
    check_samples(columns[len(COLUMNS) :], place)
    header = Header(["##fileformat=VCFv4.2"], columns[len(COLUMNS) :])
    header.add(f"##hapmapColumns={' '.join(quote(name, safe='#') for name in columns[: len(COLUMNS)])}")
    header.add(f"##hapmapCalls={_spelling(first_calls)}")
    for key, column in zip([ALLELES_NOTE, *NOTES], COLUMNS[1:2] + COLUMNS[4:], strict=True):
        header.declare("INFO", key, "1", "String", f"The {column} column of HapMap")
    table = _Table(table.separator, len(columns))
    pieces = (Piece(partial(table.translate, piece), piece.done) for piece in file.pieces(start))
    return Source(file.path, header, pieces, number)


def _spelling(calls: list[str]) -> str:
    return (
        "slash"
        if any("/" in call for call in calls)
        else "iupac"
        if all(len(call) < 2 for call in calls)
        else "letters"
    )


@dataclass(frozen=True)
class _Table:
    separator: str
    width: int

    def split(self, line: str) -> list[str]:
        cells = line.replace('"', "").strip(" \r\n").split(None if self.separator == " " else self.separator)
        while len(cells) > self.width and not cells[-1].strip():
            cells.pop()
        return cells

    def translate(self, piece: Piece) -> bytes:
        """One VCF line for each line, so that line numbers hold."""
        text = decode(bytes(piece.load()))
        lines = text.removesuffix("\n").split("\n") if text else []
        return encode("".join(f"{self._record(number, line)}\n" for number, line in enumerate(lines)))

    def _record(self, number: int, line: str) -> str:
        if not line.strip(f" \t\r{self.separator}"):
            return ""
        cells = self.split(line)
        if len(cells) != self.width:
            amount = "few" if len(cells) < self.width else "many"
            raise LineError(number, f"too {amount} columns: {len(cells)}, where the header has {self.width}")
        marker, listed, contig, position, *notes = (cell.strip() for cell in cells[: len(COLUMNS)])
        calls = cells[len(COLUMNS) :]
        try:
            alleles, genotypes = _genotypes(listed, frozenset(calls))
        except ValueError as error:
            raise LineError(number, str(error)) from None
        if len(calls[-1]) == 1 and calls[-1] in alleles and min(map(len, calls[:-1]), default=0) > 1:
            raise LineError(number, f"the last call is {calls[-1]!r}, shorter than the others; is the file truncated?")
        info = _info((listed if listed != "/".join(alleles) else "NA", *notes))
        site = [
            contig,
            vcf_position(position),
            marker or ".",
            alleles[0],
            ",".join(alleles[1:]) or ".",
        ]
        return "\t".join([*site, ".", ".", info, "GT", *map(genotypes.__getitem__, calls)])


@lru_cache(4096)
def _info(notes: tuple[str, ...]) -> str:
    entries = zip([ALLELES_NOTE, *NOTES], notes, strict=True)
    return (
        ";".join(
            f"{key}={quote(note, safe='+/#', errors='surrogateescape')}"
            for key, note in entries
            if note not in ("NA", "")
        )
        or "."
    )


@lru_cache(4096)
def _genotypes(listed: str, calls: frozenset[str]) -> tuple[list[str], dict[str, str]]:
    """The site's alleles, and the VCF genotype of each distinct call."""
    spelt_out = {name for call in calls if _SEPARATOR.search(call) for name in _SEPARATOR.split(call.strip().upper())}
    named = [name for name in _SEPARATOR.split(listed.upper()) if len(name) == 1 or name in spelt_out]
    alleles = [name for name in dict.fromkeys(named) if name not in ("", "N", "NA")]
    genotypes = {}
    for call in sorted(calls):
        text = "N" if call.strip() in ("", "NA") else call.strip().upper()
        if len(text) == 1:
            coded = text in IUPAC and text not in alleles and (text != "0" or "+" in alleles)
            text = IUPAC[text] if coded else text * 2
        letters = _SEPARATOR.split(text) if _SEPARATOR.search(text) else list(text)
        numbers = []
        for letter in letters:
            if letter in alleles or re.fullmatch(r"[ACGT]+|\+", letter):
                alleles += [letter] * (letter not in alleles)
                numbers.append(str(alleles.index(letter)))
            elif letter in [*"NX-.?0", "NA"]:  # a dash is a deletion only where the alleles column lists it
                numbers.append(".")
            else:
                raise ValueError(f"the call {call[:40]!r} is not made of nucleotides or of the alleles {listed[:40]!r}")
        genotypes[call] = "/".join(numbers)
    return alleles or ["N"], genotypes

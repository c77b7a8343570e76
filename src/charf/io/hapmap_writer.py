"""Write HapMap text, spelt as the input was if that was HapMap too."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from charf.errors import CharfError
from charf.io import bgzf
from charf.io.hapmap import ALLELES_NOTE, COLUMNS, IUPAC, NOTES
from charf.io.header import Header, encode
from charf.io.store import MISSING_ALLELE, PADDING, Store
from charf.io.writers import Batch, Encoded, Writer, site_name
from charf.kernels import vcf_lines

_CODES = np.zeros((256, 256), np.uint8)  # the single letter for two, or 0
_CODES[np.arange(256), np.arange(256)] = np.arange(256)
for _code, _pair in IUPAC.items():
    _CODES[ord(_pair[0]), ord(_pair[1])] = _CODES[ord(_pair[1]), ord(_pair[0])] = ord(_code)
_CHECKED_AT_ONCE = 100_000


class HapMapWriter(Writer):
    @staticmethod
    def check(store: Store, output: Path) -> None:
        for start in range(0, store.variant_count, _CHECKED_AT_ONCE):
            alleles = store.alleles(start, start + _CHECKED_AT_ONCE)
            if unfit := [allele for allele in set(alleles.flat) if len(allele.encode()) > 1]:
                site = site_name(store, start + int(np.isin(alleles, unfit).any(axis=1).argmax()))
                raise CharfError(f"{output}: HapMap has one letter per allele, so it cannot hold {site}; write VCF")

    @cached_property
    def header(self) -> Header:
        return Header.parse(self.store.header_text())

    def begin(self, file: BinaryIO) -> None:
        columns = [unquote(name) for name in next(iter(self.header.values("hapmapColumns")), "").split()] or COLUMNS
        self.spelling = next(iter(self.header.values("hapmapCalls")), "letters")
        file.write(self._packed(encode("\t".join(columns + self.header.samples) + "\n")))

    def encode(self, batch: Batch) -> Iterator[Encoded]:
        columns = (vcf_lines.ID, vcf_lines.REF, vcf_lines.ALT, vcf_lines.CHROM, vcf_lines.POS, vcf_lines.INFO)
        letters = np.zeros((len(batch.kept), batch.calls.allele_counts.shape[1] + 2), np.uint8)
        letters[:, MISSING_ALLELE] = ord("N")  # and padding indexes a 0, which is dropped
        sites = []
        for row, (marker, ref, alt, contig, position, info) in enumerate(
            zip(*(batch.records.column(column, batch.kept) for column in columns), strict=True)
        ):
            alleles = [ref, *([] if alt in (".", "") else alt.split(","))]
            letters[row, : len(alleles)] = list(encode("".join(alleles)))
            listed, notes = _notes(info)
            sites.append(encode("\t".join([marker, listed or "/".join(alleles), contig, position, notes])))
        calls = self._spell(letters, batch.calls.genotypes[batch.kept])
        text = b"".join(
            b"%b%b\n" % (site, row.tobytes().replace(b"\0", b"")) for site, row in zip(sites, calls, strict=True)
        )
        yield Encoded(self._packed(text))

    def finish(self, file: BinaryIO) -> list[bytes]:
        file.write(bgzf.END_MARKER * self._compressed)
        return []

    def _spell(self, letters: np.ndarray, genotypes: np.ndarray) -> np.ndarray:
        """Sites x samples x bytes, each call after a tab. A haploid call is written as a homozygous one."""
        if genotypes.shape[2] == 1:
            genotypes = np.repeat(genotypes, 2, axis=2)
        np.copyto(genotypes[:, :, 1], genotypes[:, :, 0], where=genotypes[:, :, 1] == PADDING)
        calls = letters[np.arange(len(letters))[:, None, None], genotypes]
        if self.spelling == "iupac" and calls.shape[2] == 2:
            codes = _CODES[calls[:, :, 0], calls[:, :, 1]]
            calls[:, :, 0], calls[:, :, 1] = np.where(codes, codes, calls[:, :, 0]), np.where(codes, 0, calls[:, :, 1])
        elif self.spelling == "letters":  # NA would be read as a missing call
            backwards = (calls[:, :, 0] == ord("N")) & (calls[:, :, 1] == ord("A"))
            calls[backwards, :2] = list(b"AN")
        step = 2 if self.spelling == "slash" else 1
        cells = np.zeros((*calls.shape[:2], step * calls.shape[2] + 2 - step), np.uint8)
        cells[:, :, 0], cells[:, :, 1::step] = ord("\t"), calls
        if self.spelling == "slash":
            cells[:, :, 2::2] = np.where(calls[:, :, 1:], ord("/"), 0)
        return cells

    @property
    def _compressed(self) -> bool:
        return self.output.suffix.lower() == ".gz"

    def _packed(self, text: bytes) -> bytes:
        return bgzf.compress(text).data if self._compressed else text


@lru_cache(4096)
def _notes(info: str) -> tuple[str, str]:
    """The alleles column, if it was not simply the alleles, and the last seven columns before the samples."""
    entries = {key: value for key, _, value in (entry.partition("=") for entry in info.split(";"))}
    listed, *notes = (
        " ".join(unquote(entries.get(key, ""), errors="surrogateescape").splitlines()).replace("\t", " ")
        for key in [ALLELES_NOTE, *NOTES]
    )
    return listed, "\t".join(note or "NA" for note in notes)

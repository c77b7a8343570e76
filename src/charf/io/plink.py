"""Read PLINK 1 binary files. Allele 1 becomes ALT. The .fam rows go to the header, where the writer finds them."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from charf.errors import CharfError
from charf.io import text
from charf.io.header import Header, check_samples, encode
from charf.io.source import Source, vcf_position

MAGIC = b"\x6c\x1b\x01"
_MALE, _FEMALE = "1", "2"
_MISSING = -127
_CALLS = np.frombuffer(
    b"\t0/0\t0/1\t1/1\t./.\t0\0\0\t0/1\t1\0\0\t.\0\0", "<u4"
)  # diploid, then haploid; zeros are dropped
_MOST_HETEROZYGOUS = 0.02


def open_plink(bed: Path, bim: Path, fam: Path) -> Source:
    bed_file = text.TextFile(bed)
    people = list(_rows(fam))
    names = [row[1] for row in people]
    if len(set(names)) < len(names):
        names = [f"{row[0]}_{row[1]}" for row in people]
    check_samples(names, str(fam))
    contigs = [(contig, sum(1 for _ in rows)) for contig, rows in itertools.groupby(row[0] for row in _rows(bim))]
    reader = _Bed(bed_file, len(people), sum(count for _, count in contigs))

    header = Header(["##fileformat=VCFv4.2"], names)
    header.declare("INFO", "CM", "1", "Float", "Position in centimorgans")
    for name, row in zip(names, people, strict=True):
        header.add(f"##plinkSample={name} {' '.join(row)}")
    sex = np.array([row[4] for row in people])
    haploid = _sex_chromosomes(reader, contigs, sex)
    if "24" in haploid:
        header.add("##sexLimitedContig=24")

    def pieces() -> Iterator[text.Piece]:
        rows, start = _rows(bim), 0
        while sites := list(itertools.islice(rows, reader.step)):
            start += len(sites)
            yield text.Piece(partial(_lines, reader, start, sites, haploid, sex == _MALE), start / reader.variant_count)

    return Source(bim, header, pieces(), unit="variant")


class _Bed:
    def __init__(self, bed: text.TextFile, sample_count: int, variant_count: int) -> None:
        from bed_reader import open_bed

        path = bed.path
        with bed.open() as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise CharfError(f"{path}: not a variant-major PLINK 1 file; `plink --make-bed` writes one")
        size, expected = bed.size, len(MAGIC) + variant_count * -(-sample_count // 4)
        if size != expected:
            raise CharfError(
                f"{path}: the file is truncated or belongs to other .bim and .fam files: it has {size:,} bytes,"
                f" and {sample_count:,} samples x {variant_count:,} variants take {expected:,}"
            )
        self.variant_count = variant_count
        self.step = max(1, text.PIECE_BYTES // (4 * sample_count + 64))
        self.file = open_bed(path.resolve(), sample_count, variant_count, num_threads=1, skip_format_check=True)

    def dosage(self, variants: np.ndarray) -> np.ndarray:
        """Variants x samples: the copies of allele 1, or 3 for a missing call."""
        dosage = self.file.read(np.s_[:, variants], dtype="int8", order="F").T
        return np.where(dosage == _MISSING, 3, dosage)


def _rows(path: Path) -> Iterator[list[str]]:
    with text.TextFile(path).open() as file:
        for number, line in enumerate(file, 1):
            row = line.decode("utf-8-sig", "surrogateescape").split()
            if row and len(row) != 6:
                raise CharfError(f"{path}, line {number}: {len(row)} columns, where PLINK has 6")
            if row:
                yield row


def _sex_chromosomes(reader: _Bed, contigs: list[tuple[str, int]], sex: np.ndarray) -> set[str]:
    """The contigs on which males are haploid, although PLINK stores them as homozygous.

    23 and 24 are X and Y in humans and autosomes in livestock, so the calls must bear a name out.
    """
    names = np.repeat([contig for contig, _ in contigs], [count for _, count in contigs])
    haploid = set()
    for contig in {contig for contig, _ in contigs if contig.upper().removeprefix("CHR") in ("X", "Y", "23", "24")}:
        variants = np.flatnonzero(names == contig)
        dosage = reader.dosage(variants[:: -(-len(variants) // reader.step)])
        males, females = dosage[:, sex == _MALE], dosage[:, sex == _FEMALE]
        homozygous = males.size and np.mean(males == 1) <= _MOST_HETEROZYGOUS
        if contig.endswith("23"):
            homozygous = homozygous and females.size and np.mean(females == 1) > _MOST_HETEROZYGOUS
        elif contig.endswith("24"):
            homozygous = homozygous and females.size and np.mean(females != 3) <= _MOST_HETEROZYGOUS
        haploid |= {contig} if homozygous else set()
    return haploid


def _lines(reader: _Bed, stop: int, sites: list[list[str]], haploid: set[str], male: np.ndarray) -> bytes:
    dosage = reader.dosage(np.arange(stop - len(sites), stop))
    lines = []
    for (contig, marker, centimorgans, position, alt, ref), copies in zip(sites, dosage, strict=True):
        calls = (
            _CALLS[copies + 4 * male].tobytes().replace(b"\0", b"") if contig in haploid else _CALLS[copies].tobytes()
        )
        info = "." if centimorgans == "0" else f"CM={centimorgans}"
        alleles = ["N" if ref in ("0", ".") else ref, "." if alt == "0" else alt]
        site = [contig, vcf_position(position), marker, *alleles, ".", ".", info, "GT"]
        lines.append(b"%b%b\n" % (encode("\t".join(site)), calls))
    return b"".join(lines)

"""Read PLINK 1 binary files. Allele 1 becomes ALT. The .fam rows go to the header, where the writer finds them."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from charf.cohort.census import FEMALE, MALE
from charf.errors import CharfError
from charf.genotypes import MISSING, PADDING
from charf.io.formats import source
from charf.io.formats.source import Source, TextFile, TextSpan, vcf_position
from charf.io.formats.vcf.header import FAM_KEY, Header, check_samples, encode
from charf.io.formats.vcf.records import ObservedCalls
from charf.io.formats.writer import CalledSpan, Encoded, Writer, site_name
from charf.io.store import Store
from charf.kernels.vcf import lines as vcf_lines

MAGIC = b"\x6c\x1b\x01"
POSITION_NOTE = "PLINK_POS"
_MISSING = -127
# By the copies of allele 1, or 3 for a missing call: diploid, then haploid. Zeros are dropped from the text.
_CALLS = np.frombuffer(b"\t0/0\t0/1\t1/1\t./.\t0\0\0\t0/1\t1\0\0\t.\0\0", "<u4")
_ALLELES = np.array(
    [[0, 0], [0, 1], [1, 1], [MISSING] * 2, [0, PADDING], [0, 1], [1, PADDING], [MISSING, PADDING]], "i1"
)
_PLOIDY = ObservedCalls.of(_ALLELES, np.zeros(len(_ALLELES), bool)).ploidy
_MOST_HETEROZYGOUS = 0.02
_MOST_STRAY_CALLS = 0.1
_NAMED = {"X": MALE, "Y": MALE, "Z": FEMALE, "W": FEMALE}  # the sex that has one copy
_SAMPLED_VARIANTS = 500


def open_plink(bed: Path, bim: Path, fam: Path) -> Source:
    bed_file = TextFile(bed)
    people = list(_rows(fam))
    names = [row[1] for row in people]
    if len(set(names)) < len(names):
        names = [f"{row[0]}_{row[1]}" for row in people]
    check_samples(names, str(fam))
    contigs = [(contig, sum(1 for _ in rows)) for contig, rows in itertools.groupby(row[0] for row in _rows(bim))]
    reader = _Bed(bed_file, len(people), sum(count for _, count in contigs))

    header = Header(["##fileformat=VCFv4.2"], names)
    header.declare("INFO", "CM", "1", "Float", "Position in centimorgans")
    if any(row[3].startswith("-") for row in _rows(bim)):
        header.declare(
            "INFO", POSITION_NOTE, "1", "String", "The negative position that tells PLINK to skip the variant"
        )
    for name, row in zip(names, people, strict=True):
        header.add(f"##{FAM_KEY}={name} {' '.join(row)}")
    haploid = _haploid_samples(reader, contigs, sexes(header))

    def spans() -> Iterator[TextSpan]:
        rows, start = _rows(bim), 0
        while sites := list(itertools.islice(rows, reader.step)):
            start += len(sites)
            codes = reader.dosage(np.arange(start - len(sites), start))
            for row, (contig, *_) in enumerate(sites):
                if contig in haploid:
                    codes[row] += 4 * haploid[contig]
            calls = ObservedCalls(_ALLELES.take(codes, axis=0), np.zeros(codes.shape, bool), _PLOIDY.take(codes))
            yield TextSpan(partial(_lines, sites, codes), start / reader.variant_count, calls)

    return Source(bim, header, spans(), unit="variant")


def sexes(header: Header) -> np.ndarray:
    """Per sample MALE, FEMALE, or 0 where no .fam tells."""
    codes = {name: row.split()[4:5] for name, row in header.fam_rows().items()}
    return np.array([{"1": MALE, "2": FEMALE}.get("".join(codes.get(name, ())), 0) for name in header.samples])


class _Bed:
    def __init__(self, bed: TextFile, sample_count: int, variant_count: int) -> None:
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
        self.step = max(1, source.SPAN_BYTES // (4 * sample_count + 64))
        self.file = open_bed(path.resolve(), sample_count, variant_count, num_threads=1, skip_format_check=True)

    def dosage(self, variants: np.ndarray) -> np.ndarray:
        """Variants x samples: the copies of allele 1, or 3 for a missing call."""
        dosage = self.file.read(np.s_[:, variants], dtype="int8", order="F").T
        return np.where(dosage == _MISSING, 3, dosage)


def _rows(path: Path) -> Iterator[list[str]]:
    with TextFile(path).open() as file:
        for number, line in enumerate(file, 1):
            row = line.decode("utf-8-sig", "surrogateescape").split()
            if row and len(row) != 6:
                raise CharfError(f"{path}, line {number}: {len(row)} columns, where PLINK has 6")
            if row:
                yield row


def _haploid_samples(reader: _Bed, contigs: list[tuple[str, int]], sex: np.ndarray) -> dict[str, np.ndarray]:
    """For each sex chromosome the samples that have one copy of it, although PLINK stores them as homozygous.

    Each species has its own numbers for X and Y, so the calls must tell. They need tell less of 23 and 24.
    """
    ranges: dict[str, list[np.ndarray]] = {}
    for (contig, count), stop in zip(contigs, itertools.accumulate(count for _, count in contigs), strict=True):
        ranges.setdefault(contig, []).append(np.arange(stop - count, stop))
    haploid = {}
    for contig, parts in ranges.items() if sex.any() else ():
        code = contig.upper().removeprefix("CHR")
        if code not in _NAMED and not (code.isdecimal() and 0 < int(code) < 100):
            continue
        variants = np.concatenate(parts)
        dosage = reader.dosage(variants[:: -(-len(variants) // min(reader.step, _SAMPLED_VARIANTS))])
        for one in (MALE, FEMALE):
            own, other = dosage[:, sex == one], dosage[:, (sex > 0) & (sex != one)]
            calls = np.count_nonzero(own != 3)
            if not calls or np.count_nonzero(own == 1) > _MOST_HETEROZYGOUS * calls:
                continue
            heterozygosity = np.count_nonzero(other == 1) / max(1, int(np.count_nonzero(other != 3)))
            as_y = other.size and np.mean(other != 3) <= _MOST_STRAY_CALLS * calls / own.size
            as_x = heterozygosity > 5 * _MOST_HETEROZYGOUS
            clear = (code in ("23", "24") and one == MALE) or (own.shape[1] >= 3 and calls >= (10 if as_y else 100))
            if _NAMED[code] == one if code in _NAMED else (as_x or as_y) and clear:
                haploid[contig] = sex == one
    return haploid


def _lines(sites: list[list[str]], codes: np.ndarray) -> bytes:
    lines = []
    for (contig, marker, centimorgans, position, alt, ref), row in zip(sites, codes, strict=True):
        calls = _CALLS[row].tobytes().replace(b"\0", b"")
        notes = [f"CM={centimorgans}"] * (centimorgans != "0") + [f"{POSITION_NOTE}={position}"] * (position[0] == "-")
        info = ";".join(notes) or "."
        alleles = ["N" if ref in ("0", ".") else ref, "." if alt == "0" else alt]
        site = [contig, vcf_position(position), marker, *alleles, ".", ".", info, "GT"]
        lines.append(b"%b%b\n" % (encode("\t".join(site)), calls))
    return b"".join(lines)


_BITS = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)  # for 0, 1 and 2 copies of allele 1, and for a missing call
_CENTIMORGANS = re.compile(r"(?:^|;)CM=([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:;|$)")
_SKIPPED = re.compile(rf"(?:^|;){POSITION_NOTE}=(-\d+)")


def centimorgans_in(info: str) -> str:
    """As a .bim has them."""
    return match[1] if (match := _CENTIMORGANS.search(info)) else "0"


class PlinkWriter(Writer):
    holds_many_alts = False

    @staticmethod
    def companions(output: Path) -> list[Path]:
        return [output.with_suffix(".bim"), output.with_suffix(".fam")]

    @staticmethod
    def check(store: Store, output: Path) -> None:
        if (ploidy := store.genotypes(0, 0).shape[2]) > 2:
            raise CharfError(f"{output}: PLINK cannot hold calls of ploidy {ploidy}; write VCF")
        if store.allele_count.max() > 2:
            site = site_name(store, int(np.argmax(store.allele_count > 2)))
            raise CharfError(f"{output}: PLINK 1 has two alleles per variant, so it cannot hold {site}; write VCF")
        check_samples(map(_word, store.samples), f"{output}, with _ for the spaces that PLINK forbids")

    def begin(self, file: BinaryIO) -> None:
        self.sites: list[bytes] = []
        file.write(MAGIC)

    def encode(self, span: CalledSpan) -> Iterator[Encoded]:
        genotypes = span.calls.genotypes[span.kept]
        first, last = genotypes[:, :, 0], genotypes[:, :, -1]
        last = np.where(last == PADDING, first, last)
        bits = np.zeros((len(first), -(-first.shape[1] // 4) * 4), np.uint8)
        bits[:, : first.shape[1]] = _BITS[np.where((first == MISSING) | (last == MISSING), 3, first + last)]
        packed = bits[:, 0::4] | bits[:, 1::4] << 2 | bits[:, 2::4] << 4 | bits[:, 3::4] << 6

        columns = (vcf_lines.CHROM, vcf_lines.ID, vcf_lines.INFO, vcf_lines.POS, vcf_lines.ALT, vcf_lines.REF)
        lines = []
        for contig, marker, info, position, alt, ref in zip(
            *(span.records.column(column, span.kept) for column in columns), strict=True
        ):
            position = match[1] if position == "0" and (match := _SKIPPED.search(info)) else position
            alleles = ["0" if alt in (".", "") else alt, "0" if ref in (".", "N", "") else ref]
            lines.append("\t".join([contig, marker or ".", centimorgans_in(info), position, *alleles]) + "\n")
        yield Encoded(packed.tobytes(), side=encode(_word("".join(lines))))

    def append(self, file: BinaryIO, encoded: Encoded) -> None:
        self.sites.append(encoded.side)
        file.write(encoded.data)

    def finish(self, file: BinaryIO) -> list[bytes]:
        header = Header.parse(self.store.header_text())
        rows = header.fam_rows()
        people = [rows.get(name) or f"{_word(name)} {_word(name)} 0 0 0 -9" for name in header.samples]
        return [b"".join(self.sites), encode("\n".join([*people, ""]))]


def _word(text: str) -> str:
    return text.replace(" ", "_")

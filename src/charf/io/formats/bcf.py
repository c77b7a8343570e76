"""BCF, through htslib. Its calls are read as arrays, and it is written from VCF text."""

import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import cyvcf2
import numpy as np

from charf.errors import CharfError
from charf.genotypes import MISSING, PADDING
from charf.io.formats import bgzf, source
from charf.io.formats import index as csi
from charf.io.formats.source import Source, TextFile, TextSpan, ready
from charf.io.formats.vcf.header import FIXED_COLUMNS, encode
from charf.io.formats.vcf.reader import read_header
from charf.io.formats.vcf.records import ObservedCalls, fitted
from charf.io.formats.vcf.writer import IndexedVcfWriter, Lines
from charf.io.formats.writer import Encoded, site_name
from charf.io.store import Store
from charf.kernels.vcf.cells import distinct_cells, expand_records

cyvcf2.cyvcf2.set_htslib_log_level(0)  # faults are reported here, once
_LEADING_MARK = re.compile(rb"\t[/|]")
_INTEGER_BYTES = {1: 1, 2: 2, 3: 4}  # by BCF's type
_MOST_PADDING = 2  # lines that are translated together differ up to so many times in their distinct cells


@contextmanager
def _plain_name(path: Path, mode: str) -> Iterator[str]:
    """Another name for a file, since cyvcf2 takes only UTF-8 names and htslib finds options in some."""
    with path.open(mode) as file:
        yield f"/dev/fd/{file.fileno()}"


@contextmanager
def _reader(path: Path) -> Iterator[cyvcf2.VCF]:
    with _plain_name(path, "rb") as name, closing(cyvcf2.VCF(name)) as reader:
        yield reader


def open_bcf(file: TextFile) -> Source:
    try:
        with _reader(file.path) as reader:
            lines = encode(reader.raw_header).split(b"\n")
    except Exception:  # cyvcf2 raises no narrower class
        raise CharfError(f"{file.path}: the BCF header is truncated or corrupt") from None
    header = read_header(lines, str(file.path))[0]
    return Source(file.path, header, _spans(file, len(header.samples)), unit="record")


def _spans(file: TextFile, sample_count: int) -> Iterator[TextSpan]:
    waiting: list[tuple[bytes, np.ndarray]] = []
    count = size = 0
    with _reader(file.path) as reader:
        try:
            for record in reader:
                waiting.append(_read_record(record, sample_count))
                count, size = count + 1, size + len(waiting[-1][0])
                if size >= source.SPAN_BYTES:
                    yield _span(waiting, 0)
                    waiting, size = [], 0
        except Exception as error:
            cause = str(error) if isinstance(error, CharfError) else "the file is truncated or corrupt"
            raise CharfError(f"{file.path}, record {count + 1}: {cause}") from None
    if file.blocked and not bgzf.has_end_marker(file.path):
        raise CharfError(f"{file.path}, record {count + 1}: the file is truncated: it lacks the marker that ends a BCF")
    if waiting:
        yield _span(waiting, 1)


def _read_record(record: cyvcf2.Variant, sample_count: int) -> tuple[bytes, np.ndarray]:
    """Its VCF line, and for each sample the alleles followed by whether they are phased."""
    line, keys = encode(str(record)), record.FORMAT
    cells = line.split(b"\t", len(FIXED_COLUMNS))[-1]
    marks = cells.count(b"\t"), cells.count(b":"), line.count(b"\n")
    if keys and marks != (sample_count - 1, sample_count * (len(keys) - 1), 1):
        raise CharfError("a value holds a tab, a colon or a line break, which VCF does not allow there")
    if "GT" not in keys:
        return line, np.full((sample_count, 2), [MISSING, False], np.int16)
    calls = record.genotype.array()
    if calls.shape[1] > 3 and calls[:, -1].any():  # cyvcf2 looks at the first mark alone, and takes 0|0/1 for phased
        calls[:, -1] &= [b"/" not in cell.split(b":")[keys.index("GT")] for cell in cells.split(b"\t")]
    return line, calls


def _span(records: list[tuple[bytes, np.ndarray]], done: float) -> TextSpan:
    lines, rows = zip(*records, strict=True)
    width = max(row.shape[1] for row in rows) - 1
    genotypes, phased = np.stack([fitted(row[:, :-1], width) for row in rows]), np.stack([row[:, -1] for row in rows])
    genotypes[genotypes[:, :, 0] == PADDING, 0] = MISSING  # a sample without GT
    return ready(b"".join(lines), done, ObservedCalls.of(genotypes, phased > 0))


class BcfWriter(IndexedVcfWriter):
    @staticmethod
    def check(store: Store, output: Path) -> None:
        if store.variant_position.max() >= 2**31:
            site = site_name(store, int(store.variant_position.argmax()))
            raise CharfError(f"{output}: BCF's positions end at {2**31 - 1:,}, so it cannot hold {site}; write VCF")

    def begin(self, file: BinaryIO) -> None:
        self.scratch = Path(file.name).parent
        text = self.patcher.header.text()
        self.has_first_phase = bool(re.match(rb"##fileformat=VCFv4\.[4-9]", text))
        self.header_start = text[: text.rindex(b"\n#CHROM") + 1] + "\t".join(FIXED_COLUMNS).encode()
        binary, _, self.contig_count = self._translate(text, [])
        self.declarations = _declarations(binary)
        file.write(bgzf.compress(binary).data)

    def encode_lines(self, patched: Lines) -> Encoded:
        """htslib is slow to parse, and most samples' cells are alike, so it is given each line's distinct ones."""
        text, samples = np.frombuffer(patched.text, np.uint8), self.store.sample_count
        cell_of, slots = np.zeros((len(patched.ends), samples), np.int32), np.zeros((2 << samples.bit_length(), 3), int)
        distinct, ends = np.empty_like(text), np.empty_like(patched.ends)
        distinct_cells(text, patched.ends, slots, cell_of, distinct, ends)
        counts, bounds = cell_of.max(axis=1) + 1, np.append(0, ends).tolist()
        data, starts, room = bytearray(), np.empty_like(ends), 0
        for kind in np.unique(kinds := np.ceil(np.log(counts) / np.log(_MOST_PADDING))):
            rows = np.flatnonzero(kinds == kind).tolist()
            width = int(counts[rows].max())
            lines = [distinct[bounds[row] : bounds[row + 1]].tobytes() + b"\t." * (width - counts[row]) for row in rows]
            records, offsets = self._records(lines, width, patched.sites[rows])
            starts[rows], room = len(data) + offsets, room + len(records) * -(-samples // width)
            data += records
        binary, body = np.frombuffer(data, np.uint8), np.empty(room, np.uint8)
        expand_records(binary, starts, cell_of, body, ends)
        contigs = binary[starts[:, None] + np.arange(8, 12)].view("<i4")
        return super().encode_lines(
            Lines(np.column_stack([contigs, patched.sites[:, 1:]]), body[: ends[-1]].data, ends)
        )

    def _records(self, lines: list[bytes], sample_count: int, sites: np.ndarray) -> tuple[memoryview, np.ndarray]:
        """Uncompressed BCF records, and where each starts."""
        header = self.header_start + b"".join(b"\t%d" % sample for sample in range(sample_count)) + b"\n"
        binary, count, contig_count = self._translate(header, list(map(_without_leading_marks, lines)))
        if count < len(lines):
            site = f"{self.store.contigs[sites[count, 0]]}:{sites[count, 1]}"
            raise CharfError(f"{self.output}: BCF cannot hold the record at {site}, which breaks its header; write VCF")
        if contig_count != self.contig_count or _declarations(binary) != self.declarations:
            raise CharfError(f"{self.output}: BCF cannot hold the name of one of the contigs or keys; write VCF")
        body, starts = memoryview(bytearray(binary))[9 + struct.unpack_from("<I", binary, 5)[0] :], [0]
        for line in lines:
            if self.has_first_phase:
                _set_first_phase(body[starts[-1] :], line)
            starts.append(starts[-1] + 8 + sum(struct.unpack_from("<II", body, starts[-1])))
        return body, np.array(starts[:-1])

    def index(self) -> bytes:
        return csi.binary_index(self.chunks, self.contig_count)

    def _translate(self, header: bytes, lines: list[bytes]) -> tuple[bytes, int, int]:
        """Uncompressed BCF with its header, the number of records that htslib took, and the number of contigs."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            source, target = Path(folder) / "part.vcf", Path(folder) / "part.bcf"
            source.write_bytes(header + b"\n".join([*lines, b""]))
            count = 0
            try:
                with (
                    _reader(source) as reader,
                    _plain_name(target, "wb") as name,
                    closing(cyvcf2.Writer(name, reader, "wbu")) as writer,
                ):
                    writer.write_header()
                    for record in reader:
                        if writer.write_record(record) < 0:
                            break
                        count += 1
                    contig_count = len(reader.seqnames)
            except Exception:
                if not lines:
                    raise CharfError(
                        f"{self.output}: htslib cannot make a BCF header of the input's; write VCF"
                    ) from None
                return b"", count, 0
            blocks = bgzf.BlockedFile.survey(target)  # htslib wraps even uncompressed BCF in blocks
            if not blocks or not bgzf.has_end_marker(target):
                raise CharfError(f"{self.output}: writing was cut short; is the disk full?")
            return blocks.read(0, blocks.size).tobytes(), count, contig_count


def _declarations(binary: bytes) -> bytes:
    return binary[9 : binary.index(b"\n#CHROM", 9)]


def _without_leading_marks(line: bytes) -> bytes:
    """VCF 4.4 may mark the phase of a call's first allele, as in |0/1, which htslib refuses before 1.22."""
    if not _LEADING_MARK.search(line):
        return line
    *site, calls = line.split(b"\t", len(FIXED_COLUMNS) - 1)
    return b"\t".join([*site, _LEADING_MARK.sub(b"\t", calls) if calls.startswith(b"GT") else calls])


def _set_first_phase(record: memoryview, line: bytes) -> None:
    """From 4.4 on, BCF keeps the first allele's phase in its lowest bit. Unmarked, it is phased if all others are."""
    keys, *cells = line.split(b"\t")[len(FIXED_COLUMNS) - 1 :]
    if keys.partition(b":")[0] != b"GT":
        return
    calls = (cell.partition(b":")[0] for cell in cells)
    phased = np.array([call[:1] == b"|" or (b"/" not in call and call != b".") for call in calls])
    at = 8 + struct.unpack_from("<I", record)[0]
    at += 1 + _INTEGER_BYTES[record[at] & 15]  # past the key
    ploidy, size = record[at] >> 4, _INTEGER_BYTES[record[at] & 15]
    if ploidy == 15:  # the true count follows
        at += 2
        ploidy = record[at]
    first_bytes = np.frombuffer(record, np.uint8, len(cells) * ploidy * size, at + 1)[:: ploidy * size]
    first_bytes[:] = first_bytes & 0xFE | phased

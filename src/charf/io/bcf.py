"""BCF, which htslib translates from and to VCF text."""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import cyvcf2
import numpy as np

from charf.errors import CharfError
from charf.io import bgzf, csi, text
from charf.io.header import encode
from charf.io.patching import Lines
from charf.io.source import Source
from charf.io.store import Store
from charf.io.vcf import read_header
from charf.io.writers import Batch, Encoded, IndexedVcfWriter, site_name
from charf.kernels import vcf_lines

cyvcf2.cyvcf2.set_htslib_log_level(0)  # faults are reported here, once


def open_bcf(file: text.TextFile) -> Source:
    try:
        with closing(cyvcf2.VCF(str(file.path.resolve()))) as reader:
            lines = encode(reader.raw_header).split(b"\n")
    except Exception:  # cyvcf2 raises no narrower class
        raise CharfError(f"{file.path}: the BCF header is truncated or corrupt") from None
    return Source(file.path, read_header(lines, str(file.path))[0], _pieces(file), unit="record")


def _pieces(file: text.TextFile) -> Iterator[text.Piece]:
    lines: list[bytes] = []
    count = size = 0
    with closing(cyvcf2.VCF(str(file.path.resolve()))) as reader:
        try:
            for record in reader:
                lines.append(encode(str(record)))
                count, size = count + 1, size + len(lines[-1])
                if size >= text.PIECE_BYTES:
                    yield text.ready(b"".join(lines), 0)
                    lines, size = [], 0
        except Exception:
            raise CharfError(f"{file.path}, record {count + 1}: the file is truncated or corrupt") from None
    if file.blocked and not bgzf.has_end_marker(file.path):
        raise CharfError(f"{file.path}, record {count + 1}: the file is truncated: it lacks the marker that ends a BCF")
    yield text.ready(b"".join(lines), 1)


class BcfWriter(IndexedVcfWriter):
    @staticmethod
    def check(store: Store, output: Path) -> None:
        if store.variant_position.max() >= 2**31:
            site = site_name(store, int(store.variant_position.argmax()))
            raise CharfError(f"{output}: BCF's positions end at {2**31 - 1:,}, so it cannot hold {site}; write VCF")

    def begin(self, file: BinaryIO) -> None:
        self.scratch = Path(file.name).parent
        self.header_text = self.patcher.header.text()
        self.binary_header, _, self.contig_count = self._translate(b"")
        file.write(bgzf.compress(self.binary_header).data)

    def encode_lines(self, batch: Batch, lines: Lines) -> Encoded:
        binary, count, contig_count = self._translate(lines.text)
        if count < len(lines.records):
            record = lines.records[count : count + 1]
            site = ":".join(batch.records.column(column, record)[0] for column in (vcf_lines.CHROM, vcf_lines.POS))
            raise CharfError(f"{self.output}: BCF cannot hold the record at {site}, which breaks its header; write VCF")
        if contig_count != self.contig_count or not binary.startswith(self.binary_header):
            raise CharfError(f"{self.output}: BCF cannot hold the name of one of the contigs or keys; write VCF")
        body = memoryview(binary)[len(self.binary_header) :]
        ends, contigs = [0], []
        for _ in range(count):
            shared, individual, contig = struct.unpack_from("<IIi", body, ends[-1])
            ends.append(ends[-1] + 8 + shared + individual)
            contigs.append(contig)
        return self.compress(batch, Lines(lines.records, body, np.array(ends[1:])), np.array(contigs))

    def index(self) -> bytes:
        return csi.binary_index(self.chunks, self.contig_count)

    def _translate(self, lines: bytes | memoryview) -> tuple[bytes, int, int]:
        """Uncompressed BCF with its header, the number of records that htslib took, and the number of contigs."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            source, target = Path(folder).resolve() / "part.vcf", Path(folder).resolve() / "part.bcf"
            with source.open("wb") as file:
                file.writelines([self.header_text, lines])
            count = 0
            try:
                with (
                    closing(cyvcf2.VCF(str(source))) as reader,
                    closing(cyvcf2.Writer(str(target), reader, "wbu")) as writer,
                ):
                    writer.write_header()
                    for record in reader:
                        if writer.write_record(record) < 0:
                            break
                        count += 1
                    contig_count = len(reader.seqnames)
            except Exception:
                if not len(lines):
                    raise CharfError(
                        f"{self.output}: htslib cannot make a BCF header of the input's; write VCF"
                    ) from None
                return b"", count, 0
            blocks = bgzf.BlockedFile.survey(target)  # htslib wraps even uncompressed BCF in blocks
            if not blocks or not bgzf.has_end_marker(target):
                raise CharfError(f"{self.output}: writing was cut short; is the disk full?")
            return blocks.read(0, blocks.size).tobytes(), count, contig_count

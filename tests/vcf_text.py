"""Write and read small VCFs by the plainest means, sharing no code with charf."""

import gzip
import itertools
import re
from dataclasses import dataclass

COLUMNS = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"


@dataclass
class Record:
    site: list[str]  # CHROM to FILTER
    info: dict[str, str]
    calls: list[dict[str, str]]

    def field(self, key):
        return [call.get(key, ".") for call in self.calls]

    @property
    def allele_count(self):
        return 1 if self.site[4] == "." else self.site[4].count(",") + 2


@dataclass
class Vcf:
    meta: list[str]
    samples: list[str]
    records: list[Record]

    def field(self, key):
        return [" ".join(record.field(key)) for record in self.records]


def text_of(samples, *records, meta=()):
    """Samples and records are written with spaces for tabs."""
    lines = [line.replace(" ", "\t") for line in [f"{COLUMNS} {samples}", *records]]
    return "\n".join(["##fileformat=VCFv4.2", *meta, *lines, ""])


def write(path, samples, *records, meta=()):
    path.write_text(text_of(samples, *records, meta=meta))
    return path


def snps(*rows, contig="1", keys="GT"):
    """A record of A and C for each row of calls."""
    return [f"{contig} {10 * number} . A C . . . {keys} {row}" for number, row in enumerate(rows, 1)]


def parse(text):
    vcf = Vcf([], [], [])
    for line in filter(None, (line.rstrip() for line in text.split("\n"))):
        cells = line.split("\t")
        if line.startswith("##"):
            vcf.meta.append(line)
        elif line.startswith("#"):
            vcf.samples = cells[9:]
        else:
            info = {entry.partition("=")[0]: entry.partition("=")[2] for entry in cells[7].split(";") if entry != "."}
            calls = [dict(zip(cells[8].split(":"), cell.split(":"), strict=False)) for cell in cells[9:]]
            vcf.records.append(Record(cells[:7], info, calls))
    return vcf


def read(path):
    data = path.read_bytes()
    return parse((gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("utf-8-sig"))


def alleles(call):
    """With None for a missing one."""
    return [None if allele == "." else int(allele) for allele in re.split("[/|]", call.get("GT", "."))]


def genotypes_in_order(allele_count, ploidy):
    return sorted(itertools.combinations_with_replacement(range(allele_count), ploidy), key=lambda one: one[::-1])


def numbers(text):
    return [float(value) for value in text.split(",")]

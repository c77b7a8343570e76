"""The second pass: write the store's arrays from sorted, checked records."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from charf.cohort.census import Census, Count
from charf.cores import in_order, spread
from charf.errors import CharfError
from charf.genotypes import MISSING, PADDING
from charf.io import limits, schema
from charf.io.convert.ploidy import Edge, edges_outside, edges_within, settle_ploidy
from charf.io.convert.staging import Staged, StagedSpan, allele_type
from charf.io.formats.plink import centimorgans_in, sexes
from charf.io.formats.vcf.header import encode
from charf.io.formats.vcf.records import ObservedCalls
from charf.kernels.vcf import lines

CHUNK_CALLS = 500_000
CHUNK_VARIANTS = 10_000
CHUNK_SAMPLES = 100_000
CHUNKS_AT_ONCE = 4
MISSING_QUALITY = np.array(0x7F800001, np.uint32).view(np.float32)  # the NaN that BCF and VCF Zarr set aside
_SEQUENCE = re.compile(r"[ACGTN]*|[*.]|<.+>|.*[][].*|\.[ACGTN]+|[ACGTN]+\.", re.IGNORECASE)


class Encoder:
    def __init__(self, staged: Staged, default_ploidy: int) -> None:
        header = staged.header
        self.staged = staged
        self.samples = header.samples
        by_ploidy, uncalled = staged.tally.by_ploidy, staged.tally.uncalled
        spelt = -min(uncalled, default=0)  # by missing calls with reads; a lone dot and ./. are written for any ploidy
        self.width = max(span.width for span in staged.spans) or (spelt if spelt > 2 else default_ploidy)
        self.ploidy_counts = {ploidy: int(counts.sum()) for ploidy, counts in sorted(by_ploidy.items())}
        if uncalled and not by_ploidy:
            self.ploidy_counts = {self.width: int(sum(counts.sum() for counts in uncalled.values()))}
        self.contigs = staged.contigs
        self.contig = staged.contig_numbers(self.contigs)
        self.position = staged.gather("position")
        self.length = staged.gather("length")
        self.allele_count = staged.gather("allele_count")
        self.most_alleles = max(2, int(self.allele_count.max()))
        self.span_bounds = np.cumsum([0, *map(len, staged.spans)])
        self.site_called = staged.gather("site_called") & ~staged.gather("monoallelic")
        filters = {
            key: about.get("Description", "") for (kind, key), about in header.declared.items() if kind == "FILTER"
        }
        self.filters = {"PASS": "All filters passed"} | {key: about.strip('"') for key, about in filters.items()}
        none = np.zeros(len(self.samples), np.int64)
        whole = sum(by_ploidy.values(), none) - sum((counts for ploidy, counts in uncalled.items() if ploidy > 0), none)
        self.census = Census(
            self.contigs, self.contig, self.position, whole, sexes(header), sum(uncalled.values(), none)
        )
        self.odd_alleles: set[str] = set()
        count = len(self.contig)
        self.own_centimorgans = np.zeros(count * (("INFO", "CM") in header.declared))
        self.chunk_rows = max(1, min(CHUNK_CALLS // len(header.samples), CHUNK_VARIANTS, count))
        step = CHUNKS_AT_ONCE * self.chunk_rows
        self.spans = [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def write(self, group: schema.Group, progress: Callable[[float], None]) -> None:
        """Write the arrays of the variants and the names, and take the census."""
        sizes = {"variants": len(self.contig), "samples": len(self.samples), "filters": len(self.filters)}
        sizes |= {"ploidy": self.width, "alleles": self.most_alleles}
        position_type = np.dtype(np.int32 if self.position.max() < 2**31 else np.int64)
        types = {schema.VARIANT_POSITION: position_type, schema.CALL_GENOTYPE: allele_type(self.allele_count)}
        chunks = {"variants": self.chunk_rows, "samples": CHUNK_SAMPLES}
        for array in schema.BY_VARIANT:
            group.add(array, [sizes[axis] for axis in array.dimensions.split()], chunks, types.get(array))
        settle = self._ploidy_rule()

        def write_span(index: int) -> tuple[int, Count, list[str]]:
            rows = self.spans[index]
            calls, arrays = self._calls(rows), self._sites(rows)
            whole = calls.whole if self.staged.tally.uncalled else calls.ploidy > 0
            settle(index, calls)
            self._check_genotype_count(rows, calls.genotypes)
            arrays |= {schema.CALL_GENOTYPE: calls.genotypes, schema.CALL_PHASED: calls.phased}
            for array in schema.BY_VARIANT:
                group.write(array, rows.start, arrays[array])
            odd = [allele for allele in set(arrays[schema.VARIANT_ALLELE].flat) if not _SEQUENCE.fullmatch(allele)]
            return index, self.census.count(rows, calls.genotypes, whole, self._has_reads(rows)), odd

        def note(written: tuple[int, Count, list[str]]) -> None:
            index, count, odd = written
            self.census.add(count)
            self.odd_alleles = set(sorted(self.odd_alleles.union(odd))[:4])
            progress((index + 1) / len(self.spans))

        in_order(write_span, range(len(self.spans)), note)
        group.save(schema.REGION_INDEX, self._region_index(position_type), position_type)
        group.save(schema.SITE_CALLED, self.site_called)
        group.save(schema.ALLELE_COUNT, self.allele_count)
        for array, names in [
            (schema.SAMPLE_ID, self.samples),
            (schema.CONTIG_ID, self.contigs),
            (schema.FILTER_ID, list(self.filters)),
            (schema.FILTER_DESCRIPTION, list(self.filters.values())),
        ]:
            group.add(array, [len(names)], chunks)
            group.write(array, 0, np.array(list(map(readable, names)), object))

    def _check_genotype_count(self, rows: slice, genotypes: np.ndarray) -> None:
        """A missing call may have been given a higher ploidy than any that its line spells."""
        several = np.flatnonzero(self.allele_count[rows] > 2)
        ploidy = (genotypes[several] != PADDING).any(axis=1).sum(axis=1)
        if excess := limits.excess_genotypes(self.allele_count[rows][several], ploidy):
            variant = rows.start + several[excess[0]]
            raise CharfError(
                f"the variant at {self.contigs[self.contig[variant]]}:{self.position[variant]}: {excess[1]}"
            )

    def _region_index(self, dtype: np.dtype) -> np.ndarray:
        """For each contig in each chunk: chunk, contig, first and last position, furthest reach, and variants."""
        firsts = np.union1d(np.arange(0, len(self.contig), self.chunk_rows), np.flatnonzero(np.diff(self.contig)) + 1)
        ends = np.append(firsts[1:], len(self.contig))
        reach = np.maximum.reduceat(self.position + self.length - 1, firsts)
        places = self.position[firsts], self.position[ends - 1], np.minimum(reach, np.iinfo(dtype).max)
        return np.column_stack([firsts // self.chunk_rows, self.contig[firsts], *places, ends - firsts]).astype(dtype)

    def _ploidy_rule(self) -> Callable[[int, ObservedCalls], None]:
        """A function that gives the missing calls of a span their ploidy."""
        whole_calls = self.staged.tally.by_ploidy
        if sum(counts.sum() for counts in whole_calls.values()) == len(self.contig) * len(self.samples):
            return lambda _, calls: None
        if set(whole_calls) <= {self.width}:
            return lambda _, calls: np.maximum(calls.genotypes, MISSING, out=calls.genotypes)

        def find_edges(rows: slice) -> tuple[Edge, Edge]:
            return edges_within(self._calls(rows).ploidy, self.contig[rows])

        edges = spread(find_edges, self.spans)
        before = edges_outside(edges)
        after = edges_outside([(last, first) for first, last in reversed(edges)])[::-1]
        ploidies = sorted(whole_calls, key=lambda ploidy: (-whole_calls[ploidy].sum(), -ploidy))
        usual = np.array(ploidies)[np.argmax([whole_calls[ploidy] for ploidy in ploidies], axis=0)]

        def settle(index: int, calls: ObservedCalls) -> None:
            rows, sides = self.spans[index], (before[index], after[index])
            settle_ploidy(calls.genotypes, calls.ploidy, self.contig[rows], *sides, usual, self.site_called[rows])

        return settle

    def _calls(self, rows: slice) -> ObservedCalls:
        return ObservedCalls.concatenate([span.calls()[chosen] for span, chosen in self._staged(rows)], self.width)

    def _has_reads(self, rows: slice) -> np.ndarray | None:
        if not self.staged.tally.uncalled:
            return None
        return np.concatenate([span.evidence()[chosen].has_reads() for span, chosen in self._staged(rows)])

    def _sites(self, rows: slice) -> dict[schema.Array, np.ndarray]:
        ids: list[str] = []
        names, qualities, filters = [], [], []
        for span, chosen in self._staged(rows):
            records = span.records()
            table = records.table[chosen]
            qualities += records.column(lines.QUAL, chosen)
            if len(self.own_centimorgans) and any(("CM", True) in keys.info for keys in records.keysets[0]):
                first = rows.start + len(ids)
                self.own_centimorgans[first : first + len(table)] = list(
                    map(centimorgans_in, records.column(lines.INFO, chosen))
                )
            filters.append(records.by_keyset(lambda keys: [key in keys.filters for key in self.filters])[chosen])
            allele_ends = np.where(table[:, lines.ALLELES] > 1, table[:, lines.QUAL], table[:, lines.ALT])
            ids += readable(records.strings(table[:, lines.ID], table[:, lines.REF])).split("\t")[:-1]
            names += readable(records.strings(table[:, lines.REF], allele_ends)).replace(",", "\t").split("\t")[:-1]
        alleles = np.full((len(ids), self.most_alleles), "", object)
        alleles[np.arange(self.most_alleles) < self.allele_count[rows, None]] = np.array(names, object)
        return {
            schema.VARIANT_CONTIG: self.contig[rows],
            schema.VARIANT_POSITION: self.position[rows],
            schema.VARIANT_LENGTH: self.length[rows],
            schema.VARIANT_ID: np.array(ids, object),
            schema.VARIANT_ALLELE: alleles,
            schema.VARIANT_QUALITY: np.array(list(map(cache(_quality), qualities)), np.float32),
            schema.VARIANT_FILTER: np.concatenate(filters) > 0,
        }

    def _staged(self, rows: slice) -> Iterator[tuple[StagedSpan, slice]]:
        first = int(np.searchsorted(self.span_bounds, rows.start, "right")) - 1
        for number in range(first, int(np.searchsorted(self.span_bounds, rows.stop))):
            start = int(self.span_bounds[number])
            yield self.staged.spans[number], slice(max(0, rows.start - start), rows.stop - start)


def _quality(text: str) -> np.ndarray | np.float32:
    try:
        return np.float32(min(float(text), 3e38))
    except ValueError:
        return MISSING_QUALITY


def readable(text: str) -> str:
    """Zarr's strings are UTF-8. The output takes names from the stored text, which keeps every byte."""
    return encode(text).decode(errors="replace")

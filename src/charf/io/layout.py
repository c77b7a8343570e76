"""The second pass: write the store's arrays from sorted, checked text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from charf.cores import spread
from charf.io import store as names
from charf.io.arrays import ChunkedArray, save_array
from charf.io.header import encode
from charf.io.ordered import in_order
from charf.io.ploidy import Edge, edges_outside, edges_within, settle_ploidy
from charf.io.records import Reading, Records
from charf.io.staging import Staged
from charf.kernels import vcf_lines

CHUNK_CALLS = 500_000
CHUNK_VARIANTS = 10_000
CHUNKS_AT_ONCE = 4
SEX_LIMITED = {"y", "chry", "w", "chrw"}


@dataclass
class _Stretch:
    genotypes: np.ndarray
    phased: np.ndarray
    ploidy: np.ndarray
    ids: list[str]
    alleles: list[str]


class Layout:
    def __init__(self, staged: Staged, min_depth: int, min_gq: int) -> None:
        header = staged.header
        self.staged = staged
        self.reading = Reading(header.samples, header.flag_key(), min_depth, min_gq)
        self.width = staged.width
        self.contigs = staged.contigs
        self.contig = staged.contig_numbers(self.contigs)
        self.position = staged.gather("position")
        self.length = staged.gather("length")
        self.allele_count = staged.gather("allele_count")
        self.part_bounds = np.cumsum([0, *map(len, staged.parts)])
        limited = set(header.values("sexLimitedContig"))
        self.sex_limited = [i for i, name in enumerate(self.contigs) if name.lower() in SEX_LIMITED or name in limited]
        count = len(self.contig)
        self.chunk_rows = max(1, min(CHUNK_CALLS // len(header.samples), CHUNK_VARIANTS, count))
        step = CHUNKS_AT_ONCE * self.chunk_rows
        self.stretches = [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def write(self, root: Path, progress: Callable[[float], None]) -> None:
        sample_count = len(self.reading.samples)
        arrays = self._create_arrays(root)
        settle = self._ploidy_rule()
        carriers = np.zeros((len(self.sex_limited), sample_count), bool)

        def write_stretch(index: int) -> tuple[int, np.ndarray]:
            rows = self.stretches[index]
            stretch = self._read(rows)
            settle(index, stretch)
            alleles = np.full((rows.stop - rows.start, arrays[names.VARIANT_ALLELE].shape[1]), "", object)
            alleles[np.arange(alleles.shape[1]) < self.allele_count[rows, None]] = np.array(stretch.alleles, object)
            for name, values in [
                (names.VARIANT_CONTIG, self.contig[rows]),
                (names.VARIANT_POSITION, self.position[rows]),
                (names.VARIANT_LENGTH, self.length[rows]),
                (names.VARIANT_ID, np.array(stretch.ids, object)),
                (names.VARIANT_ALLELE, alleles),
                (names.CALL_GENOTYPE, stretch.genotypes),
                (names.CALL_PHASED, stretch.phased),
            ]:
                arrays[name].write(rows.start, values)
            seen = [(stretch.ploidy[self.contig[rows] == contig] > 0).any(axis=0) for contig in self.sex_limited]
            return index, np.array(seen, bool).reshape(carriers.shape)

        def note(written: tuple[int, np.ndarray]) -> None:
            np.logical_or(carriers, written[1], out=carriers)
            progress((written[0] + 1) / len(self.stretches))

        in_order(write_stretch, range(len(self.stretches)), note)
        self._write_summaries(root, carriers)

    def _write_summaries(self, root: Path, carriers: np.ndarray) -> None:
        save_array(root / names.REGION_INDEX, self._region_index(), "region_index_values", "region_index_fields")
        called = sum(self.staged.whole_calls.values(), np.zeros(len(self.reading.samples))) > 0
        save_array(root / names.SAMPLE_CALLED, np.vstack([called, carriers]), "scopes", "samples")
        save_array(root / names.SITE_CALLED, self.staged.gather("site_called"), "variants")
        save_array(root / names.ALLELE_COUNT, self.allele_count, "variants")
        for name, values, dimension in [
            (names.SAMPLE_ID, self.reading.samples, "samples"),
            (names.CONTIG_ID, self.contigs, "contigs"),
        ]:
            text = _readable("\t".join(values)).split("\t")
            ChunkedArray.create(root / name, [len(text)], object, len(text), [dimension]).write(
                0, np.array(text, object)
            )

    def _region_index(self) -> np.ndarray:
        """For each contig in each chunk: chunk, contig, first and last position, furthest reach, and variants."""
        firsts = np.union1d(np.arange(0, len(self.contig), self.chunk_rows), np.flatnonzero(np.diff(self.contig)) + 1)
        ends = np.append(firsts[1:], len(self.contig))
        reach = np.maximum.reduceat(self.position + self.length - 1, firsts)
        places = self.position[firsts], self.position[ends - 1], reach
        return np.column_stack([firsts // self.chunk_rows, self.contig[firsts], *places, ends - firsts])

    def _create_arrays(self, root: Path) -> dict[str, ChunkedArray]:
        sizes = {
            "variants": len(self.contig),
            "samples": len(self.reading.samples),
            "ploidy": self.width,
            "alleles": max(2, int(self.allele_count.max())),
        }
        arrays = [
            (names.VARIANT_CONTIG, np.int32, ["variants"]),
            (names.VARIANT_POSITION, np.int32 if self.position.max() < 2**31 else np.int64, ["variants"]),
            (names.VARIANT_LENGTH, np.int32, ["variants"]),
            (names.VARIANT_ID, object, ["variants"]),
            (names.VARIANT_ALLELE, object, ["variants", "alleles"]),
            (names.CALL_GENOTYPE, np.int8 if sizes["alleles"] <= 127 else np.int16, ["variants", "samples", "ploidy"]),
            (names.CALL_PHASED, bool, ["variants", "samples"]),
        ]
        return {
            name: ChunkedArray.create(root / name, [sizes[axis] for axis in axes], dtype, self.chunk_rows, axes)
            for name, dtype, axes in arrays
        }

    def _ploidy_rule(self) -> Callable[[int, _Stretch], None]:
        """A function that gives the missing calls of a stretch their ploidy."""
        whole_calls = self.staged.whole_calls
        if sum(counts.sum() for counts in whole_calls.values()) == len(self.contig) * len(self.reading.samples):
            return lambda _, stretch: None
        if set(whole_calls) <= {self.width}:
            return lambda _, stretch: np.maximum(stretch.genotypes, names.MISSING_ALLELE, out=stretch.genotypes)

        def find_edges(rows: slice) -> tuple[Edge, Edge]:
            return edges_within(self._read(rows).ploidy, self.contig[rows])

        edges = spread(find_edges, self.stretches)
        before = edges_outside(edges)
        after = edges_outside([(last, first) for first, last in reversed(edges)])[::-1]
        ploidies = sorted(whole_calls, key=lambda ploidy: (-whole_calls[ploidy].sum(), -ploidy))
        usual = np.array(ploidies)[np.argmax([whole_calls[ploidy] for ploidy in ploidies], axis=0)]
        return lambda index, stretch: settle_ploidy(
            stretch.genotypes, stretch.ploidy, self.contig[self.stretches[index]], before[index], after[index], usual
        )

    def _read(self, rows: slice) -> _Stretch:
        calls, ids, alleles = [], [], []
        for records, chosen in self._records(rows):
            calls.append(records.read_calls(self.reading, self.width, chosen))
            table = records.table[chosen]
            allele_ends = np.where(table[:, vcf_lines.ALLELES] > 1, table[:, vcf_lines.QUAL], table[:, vcf_lines.ALT])
            ids += _readable(records.strings(table[:, vcf_lines.ID], table[:, vcf_lines.REF])).split("\t")[:-1]
            alleles += (
                _readable(records.strings(table[:, vcf_lines.REF], allele_ends)).replace(",", "\t").split("\t")[:-1]
            )
        genotypes, phased, ploidy = (
            np.concatenate([getattr(read, name) for read in calls]) for name in ("genotypes", "phased", "ploidy")
        )
        return _Stretch(genotypes, phased, ploidy, ids, alleles)

    def _records(self, rows: slice) -> Iterator[tuple[Records, slice]]:
        first = int(np.searchsorted(self.part_bounds, rows.start, "right")) - 1
        for part in range(first, int(np.searchsorted(self.part_bounds, rows.stop))):
            start = int(self.part_bounds[part])
            yield self.staged.parts[part].records(), slice(max(0, rows.start - start), rows.stop - start)


def _readable(text: str) -> str:
    """Zarr's strings are UTF-8. The output takes names from the stored text, which keeps every byte."""
    return encode(text).decode(errors="replace")

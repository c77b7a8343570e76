"""Write HapMap text, spelt as the input was if that was HapMap too."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, reduce
from pathlib import Path
from typing import BinaryIO

import numpy as np

from charf.errors import CharfError
from charf.genotypes import PADDING
from charf.io.formats import bgzf
from charf.io.formats.hapmap.calls import UNKNOWN, Call, Spelling, read_call
from charf.io.formats.hapmap.coded import MOST_CODES, cell_table, code_sets, joined, members
from charf.io.formats.hapmap.reader import CALL_NOTE, COLUMNS, NOTES, implied_cells
from charf.io.formats.source import percent_decode
from charf.io.formats.vcf.header import FIXED_COLUMNS, Header, decode, encode
from charf.io.formats.writer import CalledSpan, Encoded, Writer, site_name
from charf.io.store import Store
from charf.kernels.calling import CORRECTED, DOUBTFUL, FILLED, RECALLED
from charf.kernels.vcf import lines as vcf_lines

_CHECKED_AT_ONCE = 100_000


class HapMapWriter(Writer):
    holds_indels = False

    @staticmethod
    def check(store: Store, output: Path) -> None:
        if Spelling.of_header(Header.parse(store.header_text())).joiner:
            return
        for start in range(0, store.variant_count, _CHECKED_AT_ONCE):
            alleles = store.alleles(start, start + _CHECKED_AT_ONCE)
            if unfit := [allele for allele in set(alleles.flat) if len(allele.encode()) > 1]:
                site = site_name(store, start + int(np.isin(alleles, unfit).any(axis=1).argmax()))
                raise CharfError(f"{output}: HapMap has one letter per allele, so it cannot hold {site}; write VCF")

    @cached_property
    def header(self) -> Header:
        return Header.parse(self.store.header_text())

    def begin(self, file: BinaryIO) -> None:
        self.spelling = Spelling.of_header(self.header)
        columns = list(map(percent_decode, next(iter(self.header.values("hapmapColumns")), "").split())) or COLUMNS
        lines = [*map(percent_decode, self.header.values("hapmapAnnotation")), "\t".join(columns + self.header.samples)]
        file.write(self._packed(map(encode, lines)))

    def encode(self, span: CalledSpan) -> Iterator[Encoded]:
        columns = [getattr(vcf_lines, name) for name in ("ID", "REF", "ALT", "CHROM", "POS", "INFO", "FORMAT")]
        sites = zip(span.kept.tolist(), *(span.records.column(column, span.kept) for column in columns), strict=True)
        # A call as one number, which is quick to look up: its alleles are the digits, and padding is 0.
        genotypes, base = span.calls.genotypes, int(span.records.allele_count.max()) - PADDING
        code_count, is_filled = base ** genotypes.shape[2], span.calls.among(DOUBTFUL, FILLED, CORRECTED, RECALLED)
        digits = (genotypes - PADDING).astype(np.min_scalar_type(code_count))
        codes = reduce(lambda higher, digit: higher * base + digit, np.moveaxis(digits, 2, 0)[::-1])
        keyed = 2 * codes + is_filled
        sets, lines = code_sets(keyed) if 2 * code_count <= MOST_CODES else None, []
        for row, marker, ref, alt, contig, position, info, keys in sites:
            alleles = (ref, *([] if alt in (".", "") else alt.split(",")))
            leading = implied_cells(marker, "/".join(alleles), contig, position)
            for column, cell in _noted_cells(info):
                leading[column] = cell
            typed = _typed_calls(span.records.whole(row), keys.split(":")) if CALL_NOTE in keys.split(":") else {}
            if sets and not typed and (table := _cell_table(sets[row], base, alleles, self.spelling)) is not None:
                lines.append(encode("\t".join(leading)) + joined(table, keyed[row]))
            else:
                filled = is_filled[row].nonzero()[0].tolist()
                cells = _spell(codes[row].tolist(), base, alleles, self.spelling, typed, filled)
                lines.append(encode("\t".join(leading + cells)))
        yield Encoded(self._packed(lines))

    def finish(self, file: BinaryIO) -> list[bytes]:
        file.write(bgzf.END_MARKER * self._compressed)
        return []

    @property
    def _compressed(self) -> bool:
        return self.output.suffix.lower() == ".gz"

    def _packed(self, lines: Iterable[bytes]) -> bytes:
        text = b"\n".join([*lines, b""])
        return bgzf.compress(text).data if self._compressed else text


def _spell(
    codes: list[int], base: int, alleles: Call, spelling: Spelling, typed: dict[int, str], filled: list[int]
) -> list[str]:
    """Observed calls as they were typed, and filled ones as the site's observed calls of that genotype are."""
    calls, texts, genotype_of = _spellings(frozenset(codes), base, alleles, spelling)
    cells = list(map(texts.__getitem__, codes))

    meanings = {text: tuple(sorted(read_call(text, alleles, spelling.gap))) for text in set(typed.values())}
    for sample, text in typed.items():
        if meanings[text] == genotype_of[cells[sample]]:  # unless it was completed, corrected or complemented
            cells[sample] = text
    filled_calls = {codes[sample]: calls[codes[sample]] for sample in filled}
    if typed or any(len(set(call)) > 1 for call in filled_calls.values()):
        observed = Counter(cells) - Counter(map(cells.__getitem__, filled))
        usual = {(meanings | genotype_of)[text]: text for text, _ in reversed(observed.most_common())}
        fills = {}
        for code, call in filled_calls.items():
            genotype = tuple(sorted(call))
            unseen = spelling.write(genotype if spelling.alphabetical else call, alleles)
            fills[code] = texts[code] if UNKNOWN in call else usual.get(genotype, unseen)
        for sample in filled:
            cells[sample] = fills[codes[sample]]
    return cells


@lru_cache(4096)
def _cell_table(code_set: int, base: int, alleles: Call, spelling: Spelling) -> np.ndarray | None:
    """By twice a call's code, plus one if it is filled. None if it matters which spelling is the commonest."""
    keys = members(code_set)
    codes, filled = [key // 2 for key in keys], [place for place, key in enumerate(keys) if key % 2]
    _, texts, genotype_of = _spellings(frozenset(codes), base, alleles, spelling)
    observed = {texts[key // 2] for key in keys if not key % 2}
    if len({genotype_of[text] for text in observed}) < len(observed):
        return None
    return cell_table(keys, _spell(codes, base, alleles, spelling, {}, filled))


@lru_cache(4096)
def _spellings(
    codes: frozenset[int], base: int, alleles: Call, spelling: Spelling
) -> tuple[dict[int, Call], dict[int, str], dict[str, Call]]:
    """Each code's call and its usual text, and each of those texts' genotype."""
    names = (UNKNOWN, UNKNOWN, *alleles)

    def call_of(code: int) -> Call:
        return (names[code % base], *call_of(code // base)) if code else ()

    calls = {code: call_of(code) for code in codes}
    texts = {code: spelling.write(call, alleles) for code, call in calls.items()}
    return calls, texts, {texts[code]: tuple(sorted(call)) for code, call in calls.items()}


@lru_cache(4096)
def _noted_cells(info: str) -> list[tuple[int, str]]:
    notes = dict(entry.partition("=")[::2] for entry in info.split(";"))
    return [(column, percent_decode(notes[key])) for column, key in enumerate(NOTES.values()) if key in notes]


def _typed_calls(line: bytes, keys: list[str]) -> dict[int, str]:
    place = keys.index(CALL_NOTE)
    cells = enumerate(cell.split(":")[place:] for cell in decode(line).split("\t")[len(FIXED_COLUMNS) :])
    return {sample: percent_decode(fields[0]) for sample, fields in cells if fields and fields[0] != "."}

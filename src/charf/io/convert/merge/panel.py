"""Match targets to a panel as a later batch is matched to an earlier one, and give them its names and alleles."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from charf.cohort.spans import contig_bounds
from charf.cores import spread
from charf.errors import CharfError
from charf.io.convert.merge.combine import contig_key, respellings
from charf.io.convert.merge.join import Joiner, Record, Strand, Variant, find_variants
from charf.io.convert.merge.strands import STRAND, batch_of, snps_of, some_samples
from charf.io.convert.staging import Staged, stage
from charf.io.formats.source import Source, TextSpan
from charf.io.formats.vcf.header import IMPUTED, TYPED, TYPED_ONLY, Header, encode
from charf.io.panel.folder import PanelFolder, PanelSites
from charf.io.store import Findings
from charf.kernels.vcf import lines
from charf.progress import log
from charf.settings.stages import Conversion
from charf.strands.matching import Batch, match_strands

LEAST_SHARE = 0.1  # of the variants of the sparser side, where the two overlap
FEWEST_MATCHED = 10
JUDGED_ALONE = 100  # a contig with so many variants on both sides
AS_GIVEN: Strand = (False, False, 0)
PANEL, TARGETS = 1, 0  # as files of a joiner, which writes the targets alone
OUTCOMES = ("matched", "swapped", "flipped", "flipped_by_ld", "strand_unclear", "other_alleles", "absent")
Link = tuple[int, int, int]  # a variant, one of its ALTs counted from 0, and the panel's marker


@dataclass(frozen=True)
class PanelLinks:
    marker: np.ndarray  # variants x ALTs: the panel's marker, or -1
    centimorgans: np.ndarray  # per variant, the panel's, or 0
    facts: dict[str, Any] = field(default_factory=dict)  # by which a store finds the panel


def match_panel(
    staged: Staged, panel: PanelFolder, name: str, scratch: Path, findings: Findings, settings: Conversion
) -> tuple[Staged, PanelLinks]:
    """`staged` is sorted, and keeps its order. What became of its records is counted in `findings`."""
    if (ploidy := max(span.width for span in staged.spans) or settings.ploidy) > 2:
        raise CharfError(
            f"{name} has calls of ploidy {ploidy}, and only diploids and haploids are imputed from a panel."
        )
    matching = _Matching(staged, panel, scratch)
    spans = (TextSpan(functools.partial(matching.rewritten, *group), 1) for group in matching.groups())
    source = Source(Path(name), matching.header, spans, unit="matched record")
    matched = stage(source, scratch / "matched", lambda _: None, settings, again=True)
    matching.check_overlap(name)
    findings.panel = dict(zip(OUTCOMES, matching.outcomes.sum(axis=0).tolist(), strict=True))
    findings.panel["renamed_contigs"] = len(matching.renamed)
    linked_contigs = len(np.unique(matching.contig[matching.outcomes[:, 0]]))
    findings.panel["own_contigs"] = len(matching.contigs) - linked_contigs
    findings.panel["untyped_contigs"] = len(panel.contigs) - linked_contigs
    if shared := sorted(set(panel.samples) & set(staged.header.samples)):
        log.warning("%s targets are named in the panel too, such as %s.", f"{len(shared):,}", shared[0])
    marker = np.full((len(matching.position), max(1, int(matched.gather("allele_count").max()) - 1)), -1)
    for variant, alt, panel_marker in matching.links:
        marker[variant, alt] = panel_marker
    return matched, PanelLinks(marker, matching.centimorgans)


class _Matching:
    def __init__(self, staged: Staged, panel: PanelFolder, scratch: Path) -> None:
        self.staged, self.panel, own = staged, panel, staged.contigs
        renamed, keys = respellings([list(panel.contigs), own]), set(map(contig_key, own))
        theirs = {contig_key(contig): contig for contig in panel.contigs}
        for one, other in (("x", "23"), ("23", "x")):  # PLINK's number for the human X
            if one in theirs and other not in theirs and one not in keys:
                renamed |= {contig: theirs[one] for contig in own if contig_key(contig) == other}
        self.contigs = [renamed.get(contig, contig) for contig in own]
        self.renamed = {old: new for old, new in zip(own, self.contigs, strict=True) if old != new}
        self.contig, self.position = staged.contig_numbers(own), staged.gather("position")
        self.bounds = np.cumsum([0, *map(len, staged.spans)])
        self.site_called, self.monoallelic = staged.gather("site_called"), staged.gather("monoallelic")
        self.header = self._header()
        self.flags = [self.header.own_key("INFO", *flag) for flag in (TYPED, IMPUTED, TYPED_ONLY)]
        for key, (_, description) in zip(self.flags, (TYPED, IMPUTED, TYPED_ONLY), strict=True):
            self.header.declare("INFO", key, "0", "Flag", description)
        self.joiner = Joiner(self.header, [staged.header], [], {})
        # Filled by several threads, each in rows of its own.
        self.chunks = np.zeros((len(self.position), 2), np.int32)  # by locus: the range of those with its position
        self.outcomes = np.zeros((len(self.position), len(OUTCOMES)), bool)
        self.centimorgans = np.zeros(len(self.position))
        self.links: list[np.ndarray] = []
        self.inside = np.zeros((len(own), 2), np.int64)  # the variants of each side within the other's extent
        self.shared = np.zeros(len(self.position), bool)  # the panel has a variant at its position
        self.strands = self._find_strands(scratch)

    def _header(self) -> Header:
        header = Header(self.staged.header.lines, self.staged.header.samples)
        for old, new in self.renamed.items():
            if ("contig", new) not in header.declared:
                start = f"##contig=<ID={old}"
                header.lines = [
                    f"##contig=<ID={new}{line[len(start) :]}" if line.startswith((f"{start},", f"{start}>")) else line
                    for line in header.lines
                ]
        header = Header(header.lines, header.samples)
        header.absorb(Header(self.panel.header_lines, []))
        header.declare("INFO", "AF", "A", "Float", "Frequency of each ALT allele in the calls")
        header.declare_used("FILTER", "PASS")
        return header

    def _find_strands(self, scratch: Path) -> np.ndarray:
        """A locus is numbered by its first record."""
        locus, work = np.arange(len(self.position)), []
        for index, (start, stop) in enumerate(contig_bounds(self.contig)):
            if (contig := self.contigs[index]) in self.panel.contigs:
                position, (first, last) = self.position[start:stop], self.panel.extent(contig)
                locus[start:stop] = start + np.searchsorted(position, position)
                self.inside[index, 0] = np.count_nonzero((first <= position) & (position <= last))
                work += [(index, start, stop, chunk) for chunk in self.panel.overlapping(contig, *position[[0, -1]])]
        found = spread(lambda task: self._shared_snps(*task), work)
        np.add.at(self.inside[:, 1], [task[0] for task in work], [count for count, *_ in found])
        strands = np.zeros(len(locus), STRAND)
        for (*_, chunk), (_, loci, *_) in zip(work, found, strict=True):
            self.chunks[loci, 0] = np.where(self.chunks[loci, 1], self.chunks[loci, 0], chunk)
            self.chunks[loci, 1] = chunk + 1
        self.shared = self.chunks[locus, 1] > 0
        if not self.shared.any():
            return strands
        loci, snps, markers = (np.concatenate(column) for column in list(zip(*found, strict=True))[1:])
        loci, snps, markers = (column[snps["bases"] > 0] for column in (loci, snps, markers))
        appearances = Counter([*self.panel.samples, *self.staged.header.samples])
        columns = some_samples(self.panel.samples, appearances)
        load = functools.lru_cache(8)(lambda chunk: self.panel.haplotypes(range(chunk, chunk + 1)))

        def dosages(rows: np.ndarray) -> np.ndarray:
            chunk, place = self.panel.chunk_of(markers[rows])
            shares = np.empty((len(rows), len(columns)), np.float32)
            for number in np.unique(chunk).tolist():
                alleles = load(number).take(place[chunk == number]).dense()
                shares[chunk == number] = (alleles[:, 2 * columns] + alleles[:, 2 * columns + 1]) / 2
            return np.where(snps["allele"][rows, None] == 0, 1 - shares, shares)

        rows, targets = batch_of(self.staged, self.shared, locus, appearances, scratch / "targets.dosages")
        decided = match_strands([Batch(loci, snps, [self.panel.samples[one] for one in columns], dosages), targets])[1]
        for name, values in vars(decided).items():
            strands[name][rows] = values
        return strands

    def _shared_snps(self, _: int, start: int, stop: int, chunk: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        sites, position = self.panel.sites(range(chunk, chunk + 1)), self.position[start:stop]
        theirs = sites.records.position
        place = np.searchsorted(position, theirs).clip(max=len(position) - 1)
        shared = position[place] == theirs
        inside = int(np.count_nonzero((position[0] <= theirs) & (theirs <= position[-1])))
        return inside, start + place[shared], snps_of(sites.records, shared)[shared], sites.first_marker[:-1][shared]

    def _starts_locus(self, start: int, stop: int) -> np.ndarray:
        rows = slice(start, stop)
        moves = np.diff(self.position[rows], prepend=-1) | np.diff(self.contig[rows], prepend=-1)
        return (moves != 0) | ~self.shared[rows]

    def groups(self) -> list[tuple[int, int]]:
        """About the staged spans, but with no locus cut."""
        starts = np.append(np.flatnonzero(self._starts_locus(0, len(self.position))), len(self.position))
        return list(itertools.pairwise(np.unique(starts[np.searchsorted(starts, self.bounds)]).tolist()))

    def rewritten(self, start: int, stop: int) -> bytes:
        first, last = np.searchsorted(self.bounds, [start, stop - 1], "right") - 1
        text = [line for span in self.staged.spans[first : last + 1] for line in span.records().all_lines()]
        rows = [
            line.split(b"\t", lines.FORMAT) for line in text[start - self.bounds[first] : stop - self.bounds[first]]
        ]
        links: list[Link] = []
        firsts = start + np.flatnonzero(self._starts_locus(start, stop))
        loci = np.column_stack([firsts, np.append(firsts[1:], stop)])[self.shared[firsts]]
        for some in np.split(loci, np.flatnonzero(np.diff(self.chunks[loci[:, 0]], axis=0).any(axis=1)) + 1):
            if not len(some):
                continue
            sites, at = self.panel.sites(range(*self.chunks[some[0, 0]])), self.position[some[:, 0]]
            theirs = np.searchsorted(sites.records.position, np.column_stack([at, at + 1]))
            self.centimorgans[some[:, 0]] = np.nan_to_num(sites.centimorgans[theirs[:, 0]])
            for (low, high), bounds in zip(some.tolist(), theirs.tolist(), strict=True):
                links += self._match(low, rows[low - start : high - start], sites, range(*bounds))
        self.links.append(linked := np.array(links, np.int64).reshape(-1, 3).T)
        self.outcomes[linked[0], 0] = True
        self.outcomes[start:stop, -1] = ~self.outcomes[start:stop].any(axis=1)
        typed, imputed, typed_only = map(encode, self.flags)
        facts = self.contig[start:stop], self.outcomes[start:stop, 0], self.site_called[start:stop]
        for row, contig, matched, called in zip(rows, *(values.tolist() for values in facts), strict=True):
            info = [entry for entry in row[lines.INFO].split(b";") if entry not in (b"", b".", typed_only)]
            if typed not in info and imputed not in info:
                info.append(imputed if matched and not called else typed)
            info += [typed_only] * (not matched)
            if row[lines.ALT] != b"." and not any(entry.startswith(b"AF=") for entry in info):
                info.append(b"AF=.")  # which the export counts
            row[lines.CHROM], row[lines.INFO] = encode(self.contigs[contig]), b";".join(info)
        return b"".join(b"\t".join(row) + b"\n" for row in rows)

    def _match(self, first: int, rows: list[list[bytes]], sites: PanelSites, theirs: range) -> list[Link]:
        """Rewrite the records of one locus, of which the first is the variant `first`."""
        texts, strands = list(map(sites.records.whole, theirs)), self.strands[first : first + len(rows)].tolist()
        if len(rows) == len(texts) == 1 and strands[0] == AS_GIVEN and not self.monoallelic[first]:
            spelt = texts[0].split(b"\t")[lines.REF : lines.QUAL]
            if spelt == rows[0][lines.REF : lines.QUAL] and b"<" not in spelt[1]:  # as nearly all are
                return [(first, nth, sites.first_marker[theirs[0]] + nth) for nth in range(spelt[1].count(b",") + 1)]

        known = {
            Record(PANEL, text, AS_GIVEN): sites.first_marker[row] for row, text in zip(theirs, texts, strict=True)
        }
        own = {
            Record(TARGETS, b"\t".join(row), strand): variant
            for variant, (row, strand) in enumerate(zip(rows, strands, strict=True), first)
            if not self.monoallelic[variant]
        }
        variants = find_variants([*known, *own], Findings())[0]
        # An allele is linked once, to the record that has met its variant, or else to any other with its REF.
        free = {
            (record.bases[0], alt): marker + nth
            for record, marker in known.items()
            for nth, alt in enumerate(record.bases[1:])
        }
        links = []
        for variant in sorted((one for one in variants if TARGETS in one.files), key=lambda one: -len(one.records)):
            record, alleles = variant.records[-1], variant.alleles
            if len(variant.records) > 1:
                of_others = {alt for other in own if other is not record for alt in other.bases[1:]}
                of_others -= {*record.bases, variant.records[0].bases[0]}
                alleles = {bases: allele for bases, allele in alleles.items() if bases not in of_others}
                line = self.joiner.line(Variant([record], alleles), Findings())
                rows[own[record] - first][:] = encode(line).split(b"\t", lines.FORMAT)
            ref, *alts = alleles
            found = [
                (own[record], nth, free.pop((ref, alt)))
                for nth, alt in enumerate(alts)
                if (ref, alt) in free and not record.group
            ]
            links += found
            self.outcomes[own[record], 1:-1] = (
                ref != record.bases[0],
                record.flipped,
                record.flipped and record.by_calls,
                record.group > 0,
                not found and not record.group and not any(other.bases == record.bases for other in known),
            )
        return links

    def check_overlap(self, name: str) -> None:
        matched, other = (
            np.bincount(self.contig, self.outcomes[:, OUTCOMES.index(kind)]).astype(int)
            for kind in ("matched", "other_alleles")
        )
        if not set(self.contigs) & self.panel.contigs.keys():
            raise CharfError(
                f"{name} and the panel share no chromosome: one has {', '.join(self.contigs[:3])}, and the other"
                f" {', '.join(list(self.panel.contigs)[:3])}. Rename them, or give the panel of these."
            )
        sparser = self.inside.min(axis=1)
        for contigs in [slice(None), *np.flatnonzero(sparser >= JUDGED_ALONE)[:, None]]:
            found, clashes, count = (
                matched[contigs].sum(),
                other[contigs].sum(),
                np.bincount(self.contig)[contigs].sum(),
            )
            fewest = max(min(FEWEST_MATCHED, count / 2), LEAST_SHARE * sparser[contigs].sum(), 2 * clashes)
            if found < fewest:
                place = "" if isinstance(contigs, slice) else f" on chromosome {self.contigs[contigs[0]]}"
                raise CharfError(
                    f"{name} has too little overlap with the panel{place}: {found:,} of {count:,} variants are in it,"
                    f" and {clashes:,} have other alleles there. Are the two on the same genome build?"
                )

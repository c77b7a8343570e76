"""A converted cohort: arrays in the VCF Zarr layout, and the text of its records."""

import bisect
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from charf.cohort.census import fillable_calls
from charf.cohort.source import Genotypes
from charf.errors import CharfError
from charf.genotypes import PADDING, count_alleles
from charf.io import evidence, schema
from charf.io.evidence import PackedEvidence
from charf.io.formats.vcf.header import Header
from charf.io.panel.folder import PanelFolder, is_panel
from charf.io.parentage import Parentage, parentage
from charf.io.schema import Group

FORMAT_VERSION = 2
LISTED_CONFLICTS = 20

OWN = "charf"  # the group that other readers pass over
HEADER = f"{OWN}/header.txt"
RECORDS = f"{OWN}/records"
OWN_PANEL = f"{OWN}/panel"  # where one that was given as genotype files is kept
EVIDENCE = f"{RECORDS}/{{}}.evidence"


@dataclass
class Findings:
    """What conversion noticed in the input."""

    without_reads: int = 0  # calls that their caller guessed
    weak: int = 0  # below min_depth or min_gq
    half_calls: int = 0
    monoallelic: int = 0  # sites whose gaps are other alleles
    failed_samples: list[str] = field(default_factory=list)  # whose calls say next to nothing
    odd_alleles: list[str] = field(default_factory=list)  # some of the alleles that are not bases, such as B or +
    sorted_records: bool = False  # the input was out of order
    swapped: int = 0  # records whose alleles were reordered to join another file's
    flipped: int = 0  # records that were complemented to join another file's
    flipped_by_ld: int = 0  # those of them whose alleles, A/T or C/G, could not tell
    strand_unclear: int = 0  # A/T and C/G markers that were kept apart
    panel: dict[str, int] = field(default_factory=dict)  # what became of the records and contigs that met a panel
    conflict_count: int = 0
    conflicts: list[str] = field(default_factory=list)  # the first of them, in words

    def add_conflicts(self, examples: list[str], count: int = 1) -> None:
        self.conflict_count += count
        self.conflicts += examples[: LISTED_CONFLICTS - len(self.conflicts)]


def _whole(array: schema.Array) -> cached_property[np.ndarray]:
    return cached_property(lambda store: store._read(array))


class Store:
    """Cheap to open and to pickle, and safe to read from several threads. `schema` says what each array means."""

    variant_contig = _whole(schema.VARIANT_CONTIG)
    variant_position = _whole(schema.VARIANT_POSITION)
    allele_count = _whole(schema.ALLELE_COUNT)
    site_called = _whole(schema.SITE_CALLED)
    sample_called = _whole(schema.SAMPLE_CALLED)
    evidence_widths = _whole(schema.EVIDENCE_WIDTHS)
    in_panel = _whole(schema.IN_PANEL)

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        if not (self.path / OWN / ".zattrs").exists():
            raise CharfError(f"{self.path} is not a store that charf has converted")
        facts = Group(self.path / OWN).attributes(FORMAT_VERSION)
        self.format_version: int = facts["format_version"]
        self.fingerprint: str = facts["fingerprint"]
        self.sources = [Path(source) for source in facts["sources"]]
        self.variant_count = facts["part_bounds"][-1]
        self.sample_count = facts["sample_count"]
        self.ploidy_counts = {int(ploidy): int(count) for ploidy, count in facts["ploidy_counts"].items()}
        self.span_bounds: list[int] = facts["part_bounds"]  # the variants at which the text is cut
        self.partly_carried: list[int] = facts["sex_limited"]  # the contigs, such as Y, that some samples lack
        self._phased: bool | None = facts.get("phased")  # format 1 does not say
        self._has_evidence: bool = facts.get("evidence", False)
        self._has_map: bool = facts.get("map", False)
        self._panel: dict[str, Any] = facts.get("panel", {})
        self.has_panel = bool(self._panel)
        self.panel_contigs: list[str] = self._panel.get("contigs", [])  # `contigs`, byte for byte
        self.settings: dict[str, Any] = facts["settings"]
        self.findings = Findings(**facts["findings"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(Store, name)}

    @cached_property
    def samples(self) -> list[str]:
        return self._read(schema.SAMPLE_ID).tolist()

    @cached_property
    def contigs(self) -> list[str]:
        return self._read(schema.CONTIG_ID).tolist()

    @cached_property
    def sample_batch(self) -> np.ndarray:
        return self._read(schema.SAMPLE_BATCH) if self.format_version > 1 else np.zeros(self.sample_count, np.int32)

    @cached_property
    def parents(self) -> np.ndarray:
        return self._read(schema.PARENTS) if self.format_version > 1 else self._from_fam().parents

    @cached_property
    def ancestors(self) -> list[str]:
        """The names of the individuals that `parents` has after the samples."""
        if len(self.parents) == self.sample_count:
            return []
        return self._read(schema.ANCESTOR_ID).tolist() if self.format_version > 1 else self._from_fam().ancestors

    @cached_property
    def centimorgans(self) -> np.ndarray | None:
        return self._read(schema.CENTIMORGANS) if self._has_map else None

    @cached_property
    def panel(self) -> PanelFolder:
        """That which the records were matched to. It may have moved along with the store, or the store without it."""
        places = [self.path.resolve() / place for place in self._panel["paths"]]
        for folder in map(PanelFolder, filter(is_panel, places)):
            if folder.fingerprint == self._panel["fingerprint"]:
                return folder
        raise CharfError(f"{self.path} was matched to a panel that is no longer at {places[-1]}. Convert it again.")

    def panel_markers(self, start: int, stop: int) -> np.ndarray:
        return self._read(schema.PANEL_MARKER, start, stop)

    @cached_property
    def has_rnc(self) -> bool:
        """Whether the header declares GLnexus' reasons for no call."""
        return b"##FORMAT=<ID=RNC," in self.header_text()

    @cached_property
    def has_phase(self) -> bool:
        if self._phased is not None:
            return self._phased
        return any(self._read(schema.CALL_PHASED, *span).any() for span in itertools.pairwise(self.span_bounds))

    @cached_property
    def has_reads(self) -> bool:
        """Whether any call has read counts, likelihoods or a depth."""
        return self._has_evidence and bool(self.evidence_widths[:, evidence.READS].any())

    def genotypes(self, start: int, stop: int) -> np.ndarray:
        """Alleles, variants x samples x largest ploidy. A missing call has the ploidy that it must be filled with."""
        return self._read(schema.CALL_GENOTYPE, start, stop)

    def read(self, start: int, stop: int) -> Genotypes:
        sites = self.site_called[start:stop], self.variant_contig[start:stop]
        fillable = fillable_calls(*sites, self.sample_called, self.partly_carried)
        phased = self._read(schema.CALL_PHASED, start, stop) if self.has_phase else None
        alleles = self.genotypes(start, stop)
        return Genotypes(start, alleles, fillable, phased, **self._evidence(start, alleles))

    def variant_ids(self, start: int, stop: int) -> np.ndarray:
        return self._read(schema.VARIANT_ID, start, stop)

    def alleles(self, start: int, stop: int) -> np.ndarray:
        return self._read(schema.VARIANT_ALLELE, start, stop)

    def header_text(self) -> bytes:
        with self._unchanged():
            return (self.path / HEADER).read_bytes()

    def span_text(self, span: int) -> bytes:
        """The records of the variants `span_bounds[span]` to `span_bounds[span + 1]`, as VCF lines."""
        with self._unchanged():
            return schema.decompress(self.path / RECORDS / str(span))

    def open_zarr(self) -> Any:
        """The store as a read-only `zarr.Group`."""
        return self._group.open()

    @cached_property
    def _group(self) -> Group:
        return Group(self.path)

    def _from_fam(self) -> Parentage:
        header = Header.parse(self.header_text())
        return parentage(header.samples, header.fam_rows())

    def _evidence(self, start: int, alleles: np.ndarray) -> dict[str, np.ndarray]:
        if not self._has_evidence or not len(alleles):
            return {}
        stop, spans = start + len(alleles), []
        for span in range(bisect.bisect(self.span_bounds, start) - 1, bisect.bisect_left(self.span_bounds, stop)):
            first, last = self.span_bounds[span : span + 2]
            with self._unchanged():
                path = self.path / EVIDENCE.format(span)
                packed = PackedEvidence.load(path, self.evidence_widths[first:last], self.sample_count)
            spans.append(packed[max(0, start - first) : stop - first])
        packed, found = PackedEvidence.concatenate(spans), {}
        used = packed.widths.max(axis=0)
        if self.has_reads:
            found["reads"] = packed.layer(evidence.READS, 2)
            found["settled"] = packed.layer(evidence.SETTLED)[..., 0].view(bool)
        if used[evidence.LIKELIHOOD]:
            found["likelihood"] = packed.layer(evidence.LIKELIHOOD)
            ploidy = packed.layer(evidence.LIKELIHOOD_PLOIDY)[..., 0]
            # A haploid male's diploid likelihoods, say. The reads that they imply still serve.
            found["likelihood"][(ploidy > 0) & (ploidy != count_alleles(alleles != PADDING))] = 0
        if self.has_reads and len(rows := self._sharing_position(start, stop)):
            # Where a site was split, 0 stands for the other ALT too, whose reads the record lacks: 1/2 becomes 0/1.
            lacks_reads = (alleles[rows] == 0).any(axis=2) & (found["reads"][rows, :, 0] == 0)
            row, sample = np.nonzero(lacks_reads & (alleles[rows] > 0).any(axis=2))
            for values in found.values():
                values[rows[row], sample] = 0
        if used[evidence.PHASE_SET]:
            found["phase_set"] = packed.layer(evidence.PHASE_SET).view("<i4")[..., 0]
        return found

    def _sharing_position(self, start: int, stop: int) -> np.ndarray:
        """Those of the variants that lie where another does, counted from `start`."""
        around = slice(max(0, start - 1), stop + 1)
        position, contig = self.variant_position[around], self.variant_contig[around]
        ties = np.flatnonzero((np.diff(position) == 0) & (np.diff(contig) == 0) & (position[1:] > 0)) + around.start
        return np.intersect1d(np.append(ties, ties + 1), np.arange(start, stop)) - start

    def _read(self, array: schema.Array, start: int = 0, stop: int | None = None) -> np.ndarray:
        with self._unchanged():
            return self._group.read(array, start, stop)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Refuse what was read, or failed to be, if another run has put another cohort in this place."""
        try:
            yield
        finally:
            if not (self.path / OWN / self.fingerprint).exists():
                raise CharfError(f"{self.path} was removed or replaced by another run while this one was reading it")

"""What a run did to a cohort, in numbers and in words."""

from dataclasses import dataclass, field

import numpy as np

from charf.cohort.markers import Cohort
from charf.io.calls.ligation import UNPHASED, mapped_variants
from charf.io.fills import Totals
from charf.io.store import Findings, Store
from charf.kernels import calling
from charf.kernels.calling import Calls
from charf.results import PANEL_OUTCOMES


@dataclass
class Summary:
    samples: int
    variants: int
    missing: int = 0  # calls before filling, with half calls and those taken as missing
    filled: int = 0
    expected_errors: float = 0.0  # among the filled calls, by their own probabilities
    doubtful: int = 0  # left missing by min_probability
    corrected: int = 0
    in_doubt: int = 0  # observed calls that their reads leave in doubt
    recalled: int = 0  # those of them whose genotype changed
    has_reads: bool = False
    keep_calls: bool = False
    output_calls: int = 0  # at the sites that pass the filter
    output_errors: float = 0.0  # that their probabilities expect among those calls as written
    misfit_sites: int = 0  # whose reads fit no genotypes
    phased: int = 0  # calls that were put in order
    switch_error: float | None = None  # the estimated share of neighbouring heterozygotes that are out of phase
    unphased_sites: int = 0  # whose order on a chromosome is unknown
    unphased_polyploids: bool = False
    uncalled_sites: int = 0
    uncalled_samples: int = 0
    non_carriers: int = 0  # samples that lack a chromosome, such as Y, though they have calls elsewhere
    dropped_sites: int = 0
    untyped_sites: int = 0  # that only the panel has
    untyped_calls: int = 0  # at those that pass the filter
    untyped_errors: float = 0.0  # that their probabilities expect
    findings: Findings = field(default_factory=Findings)

    @classmethod
    def of(cls, store: Store) -> "Summary":
        called, carriers = store.sample_called[0], store.sample_called[1:]
        return cls(
            store.sample_count,
            store.variant_count,
            uncalled_sites=int((~(store.site_called | (store.has_panel and store.in_panel))).sum())
            - store.findings.monoallelic,
            uncalled_samples=int((~called).sum()) - len(store.findings.failed_samples),
            non_carriers=int((called & ~carriers.all(axis=0)).sum()),
            has_reads=store.has_reads,
            findings=store.findings,
        )

    def note_phase(self, store: Store, totals: Totals, everything: bool) -> None:
        self.switch_error = totals.switch_error if everything else None
        self.unphased_polyploids = max(store.ploidy_counts, default=0) > 2
        self.unphased_sites = int(np.count_nonzero(~mapped_variants(Cohort(store))))

    @property
    def left_missing(self) -> int:
        return self.missing - self.filled

    def lines(self) -> list[str]:
        size = f"{self.samples:,} samples x {self.variants:,} variants"
        return [
            f"Filled {self.filled:,} of {self.missing:,} missing calls in {size}",
            *self._of_panel(),
            *self._of_reads(),
            *self._of_phase(),
            *self.notes(),
        ]

    def _of_panel(self) -> list[str]:
        if not (counts := self.findings.panel):
            return []
        share = f"{100 * self.untyped_errors / max(1, self.untyped_calls):.3g}%"
        return [
            f"Imputed {self.untyped_sites:,} more variants from the panel; GP expects errors in {share} of their calls",
            *(f"{words}: {counts[outcome]:,}" for outcome, words in PANEL_OUTCOMES.items() if counts.get(outcome)),
        ]

    def _of_phase(self) -> list[str]:
        error = "" if self.switch_error is None else f"; estimated switch error {100 * self.switch_error:.3g}%"
        lines = [
            (self.phased, f"Calls phased: {self.phased:,}{error}"),
            (self.unphased_sites, f"Unmapped sites, not phased since their order is unknown: {self.unphased_sites:,}"),
            (self.unphased_polyploids, "Polyploid calls are not phased, nor is a cohort with many: only diploids are"),
        ]
        return [line for shown, line in lines if shown]

    def _of_reads(self) -> list[str]:
        afresh = f"by default they are called afresh, and {self.recalled:,} changed (IMP=3); --keep-calls keeps"
        fate = "--keep-calls kept" if self.keep_calls else afresh
        share = f"{100 * self.output_errors / max(1, self.output_calls):.3g}% of {self.output_calls:,} calls"
        lines = [
            (self.in_doubt, f"Observed calls that their reads leave in doubt: {self.in_doubt:,}; {fate} their GT"),
            (self.has_reads, f"Errors that GP expects in the whole output: {self.output_errors:,.0f}, or {share}"),
        ]
        return [line for shown, line in lines if shown]

    def notes(self) -> list[str]:
        found = self.findings
        counts = [
            (found.without_reads, "Calls that were guessed without reads, taken as missing"),
            (found.weak, "Calls below min_depth or min_gq, taken as missing"),
            (found.half_calls, "Half calls, which keep their known allele"),
            (self.uncalled_sites, "Sites with no call at all, left missing"),
            (found.monoallelic, "MONOALLELIC sites, whose gaps are other alleles, left as they are"),
            (self.uncalled_samples, "Samples with no call at all, left missing"),
            (self.non_carriers, "Samples that lack a chromosome, such as Y, left missing there"),
            (self.doubtful, "Calls below min_probability, left missing"),
            (self.corrected, "Observed calls corrected"),
            (self.misfit_sites, "Sites whose reads fit no genotypes, flagged READ_MISFIT in a VCF"),
            (self.dropped_sites, "Sites dropped by the filter"),
            (found.swapped, "Records whose REF and ALT were swapped to match an earlier file"),
            (found.flipped, "Records turned to the strand of an earlier file"),
            (found.flipped_by_ld, "Of those, A/T and C/G markers, settled by LD and frequency"),
            (found.strand_unclear, "A/T and C/G markers of unclear strand, kept apart"),
            (found.conflict_count, "Conflicts between the input files"),
        ]
        unlisted = found.conflict_count - len(found.conflicts)
        return [
            *(
                [f"Samples with next to no calls, left unfilled: {', '.join(failed)}"]
                if (failed := found.failed_samples)
                else []
            ),
            *(["The records were out of order, and have been sorted"] if found.sorted_records else []),
            *(f"{words}: {count:,}" for count, words in counts if count),
            *(f"  {conflict}" for conflict in found.conflicts),
            *([f"  and {unlisted:,} more"] if unlisted else []),
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def count_calls(calls: Calls, kept: np.ndarray, phase_set: np.ndarray | None) -> dict[str, float]:
    outcomes, errors = np.bincount(calls.outcome, minlength=calling.IGNORED + 1).tolist(), 1 - calls.confidence
    is_kept = np.bincount(kept, minlength=len(calls.r2)) > 0
    written = is_kept[calls.row] & (calls.outcome != calling.DOUBTFUL) & (calls.outcome != calling.IGNORED)
    return {
        "missing": round(calls.missing_rate.sum() * calls.genotypes.shape[1]),
        "filled": outcomes[calling.FILLED],
        "expected_errors": float(errors[calls.outcome == calling.FILLED].sum(dtype=np.float64)),
        "doubtful": outcomes[calling.DOUBTFUL],
        "corrected": outcomes[calling.CORRECTED],
        "in_doubt": outcomes[calling.RECALLED] + outcomes[calling.RETAINED],
        "recalled": outcomes[calling.RECALLED],
        "output_calls": int(calls.with_call[kept].sum()),
        "output_errors": float(errors[written].sum(dtype=np.float64)),
        "phased": 0 if phase_set is None else int(np.count_nonzero(phase_set[kept] != UNPHASED)),
        "dropped_sites": len(calls.r2) - len(kept),
    }

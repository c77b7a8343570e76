"""The files of a cohort's results folder, and the words for what they count."""

BENCHMARK = "benchmark.tsv"
SWEEP = "evaluation/sweep.tsv"
REPEATS = "evaluation/repeats.tsv"
PAIRS = "evaluation/pairs.tsv"
BY_FREQUENCY = "evaluation/by_frequency.tsv"
BY_MISSING_RATE = "evaluation/by_missing_rate.tsv"
BY_SAMPLE = "evaluation/by_sample.tsv"
BY_DEPTH = "evaluation/by_depth.tsv"
BY_KIND = "evaluation/by_kind.tsv"
CALIBRATION = "evaluation/calibration.tsv"
EVALUATION_FACTS = "evaluation/summary.json"

GRID = "grid.tsv"
TUNED = "tuned.json"

SITES = "quality/sites.tsv.gz"
SAMPLES = "quality/samples.tsv"
OUTLIER_MARKERS = "quality/outlier_markers.tsv"
OUTLIER_SAMPLES = "quality/outlier_samples.tsv"
DROPPED_LINKS = "quality/dropped_links.tsv"
FOUND_LINKS = "quality/found_links.tsv"
DUPLICATES = "quality/duplicates.tsv"
QUALITY_FACTS = "quality/summary.json"

SUSPECT_CALLS = "suspect_calls.tsv"
CORRECTIONS = "corrections.zarr"
DENOISE_FACTS = "suspect_calls.json"

REPORT = "report.html"

PANEL_METHOD = "panel"  # in the tables of a run with one
LOW_R2 = 0.8

# What each subcommand writes. The last file of each is written last, and says which cohort the others describe.
STAGES = {
    "evaluate": (
        BENCHMARK,
        SWEEP,
        REPEATS,
        PAIRS,
        BY_FREQUENCY,
        BY_MISSING_RATE,
        BY_SAMPLE,
        BY_DEPTH,
        BY_KIND,
        CALIBRATION,
        EVALUATION_FACTS,
    ),
    "tune": (GRID, TUNED),
    "quality": (
        SITES,
        SAMPLES,
        OUTLIER_MARKERS,
        OUTLIER_SAMPLES,
        DROPPED_LINKS,
        FOUND_LINKS,
        DUPLICATES,
        QUALITY_FACTS,
    ),
    "denoise": (SUSPECT_CALLS, DENOISE_FACTS),
}
SINCE_0_2 = (BY_DEPTH, BY_KIND, DROPPED_LINKS, FOUND_LINKS, DUPLICATES)  # older results lack them

PANEL_OUTCOMES = {
    "matched": "Records matched to the panel",
    "swapped": "  with REF and ALT swapped",
    "flipped": "  on the other strand",
    "flipped_by_ld": "  of those, A/T and C/G markers, settled by LD and frequency",
    "strand_unclear": "A/T and C/G markers of unclear strand, kept apart from the panel's",
    "other_alleles": "Records with other alleles than the panel's, kept apart",
    "absent": "Records that the panel lacks",
    "renamed_contigs": "Contigs named as in the panel",
    "own_contigs": "Contigs that share no variant with the panel",
    "untyped_contigs": "Contigs of the panel without a typed variant, not written",
}


def written_by(stage: str) -> tuple[str, ...]:
    """The files that the report reads, and the corrections, which it does not."""
    return (*STAGES[stage], CORRECTIONS) if stage == "denoise" else STAGES[stage]

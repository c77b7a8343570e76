"""What a cohort's stages cost, for the engine's use of memory and for batch jobs. The workflow imports this."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from charf.files import published
from charf.methods import METHODS
from charf.settings.stages import BEAGLE, HEADLINE, Evaluation

if TYPE_CHECKING:
    from charf.cohort.markers import Cohort

CALLS_PER_CORE = 25_000_000  # in the blocks that run at once
PROCESS_MB = 700  # the libraries, and the compiler on a first run
BLOCK_BYTES_PER_CALL = 50
READS_WEIGHT = 3  # a call with reads gets a posterior, and takes the memory and time of so many others
PANEL_WEIGHT = 6  # a typed call keeps its donors, which take the memory of so many other calls
ALLELES_PER_BYTE = 8  # of a panel's window, with the copies that are made of it

FILE_MICROSECONDS = 0.3  # of CPU for each call
PHASE_MICROSECONDS = 8
PANEL_MICROSECONDS = 40  # for each typed call
BEAGLE_MICROSECONDS = 500
FITTED_CALLS = 50_000_000  # fitting looks at a sample of the blocks

# How much an evaluation imputes.
SMALL_COHORT = 4_000_000  # calls; up to here the whole cohort is imputed, and again in repeats
SMALL_BUDGET = 6_000_000  # calls over all the repeats of a small cohort
MOST_REPEATS = 3
SAMPLED_SHARE = 1 / 10
LEAST_SAMPLE = 1_500_000  # calls
ENOUGH_ERRORS = 1_200  # among the hidden calls, to tell their rate within a tenth
MOST_HIDDEN = 720_000  # more calls in a repeat would add cost and no precision that matters
STAND_INS = 48  # samples of a panel that leave it for a trial
MOST_TRIALS = 16  # each on a window of the panel
GRID_CALLS = 2_000_000  # for each pair of Δ and ν

SECONDS_PER_THREAD = 2  # less work than this does not earn another thread
TIME_MARGIN = 4  # for slower nodes and busy disks
START_MINUTES = 10


def plan_effort(cohort_calls: int, rate: float, settings: Evaluation, enough: float = math.inf) -> tuple[int, int]:
    """The number of repeats, and the calls that each imputes. Unasked, they come to little more than `enough`."""
    small = cohort_calls <= SMALL_COHORT
    repeats, calls = settings.repeats, settings.calls
    if repeats == "auto":
        repeats = max(1, min(round(min(SMALL_BUDGET, enough) / max(1, cohort_calls)), MOST_REPEATS)) if small else 1
    if calls == "auto":
        calls = cohort_calls if small else max(LEAST_SAMPLE, int(SAMPLED_SHARE * cohort_calls))
        calls = int(min(calls, MOST_HIDDEN / rate, enough))
    return repeats, min(calls, cohort_calls)


def call_weight(has_reads: bool, has_panel: bool = False) -> int:
    return (READS_WEIGHT if has_reads else 1) + has_panel * PANEL_WEIGHT


def blocks_at_once(block_calls: int, cores: int) -> int:
    return max(1, min(cores, cores * CALLS_PER_CORE // max(1, block_calls)))


def memory_mb(block_calls: int, cores: int) -> int:
    return PROCESS_MB + blocks_at_once(block_calls, cores) * block_calls * BLOCK_BYTES_PER_CALL // 10**6


@dataclass(frozen=True)
class Job:
    """What to ask a scheduler for. Each further attempt gets twice the memory and time."""

    cpu_seconds: float
    block_calls: int
    most_threads: int = 256

    @property
    def threads(self) -> int:
        return max(1, min(self.most_threads, math.ceil(self.cpu_seconds / SECONDS_PER_THREAD)))

    def memory_mb(self, threads: int, attempt: int = 1) -> int:
        return memory_mb(self.block_calls, threads) << (attempt - 1)

    def minutes(self, threads: int, attempt: int = 1) -> int:
        return math.ceil(START_MINUTES + TIME_MARGIN * self.cpu_seconds / threads / 60) << (attempt - 1)


@dataclass(frozen=True)
class Size:
    samples: int
    variants: int
    blocks: int
    longest_block: int
    has_reads: bool = False
    has_phase: bool = False  # so that fills may be phased unasked
    untyped: int = 0  # the markers of a panel
    window_alleles: int = 0  # of that panel in the largest window

    @classmethod
    def of(cls, cohort: Cohort, has_reads: bool, has_phase: bool) -> Size:
        lengths = [len(span) for span in cohort.spans]
        return cls(cohort.sample_count, sum(lengths), len(lengths), max(lengths, default=0), has_reads, has_phase)

    @classmethod
    def read(cls, path: Path) -> Size:
        return cls(**json.loads(path.read_text()))

    def write(self, path: Path) -> None:
        with published(path) as draft:
            draft.write_text(json.dumps(asdict(self)))

    def parts(self, method: str, cpu_minutes: float, phase: bool = False) -> int:
        """How many jobs of about `cpu_minutes` impute the cohort."""
        return max(1, min(self.blocks, math.ceil(self.predicting(method, 1, phase).cpu_seconds / 60 / cpu_minutes)))

    def predicting(self, method: str, parts: int = 1, phase: bool = False) -> Job:
        calls = self.samples * self.variants / parts
        microseconds = (phase or self.has_phase) * PHASE_MICROSECONDS + bool(self.untyped) * PANEL_MICROSECONDS
        return self._job(self._seconds(method, calls) + calls * microseconds / 10**6)

    def fitting(self, method: str) -> Job:
        return self._job(self._seconds(method, FITTED_CALLS))

    def streaming(self) -> Job:
        """One pass over the store and the fills, as export makes."""
        return self._job(self.samples * (self.variants + self.untyped / 4) * FILE_MICROSECONDS / 10**6)

    def tuning(self, pairs: int) -> Job:
        return self._job(pairs * self._seconds("charf", FITTED_CALLS, GRID_CALLS))

    def evaluating(self, methods: Sequence[str], settings: Evaluation, pairs: int = 0) -> Job:
        """The first method is the run's, which imputes a second time where reads are shallow."""
        if self.untyped:
            trials = MOST_TRIALS if settings.repeats == "auto" else settings.repeats
            microseconds = 4 * PANEL_MICROSECONDS + (BEAGLE in methods) * 10 * BEAGLE_MICROSECONDS  # with their set-up
            seconds = trials * STAND_INS * self.longest_block * microseconds / 10**6
            return self._job(seconds + self.streaming().cpu_seconds)
        seconds = 0.0
        for scenario in settings.scenarios:
            repeats, calls = plan_effort(self.samples * self.variants, scenario.rate, settings)
            again = methods[:1] if self.has_reads and scenario == HEADLINE and methods[0] != BEAGLE else []
            scoring = sum(self._seconds(method, FITTED_CALLS, calls) for method in [*methods, *again])
            seconds += repeats * (self.tuning(pairs).cpu_seconds + scoring)
        return self._job(seconds)

    def denoising(self, method: str) -> Job:
        """Every call is in doubt, as with shallow reads."""
        return replace(self, has_reads=True, has_phase=False).predicting(method)

    def reporting(self) -> Job:
        """One thread, which holds a few numbers for each variant."""
        return Job(self.variants / 10**5, block_calls=10 * self.variants, most_threads=1)

    def _seconds(self, method: str, *passes: float) -> float:
        """Of passes over so many calls each, or over the cohort if it has fewer."""
        microseconds = BEAGLE_MICROSECONDS if method == BEAGLE else METHODS[method].microseconds
        if method != BEAGLE and METHODS[method].grows_with_samples:
            microseconds *= max(1, self.samples / 1000)
        return sum(min(calls, self.samples * self.variants) for calls in passes) * microseconds / 10**6

    def _job(self, cpu_seconds: float) -> Job:
        weight = call_weight(self.has_reads)
        block_calls = call_weight(self.has_reads, bool(self.untyped)) * self.samples * self.longest_block
        return Job(weight * cpu_seconds, block_calls + self.window_alleles // ALLELES_PER_BYTE // BLOCK_BYTES_PER_CALL)


def converting(input_bytes: int) -> Job:
    """Before conversion only the files' size is known. A compressed byte holds up to about ten calls."""
    calls = 10 * input_bytes
    return Job(calls * FILE_MICROSECONDS / 10**6, min(calls, CALLS_PER_CORE // 4))


def waiting_for(job: Job, own: Job) -> Job:
    """A job that does its `own` work and hands `job` to dask's workers, which are taken to have sixteen cores."""
    return Job(own.cpu_seconds + own.threads * job.cpu_seconds / 16, own.block_calls, most_threads=own.threads)

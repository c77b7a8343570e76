"""The settings of each stage."""

import os
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from charf.files import input_files
from charf.methods import METHODS, MethodSettings
from charf.queues import QUEUES
from charf.settings.fields import (
    Count,
    CountOrAuto,
    CountOrZero,
    FilePath,
    FilePaths,
    Options,
    Share,
    listed,
    must_be,
    one_of,
)

Seed = Annotated[int, Field(ge=0, lt=2**32), must_be("a whole number from 0 to 4294967295")]
Ploidy = Annotated[int, Field(ge=1, le=32), must_be("a whole number from 1 to 32")]


class Reading(Options):
    """Reading."""

    min_depth: CountOrZero = Field(default=0, description="impute calls with a lower DP afresh")
    min_gq: CountOrZero = Field(default=0, description="impute calls with a lower GQ afresh")
    ploidy: Ploidy = Field(default=2, description="of read counts that come without genotypes or likelihoods")
    map: FilePath | None = Field(None, description="a genetic map, in PLINK's, SHAPEIT's or HapMap's format")
    pedigree: FilePath | None = Field(None, description="a table of id, sire and dam, or a .fam file")

    @property
    def files(self) -> list[Path]:
        """The inputs beside the genotypes."""
        return [path for path in (self.map, self.pedigree) if path]


class Conversion(Reading):
    """Reading."""

    panel: FilePaths = Field(
        (), description="impute from this folder of `charf panel`, or from genotype files; repeat it for several"
    )

    @property
    def files(self) -> list[Path]:
        return [*super().files, *(file for path in self.panel for file in input_files(path))]


class Method(Options):
    """Imputing, but for the two settings that the workflow can search."""

    method: Annotated[str, one_of(*METHODS)] = Field(MethodSettings.method, description=", ".join(METHODS))
    seed: Seed = Field(MethodSettings.seed, description="fixes the result, whatever the threads or workers")
    window_step: Count | None = Field(MethodSettings.window_step, description="markers between windows (default: Δ)")
    chains: Count = Field(MethodSettings.chains, description="ChARF's chains: forward, backward, then random")
    trees: Count = Field(MethodSettings.trees, description="trees in each of ChARF's forests")


class Imputation(Method):
    """Imputing."""

    window_size: CountOrAuto = Field(MethodSettings.window_size, description="ChARF's Δ: markers in a window, or auto")
    stacked_windows: CountOrZero = Field(
        MethodSettings.stacked_windows, description="ChARF's ν: imputed windows as features"
    )

    def method_settings(self) -> MethodSettings:
        return MethodSettings(**Imputation.values(self))


class Phasing(Options):
    """Phasing."""

    phase: bool = Field(default=False, description="phase every diploid call")


class Output(Options):
    """Writing."""

    gp: bool = Field(default=True, description="write genotype probabilities")
    ds: bool = Field(default=True, description="write dosages")
    min_probability: Share = Field(default=0.0, description="leave less certain gaps missing, and calls unchanged")
    keep_calls: bool = Field(default=False, description="keep the GT of calls that their reads leave in doubt")


class SiteFilter(Options):
    """Dropping sites."""

    min_maf: Share = Field(default=0.0, description="drop sites with a lower minor allele frequency")
    max_missing: Share = Field(default=1.0, description="drop sites where a larger share of the calls was missing")
    min_r2: Share = Field(default=0.0, description="drop sites with a lower estimated r²")


def available_cores() -> int:
    """The cores that this process may use, which a batch job's allocation limits."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _scheduler(value: str) -> str:
    if value not in QUEUES and not value.rpartition(":")[2].isdigit():
        raise ValueError(f"must be an address such as tcp://host:8786 or one of {', '.join(QUEUES)}, not {value!r}")
    return value


Threads = Annotated[int, Field(ge=1, le=4096), must_be("a whole number from 1 to 4096")]


class Cores(Options):
    """Running."""

    threads: Threads = Field(available_cores(), description="cores to keep busy")


class Cluster(Options):
    """Running on dask.distributed."""

    scheduler: Annotated[str, AfterValidator(_scheduler)] | None = Field(
        None, description=f"a dask scheduler's address, or a queue to start workers on: {', '.join(QUEUES)}"
    )
    workers: Count = Field(4, description="jobs to submit to that queue")


class Settings(Conversion, Imputation, Phasing, Output, SiteFilter, Cores, Cluster):
    """All that one run from file to file takes."""


class Preparation(Reading, Imputation, Cores, Cluster):
    """All that preparing a panel takes."""


BEAGLE = "beagle"
PATTERNS = ("own", "mcar", "mar", "mnar", "het-dropout", "chip")
DOSAGE_FORMATS = ("rrblup", "gwaspoly")
DENOISING_METHODS = ("blend", "blend-fast")  # a weaker method would take its own mistakes for errors


class Scenario(NamedTuple):
    pattern: str
    rate: float  # the share of the known calls that is hidden


# Behind the stated error. Few calls are hidden, so that the task stays close to the real one.
HEADLINE = Scenario("own", 0.05)

Rate = Annotated[float, Field(gt=0, le=0.9), must_be("a share above 0 and at most 0.9, such as 0.1")]


class Evaluation(Options):
    """Hiding known calls."""

    patterns: Annotated[tuple[Annotated[str, one_of(*PATTERNS)], ...], listed] = Field(
        (HEADLINE.pattern,), description=f"to try at each rate, between commas: {', '.join(PATTERNS)}"
    )
    rates: Annotated[tuple[Rate, ...], listed] = Field((HEADLINE.rate,), description="shares of known calls to hide")
    repeats: CountOrAuto = Field("auto", description="times to hide other calls; auto is more for a small cohort")
    calls: CountOrAuto = Field(
        "auto", description="samples x variants to impute in a repeat; auto samples large cohorts"
    )

    @property
    def scenarios(self) -> list[Scenario]:
        sweep = [Scenario(pattern, rate) for pattern in self.patterns for rate in self.rates]
        return list(dict.fromkeys([HEADLINE, *sweep]))


class Comparison(Options):
    """Comparing."""

    compare: Annotated[tuple[Annotated[str, one_of(*METHODS, BEAGLE)], ...], listed] = Field(
        ("charf", "knn", "svd", "mode"), description="other methods to score, or beagle, between commas"
    )


class Grid(Options):
    """Searching ChARF's Δ and ν."""

    grid_window_sizes: Annotated[tuple[CountOrAuto, ...], listed] = Field((), description="values of Δ, between commas")
    grid_stacked_windows: Annotated[tuple[CountOrZero, ...], listed] = Field((), description="values of ν")

    def __bool__(self) -> bool:
        return bool(self.grid_window_sizes or self.grid_stacked_windows)


class Denoising(Options):
    """Denoising."""

    method: Annotated[str, one_of(*DENOISING_METHODS)] = Field(
        DENOISING_METHODS[0], description=", ".join(DENOISING_METHODS)
    )
    seed: Seed = Field(MethodSettings().seed, description="fixes the result")


class Certainty(Options):
    """As in the export."""

    min_probability: Share = Field(
        Output.model_fields["min_probability"].default, description="count less certain calls as missing"
    )
    keep_calls: bool = Output.model_fields["keep_calls"]  # type: ignore[assignment]


class ExportSettings(Output, SiteFilter):
    corrections: Path | None = None  # a FillStore whose entries replace observed calls
    provenance: dict[str, object] = Field(default_factory=dict)  # the method and its settings, for the header

    def switches(self) -> dict[str, object]:
        """The settings as the header records them."""
        return Output.values(self) | SiteFilter.values(self) | {"corrections": self.corrections is not None}

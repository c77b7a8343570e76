"""The settings of each stage."""

import os
from typing import Annotated

from pydantic import AfterValidator, Field

from charf.methods import METHODS, MethodSettings
from charf.options import Count, CountOrAuto, CountOrZero, Options, Share, must_be, one_of

QUEUES = ("slurm", "pbs", "sge", "lsf")

Seed = Annotated[int, Field(ge=0, lt=2**32), must_be("a whole number from 0 to 4294967295")]
Ploidy = Annotated[int, Field(ge=1, le=32), must_be("a whole number from 1 to 32")]


class Conversion(Options):
    """Reading."""

    min_depth: CountOrZero = Field(0, description="impute calls with a lower DP afresh")
    min_gq: CountOrZero = Field(0, description="impute calls with a lower GQ afresh")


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


class Output(Options):
    """Writing."""

    gp: bool = Field(True, description="write genotype probabilities")
    ds: bool = Field(True, description="write dosages")
    min_probability: Share = Field(0.0, description="leave less certain calls missing")


class SiteFilter(Options):
    """Dropping sites."""

    min_maf: Share = Field(0.0, description="drop sites with a lower minor allele frequency")
    max_missing: Share = Field(1.0, description="drop sites where a larger share of the calls was missing")
    min_r2: Share = Field(0.0, description="drop sites with a lower estimated r²")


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


class Settings(Conversion, Imputation, Output, SiteFilter, Cores, Cluster):
    """All that one run from file to file takes."""

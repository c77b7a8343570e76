"""The genotype methods by name. Nothing heavy is imported until one is fitted."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from charf.cohort.markers import Cohort
    from charf.methods.interface import Model

DEFAULT_METHOD = "blend"


class Registration(NamedTuple):
    fit: str  # the function in this package that returns a model
    microseconds: float  # of CPU for each call of a cohort, with room to spare; `benchmarks/scale.py large` measures it
    grows_with_samples: bool = False  # that cost, beyond 1,000 samples
    follows_families: bool = False


METHODS = {
    "blend": Registration("blend.model:fit", 8, follows_families=True),
    "blend-fast": Registration("blend.model:fit_fast", 2, follows_families=True),
    "charf": Registration("charf:fit", 4),
    "knn": Registration("knn:fit", 1, grows_with_samples=True),
    "ld-knn": Registration("ld_knn:fit", 3, grows_with_samples=True),
    "mode": Registration("mode:fit", 0.05),
    "svd": Registration("svd:fit", 0.5),
} | dict.fromkeys(["itarf", "probabilistic-arf", "mice", "missforest", "missboopf"], Registration("tabular:fit", 500))


@dataclass(frozen=True)
class MethodSettings:
    """Everything that can change a method's probabilities."""

    method: str = DEFAULT_METHOD
    seed: int = 0
    window_size: int | Literal["auto"] = "auto"  # Δ
    window_step: int | None = None  # Δ when None
    stacked_windows: int = 8  # ν
    chains: int = 5
    trees: int = 10


def fitter(method: str) -> Callable[[Cohort, MethodSettings], Model]:
    return pkgutil.resolve_name(f"{__name__}.{METHODS[method].fit}")


def fit(cohort: Cohort, settings: MethodSettings) -> Model:
    """Learn what is cohort-wide."""
    return fitter(settings.method)(cohort, settings)

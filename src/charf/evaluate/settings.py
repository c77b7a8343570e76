"""What an evaluation runs. Nothing heavy is imported, since the command line and the workflow read this."""

from typing import Annotated, NamedTuple

from pydantic import Field

from charf.methods import METHODS, MethodSettings
from charf.options import CountOrAuto, CountOrZero, Options, Share, listed, must_be, one_of
from charf.settings import Seed

BEAGLE = "beagle"
PATTERNS = ("own", "mcar", "mar", "mnar", "het-dropout", "chip")
DOSAGE_FORMATS = ("rrblup", "gwaspoly")
DENOISING_METHODS = ("blend", "blend-fast")  # a weaker method would take its own mistakes for errors
FOLDS = 4  # turns in which denoising hides the observed calls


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

    min_probability: Share = Field(0, description="count less certain calls as missing")

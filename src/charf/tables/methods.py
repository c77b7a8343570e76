"""The named methods: each is a loop and a learner."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Literal

from sklearn.utils import check_scalar

from charf.tables.imputers import ChainedImputer, IterativeImputer, ProceduralImputer
from charf.tables.steps import Feed


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRidge(ChainedImputer):
    """The default: a chained pass of ridge regressions, then one of forests blended with them."""

    learner: Any = "forest-ridge"
    opening: Any = "ridge"
    max_iter: int = 1
    feed: Feed | Literal["auto"] = "auto"
    max_inputs: int | None = 128


@dataclass(eq=False, repr=False, kw_only=True)
class PARF(ProceduralImputer):
    """Procedural autoreplicative random forest."""

    learner: Any = "component-forest"


@dataclass(eq=False, repr=False, kw_only=True)
class ItARF(IterativeImputer):
    """Iterative autoreplicative random forest."""

    learner: Any = "component-forest"


@dataclass(eq=False, repr=False, kw_only=True)
class PAE(ProceduralImputer):
    """Procedural autoencoder."""

    learner: Any = "autoencoder"


@dataclass(eq=False, repr=False, kw_only=True)
class ItAE(IterativeImputer):
    """Iterative autoencoder."""

    learner: Any = "autoencoder"


@dataclass(eq=False, repr=False, kw_only=True)
class PPCA(ProceduralImputer):
    """Procedural principal components."""

    learner: Any = "pca"


@dataclass(eq=False, repr=False, kw_only=True)
class ItPCA(IterativeImputer):
    """Iterative principal components."""

    learner: Any = "pca"


class MICE(ChainedImputer):
    """Chained equations, with a forest for each column."""


@dataclass(eq=False, repr=False, kw_only=True)
class ProbabilisticARF(IterativeImputer):
    """An iterative autoreplicative forest whose `trees` each train on their own draw from the last probabilities."""

    learner: Any = "tree"
    trees: int = 20

    def _samples(self) -> int:
        return check_scalar(self.trees, "trees", Integral, min_val=1)

    def sample(self, X: Any, count: int = 5) -> list[Any]:
        """Draw `count` imputations: categories by their probabilities, numbers by the spread among the trees."""
        table, filling = self._replay(X)
        return [self._decode(table, filling.draw(filling.rng)) for _ in range(count)]


@dataclass(eq=False, repr=False, kw_only=True)
class MissForest(ChainedImputer):
    """Chained imputation that stops when the change between iterations first grows."""

    learner: Any = "random-forest"

    stops_on_increase: ClassVar[bool] = True


@dataclass(eq=False, repr=False, kw_only=True)
class MissBooPF(MissForest):
    """The missForest loop with boosting for categorical columns and the kernel forest for continuous ones."""

    learner: Any = "boopf"

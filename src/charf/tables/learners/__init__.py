"""The learners by name."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from charf.errors import CharfError
from charf.tables.learners.adapters import Adapter, Autoencoder
from charf.tables.learners.base import ByKind, Learner
from charf.tables.learners.boosting import Boosting
from charf.tables.learners.forest import Forest
from charf.tables.learners.linear import ForestAndRidge, PrincipalComponents, Ridge, WithComponents


def _library() -> ModuleType:
    from charf.tables.learners import library  # scikit-learn's ensembles take seconds to import

    return library


def _breiman_forest(resampling: Any) -> Forest:
    """The forest of Ramosaj and Pauly: 100 trees, with no shrinkage."""
    return Forest(100, resampling, min_leaf=3, shrinkage=0)


LEARNERS: dict[str, Callable[[], Learner]] = {
    "forest": lambda: Forest(min_leaf=1, shrinkage=3),
    "component-forest": lambda: WithComponents(Forest(30, min_leaf=5, shrinkage=3)),
    "tree": lambda: Forest(trees=1),
    "forest-ridge": ForestAndRidge,
    "ridge": Ridge,
    "pca": PrincipalComponents,
    "autoencoder": Autoencoder,
    "decision-tree": lambda: _library().decision_tree(),
    "extra-trees": lambda: _library().extra_trees(),
    "classifier-chain": lambda: _library().classifier_chain(),
    "ml-knn": lambda: _library().ml_knn(),
    "random-labelsets": lambda: _library().random_labelsets(),
    "dependency-network": lambda: _library().dependency_network(),
    "random-forest": lambda: _breiman_forest("bootstrap"),
    "stratified-forest": lambda: _breiman_forest("stratified"),
    "normal-forest": lambda: _breiman_forest("normal"),
    "kernel-forest": lambda: _breiman_forest("kernel"),
    "boosting": Boosting,
    "c5": lambda: ByKind(_library().BoostedTrees(), _breiman_forest("bootstrap")),
    "boopf": lambda: ByKind(Boosting(), _breiman_forest("kernel")),
}


def as_learner(learner: Any) -> Learner:
    """From a name, a learner, or a scikit-learn classifier or regressor."""
    if isinstance(learner, Learner):
        return learner
    if hasattr(learner, "fit"):
        return Adapter(learner)
    if learner not in LEARNERS:
        raise CharfError(f"unknown learner {learner!r}; choose from {', '.join(LEARNERS)}")
    return LEARNERS[learner]()

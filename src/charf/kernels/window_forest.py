"""One forest on bits, for callers in Python."""

import numpy as np

from charf.kernels.forest import Growth, grow_forest
from charf.kernels.jit import kernel
from charf.kernels.tree_nodes import Workspace


@kernel
def vote(
    work: Workspace,
    planes: np.ndarray,
    labels: int,
    ploidy: int,
    training: np.ndarray,
    wanted: np.ndarray,
    growth: Growth,
    seed: np.uint64,
) -> None:
    """The last `labels` planes are learnt from all the others. The chances are left in `work.votes`."""
    for plane in range(len(planes)):
        work.sources[plane], work.weights[plane] = plane, plane < len(planes) - labels
    grow_forest(work, planes, len(planes) - labels, labels, ploidy, training, wanted, growth, seed)

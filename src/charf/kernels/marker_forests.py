"""One forest for each marker, on its neighbours and partners."""

import numpy as np

from charf.kernels.bits import scramble
from charf.kernels.forest import Growth, grow_forest
from charf.kernels.jit import kernel
from charf.kernels.planes import list_samples


@kernel
def predict_markers(
    levels: np.ndarray,
    feature_levels: int,
    wanted: np.ndarray,
    markers: np.ndarray,
    predictors: np.ndarray,
    preference: np.ndarray,
    growth: Growth,
    seed: int,
    at_least: np.ndarray,
) -> None:
    """Write the chances of at least 1, 2, ... copies for the `wanted` calls of `markers`, in order.

    `levels` holds each marker's own planes, then its `feature_levels` planes to split on. `predictors` and
    `preference` have a row for each marker; a negative predictor is none.
    """
    marker_count, depth, words = levels.shape
    ploidy = depth - feature_levels - 1
    planes = levels.reshape(marker_count * depth, words)
    features = np.empty(predictors.shape[1] * feature_levels, np.int64)
    weights = np.empty(len(features), np.float32)
    labels = np.empty(ploidy, np.int64)
    queries = np.empty(64 * words, np.int64)
    done = 0
    for row in range(len(markers)):
        marker = markers[row]
        count = 0
        for place in range(predictors.shape[1]):
            if predictors[marker, place] >= 0:
                for level in range(feature_levels):
                    features[count] = predictors[marker, place] * depth + ploidy + 1 + level
                    weights[count] = preference[marker, place]
                    count += 1
        for level in range(ploidy):
            labels[level] = marker * depth + 1 + level
        asked = list_samples(wanted[marker], queries)
        forest_seed = scramble(scramble(np.uint64(seed)) + np.uint64(marker))
        training = planes[marker * depth]
        votes = grow_forest(planes, features[:count], weights, labels, training, queries[:asked], growth, forest_seed)
        for query in range(asked):
            for level in range(ploidy):
                at_least[done + query, level] = votes[query, level]
        done += asked

"""Pick each marker's best partners out of a tile of scores."""

import numpy as np

from charf.kernels.jit import kernel


@kernel
def keep_strongest(
    scores: np.ndarray, first_row: int, first_column: int, near: int, partners: np.ndarray, strength: np.ndarray
) -> None:
    """Merge a tile into each row's partners and their scores, best first. Skip markers within `near` of its own."""
    last = partners.shape[1] - 1
    for row in range(scores.shape[0]):
        weakest = strength[row, last]
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > weakest and abs(first_column + column - first_row - row) > near:
                place = last
                while place > 0 and strength[row, place - 1] < score:
                    partners[row, place], strength[row, place] = partners[row, place - 1], strength[row, place - 1]
                    place -= 1
                partners[row, place], strength[row, place] = first_column + column, score
                weakest = strength[row, last]

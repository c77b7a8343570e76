"""Pick the strongest correlations out of a tile of them."""

import numpy as np

from charf.kernels.jit import kernel


@kernel
def keep_strongest(
    correlation: np.ndarray, first_row: int, first_column: int, near: int, partners: np.ndarray, strength: np.ndarray
) -> None:
    """Merge a tile into each row's partners and their r², strongest first. Skip markers within `near` of the row's."""
    last = partners.shape[1] - 1
    for row in range(correlation.shape[0]):
        weakest = strength[row, last]
        for column in range(correlation.shape[1]):
            square = correlation[row, column] * correlation[row, column]
            if square > weakest and abs(first_column + column - first_row - row) > near:
                place = last
                while place > 0 and strength[row, place - 1] < square:
                    partners[row, place], strength[row, place] = partners[row, place - 1], strength[row, place - 1]
                    place -= 1
                partners[row, place], strength[row, place] = first_column + column, square
                weakest = strength[row, last]

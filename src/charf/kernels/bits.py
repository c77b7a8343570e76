"""Bit counting and random numbers for the other kernels."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from charf.kernels.jit import kernel


@intrinsic
def _count_ones(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


popcount: Any = _count_ones  # for use inside kernels; the result has the argument's type


@kernel
def scramble(value: int | np.uint64) -> np.uint64:
    """SplitMix64: well-mixed bits from a counter or a seed, so that no result depends on a thread's state."""
    bits = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

"""The options that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))


def vector_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them use vector instructions."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract", "nsz", "arcp"}, **_OPTIONS)(function))

"""The options that every kernel is compiled with."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import types
from numba.core.registry import CPUDispatcher

from charf.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Callee(CPUDispatcher):
    """A function as kernels call it: with no code to unpack Python's arguments, and not anew for each constant."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True})

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Kernel(CPUDispatcher):
    """A function as Python calls it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.callee = _Callee(function, options)
        super().__init__(function, targetoptions=_OPTIONS | options | {"nogil": True})
        with suppress(RuntimeError):  # with no writable folder anywhere, each run compiles
            self._cache = KernelCache(function, options)

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self.callee)


def kernel(function: Function, **options: Any) -> Function:
    return cast(Function, _Kernel(function, options))


def vector_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A step of a kernel, which allocates nothing: it compiles sooner, and counts no references to its arrays."""
    return _Callee(function, {"forceinline": True, "_nrt": False})

"""More operations on lanes."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from charf.kernels.lanes import _FLOATS, _INT32, _INTS, LANES, _call, _data, _lanes, _load, _repeat


@intrinsic
def _read_bits(typing_context: Any, words: Any, start: Any, shift: Any, mask: Any) -> Any:
    """`(words[start:start + LANES] >> shift) & mask` of a uint32 array, as floats."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = _load(builder, _data(context, builder, signature, arguments, 0), arguments[1], _INTS)
        shift, mask = (_repeat(builder, argument) for argument in arguments[2:])
        return builder.sitofp(builder.and_(builder.lshr(words, shift), mask), _FLOATS)

    return _lanes(words, types.int64, types.int32, types.int32), build


@intrinsic
def _total(typing_context: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _INTS([lane ^ step for lane in range(LANES)])))
        return builder.extract_element(sums, _INT32(0))

    return types.float32(_lanes), build


@intrinsic
def _root(typing_context: Any, lanes: Any) -> Any:
    """The square root of each lane."""
    name = f"llvm.sqrt.v{LANES}f32"
    return _lanes(_lanes), lambda context, builder, signature, arguments: _call(builder, name, _FLOATS, arguments[0])


read_bits: Any = _read_bits
total: Any = _total
root: Any = _root

"""Sixteen floats as one value. LLVM lowers each operation to AVX-512, AVX2 or NEON.

Arrays must be C-contiguous, and `at` counts elements from their start, whatever their shape.
These functions exist only inside compiled code.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

from consistent_core.kernels.jit import intrinsic

LANES = 16
TINY = 2.0**-32  # a dying factor becomes 0 before its products are subnormal, and slow

_ASKED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _ASKED is None else _ASKED
# Rows of lanes that stay in registers: 16 of AVX-512's 32, or 12 of AVX2's 16.
TILE = 16 if "+avx512f" in _FEATURES else 6

_INT32 = ir.IntType(32)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(_Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _tile_rows(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    starts = (builder.add(args[1], builder.mul(args[2], args[2].type(k))) for k in range(TILE))
    return [_address(context, builder, signature, (args[0], start)) for start in starts]


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, lanes: _Lanes) -> Any:
    """`value` itself if it is lanes already, or else that scalar in every lane."""
    if given == lanes:
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _pick(builder: Any, vector: Any, positions: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(positions)), list(positions))
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def zero_lanes(typing: Any, like: Any) -> Any:
    """Zeros of the dtype of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Lanes(like.dtype)(like), emit


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def load_quad(typing: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + 4], repeated to fill the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        quad = ir.VectorType(context.get_value_type(array.dtype), 4)
        address = builder.bitcast(_address(context, builder, signature, args), quad.as_pointer())
        return _pick(builder, builder.load(address, align=4), [*range(4)] * (LANES // 4))

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start fetching array.flat[at] into the cache. It has no other effect."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])  # to read, and keep, data

    return types.void(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """array.flat[at : at + LANES] = lanes"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@intrinsic
def transpose(typing: Any, source: Any, start: Any, step: Any, out: Any, at: Any) -> Any:
    """out.flat[at + LANES * j + lane] = source.flat[start + step * lane + j], for j < 4"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(source)(context, builder, args[0]).data
        quad = ir.VectorType(context.get_value_type(source.dtype), 4)

        def mix(left: Any, right: Any, positions: Any) -> Any:
            mask = ir.Constant(ir.VectorType(_INT32, len(positions)), list(positions))
            return builder.shuffle_vector(left, right, mask)

        def read(lane: int) -> Any:
            offset = builder.add(args[1], builder.mul(args[2], args[2].type(lane)))
            pointer = builder.bitcast(builder.gep(data, [offset]), quad.as_pointer())
            return builder.load(pointer, align=4)

        def in_quads(left: Any, right: Any, positions: tuple[int, ...]) -> Any:
            return mix(left, right, [k + j for k in range(0, LANES, 4) for j in positions])

        # Loads put each quad in its place, so the shuffles stay within quads, where they are fast.
        halves = [[mix(read(k + j), read(k + j + 4), range(8)) for j in (0, 8)] for k in range(4)]
        a, b, c, d = (mix(low, high, range(LANES)) for low, high in halves)
        target = _address(context, builder, types.void(out, types.intp), args[3:])
        for j in range(4):
            first, second = j & 2, 2 * (j & 1)
            woven = (first, LANES + first, first + 1, LANES + first + 1)
            pairs = in_quads(a, b, woven), in_quads(c, d, woven)
            column = in_quads(*pairs, (second, second + 1, LANES + second, LANES + second + 1))
            builder.store(column, builder.gep(target, [_INT32(j)]), align=4)

    return types.void(source, types.intp, types.intp, out, types.intp), emit


@intrinsic
def multiply_add(typing: Any, factor: Any, lanes: Any, addend: Any) -> Any:
    """factor * lanes + addend, where `factor` is a scalar or lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _as_lanes(context, builder, args[0], signature.args[0], lanes)
        return builder.fadd(builder.fmul(left, args[1], flags=_FUSED), args[2], flags=_FUSED)

    return lanes(factor, lanes, lanes), emit


@intrinsic
def multiply(typing: Any, factor: Any, lanes: Any) -> Any:
    """factor * lanes, where `factor` is a scalar or lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _as_lanes(context, builder, args[0], signature.args[0], lanes)
        return builder.fmul(left, args[1], flags=_FUSED)

    return lanes(factor, lanes), emit


@intrinsic
def multiply_subtract(typing: Any, factor: Any, lanes: Any, minuend: Any) -> Any:
    """minuend - factor * lanes, where `factor` is a scalar or lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _as_lanes(context, builder, args[0], signature.args[0], lanes)
        return builder.fsub(args[2], builder.fmul(left, args[1], flags=_FUSED), flags=_FUSED)

    return lanes(factor, lanes, lanes), emit


@intrinsic
def load_tile(typing: Any, array: Any, at: Any, step: Any) -> Any:
    """TILE rows of lanes, of which row k starts at array.flat[at + k * step]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.load(at, align=4) for at in _tile_rows(context, builder, signature, args)]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_Lanes(array.dtype), TILE)(array, types.intp, types.intp), emit


@intrinsic
def store_tile(typing: Any, array: Any, at: Any, step: Any, tile: Any) -> Any:
    """The reverse of `load_tile`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k, address in enumerate(_tile_rows(context, builder, signature, args)):
            builder.store(builder.extract_value(args[3], k), address, align=4)

    return types.void(array, types.intp, types.intp, tile), emit


@intrinsic
def add_outer(typing: Any, array: Any, at: Any, lanes: Any, tile: Any) -> Any:
    """`tile` with array.flat[at + k] * lanes added to each row k."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        rows = []
        for k, row in enumerate(cgutils.unpack_tuple(builder, args[3])):
            scalar = builder.load(builder.gep(first, [_INT32(k)]))
            factor = _as_lanes(context, builder, scalar, array.dtype, lanes)
            rows.append(
                builder.fadd(builder.fmul(factor, args[2], flags=_FUSED), row, flags=_FUSED)
            )
        return context.make_tuple(builder, tile, rows)

    return tile(array, types.intp, lanes, tile), emit


@intrinsic
def maximum(typing: Any, lanes: Any, other: Any) -> Any:
    """The larger in each lane, where `other` is a scalar or lanes. NaN in `lanes` stays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _as_lanes(context, builder, args[1], signature.args[1], lanes)
        return builder.select(builder.fcmp_ordered("<", args[0], right), right, args[0])

    return lanes(lanes, other), emit


@intrinsic
def inverse_root(typing: Any, lanes: Any, floor: Any) -> Any:
    """1 / sqrt(lanes) in the lanes that exceed those of `floor`, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        name = f"llvm.sqrt.v{LANES}f{lanes.dtype.bitwidth}"
        sqrt = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector]), name
        )
        inverse = builder.fdiv(ir.Constant(vector, [1.0] * LANES), builder.call(sqrt, args[:1]))
        return builder.select(builder.fcmp_ordered(">", *args), inverse, ir.Constant(vector, None))

    return lanes(lanes, lanes), emit


@intrinsic
def lanes_sum(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, by halves, so that every processor adds them in the same order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            low, high = (_pick(builder, vector, range(at, at + half)) for at in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INT32(0))

    return lanes.dtype(lanes), emit


@intrinsic
def at_least(typing: Any, lanes: Any, threshold: Any) -> Any:
    """An integer whose bit k says whether lane k reaches the scalar `threshold`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bar = _as_lanes(context, builder, args[1], signature.args[1], lanes)
        bits = builder.bitcast(builder.fcmp_ordered(">=", args[0], bar), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, threshold), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a nonzero 64-bit integer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit

"""SIMD in Numba: a vector type with 64 lanes.

LLVM maps it to the processor's vector registers. `+`, `-` and `*` are elementwise, and a scalar
right operand is broadcast. `<=` and `==` return a mask: an int64 with one bit per lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64
CPU_FEATURES = (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
# Only AVX-512 has enough registers for four vectors plus temporaries.
HAS_AVX512 = "+avx512f" in CPU_FEATURES
_MASK = ir.IntType(LANES)
_INDEX = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, lanes: LanesType
) -> Any:
    if isinstance(value_type, LanesType):
        return value
    empty = ir.Constant(context.get_value_type(lanes), None)
    first = builder.insert_element(
        empty, context.cast(builder, value, value_type, lanes.dtype), _INDEX(0)
    )
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _register_binary_operator(
    function: Any, emit: Callable[..., Any], return_type: Any = None
) -> Any:
    @type_callable(function)
    def _type(context: Any) -> Any:
        return lambda left, right: (return_type or left) if isinstance(left, LanesType) else None

    @lower_builtin(function, LanesType, LanesType)
    @lower_builtin(function, LanesType, types.Number)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, value_type = signature.args
        return emit(builder, args[0], _emit_broadcast(context, builder, args[1], value_type, lanes))

    return function


def minimum(left: Any, right: Any) -> Any:
    """Return the elementwise minimum (kernels only)."""


def maximum(left: Any, right: Any) -> Any:
    """Return the elementwise maximum (kernels only)."""


# "contract" allows fused multiply-adds, and assumes nothing about infinities.
_register_binary_operator(operator.add, lambda b, x, y: b.fadd(x, y, flags=["contract"]))
_register_binary_operator(operator.sub, lambda b, x, y: b.fsub(x, y, flags=["contract"]))
_register_binary_operator(operator.mul, lambda b, x, y: b.fmul(x, y, flags=["contract"]))
_register_binary_operator(minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_register_binary_operator(maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_register_binary_operator(
    operator.le, lambda b, x, y: b.bitcast(b.fcmp_ordered("<=", x, y), _MASK), types.int64
)
_register_binary_operator(
    operator.eq, lambda b, x, y: b.bitcast(b.icmp_signed("==", x, y), _MASK), types.int64
)


def _call_llvm(builder: Any, name: str, return_type: Any, args: Any, flags: list[str]) -> Any:
    """Call one of LLVM's functions whose last argument is a vector of floats."""
    name = f"llvm.{name}.v{LANES}{args[-1].type.element.intrinsic_name}"
    signature = ir.FunctionType(return_type, [value.type for value in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, fastmath=flags)


def _emit_block_address(context: Any, builder: Any, array: Any, value: Any, block: Any) -> Any:
    source = context.make_array(array)(context, builder, value)
    if context.enable_boundscheck:
        n_blocks = builder.sdiv(source.nitems, source.nitems.type(LANES))
        cgutils.do_boundscheck(context, builder, block, n_blocks)
    vector = context.get_value_type(LanesType(array.dtype))
    return builder.gep(builder.bitcast(source.data, vector.as_pointer()), [block])


@intrinsic
def load(typer: Any, array: Any, block: Any) -> Any:
    """Load the flat elements `64 * block` to `64 * block + 63` of a C-ordered array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_block_address(context, builder, array, *args), align=1)

    return (LanesType(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(typer: Any, array: Any, block: Any, lanes: Any) -> Any:
    """Store `lanes` in the elements that `load(array, block)` reads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _emit_block_address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, LanesType(array.dtype)), emit


@intrinsic
def broadcast(typer: Any, value: Any) -> Any:
    """Return a vector with `value` in all 64 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_broadcast(context, builder, args[0], value, signature.return_type)

    return LanesType(value)(value), emit


@intrinsic
def count_lanes(typer: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(
        args[0]
    )


@intrinsic
def find_first_lane(typer: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of `mask`, which must be nonzero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def masked_min(typer: Any, lanes: Any, mask: Any) -> Any:
    """Return the minimum of the lanes selected by `mask`. No lane may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        lane_mask = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), LANES))
        values = builder.select(lane_mask, args[0], ir.Constant(vector, [float("inf")] * LANES))
        return _call_llvm(builder, "vector.reduce.fmin", vector.element, [values], ["nnan", "nsz"])

    return lanes.dtype(lanes, types.int64), emit


@intrinsic
def sum_lanes(typer: Any, lanes: Any) -> Any:
    """Return the sum of the lanes. The summation order is unspecified."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        return _call_llvm(builder, "vector.reduce.fadd", element, [element(0), *args], ["reassoc"])

    return lanes.dtype(lanes), emit


def _make_elementwise_intrinsic(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call_llvm(builder, name, args[0].type, args, [])

    return intrinsic(lambda typer, lanes: (lanes(lanes), emit))


sqrt = _make_elementwise_intrinsic("sqrt")
rint = _make_elementwise_intrinsic("rint")


@intrinsic
def to_float32(typer: Any, lanes: Any) -> Any:
    """Convert integer lanes to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.FloatType(), LANES))

    return LanesType(types.float32)(lanes), emit


@intrinsic
def prefetch(typer: Any, array: Any, block: Any) -> Any:
    """Prefetch the elements that `load(array, block)` reads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(
            _emit_block_address(context, builder, array, *args), cgutils.voidptr_t
        )
        function_type = ir.FunctionType(ir.VoidType(), [start.type, *[_INDEX] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for offset in range(0, LANES * array.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(start, [_INDEX(offset)]), *map(_INDEX, (0, 2, 1))])

    return types.void(array, types.intp), emit

"""Exact dot products of 8-bit codes, using the instruction that the processor supports.

VNNI and Arm multiply four bytes by four bytes and add the products to a 32-bit lane. AVX2 adds two
products to a 16-bit lane, and widening that lane costs as much as the multiplication. So it widens
only once per 64 columns. Each 16-bit lane then sums a *column group*: the 32 of those columns in
the low, or the high, half of a word. By the Cauchy-Schwarz inequality, that sum fits in 16 bits if
the product of the row's and the query's norms over the group does. `CodeRange` enforces this.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from downsift._kernels.simd import CPU_FEATURES, LANES

_INT8, _INT16, _INT32 = map(ir.IntType, (8, 16, 32))
_WORDS_PER_WIDENING = LANES // 4


class CodeRange(NamedTuple):
    """The limits on the codes of one row."""

    levels: int  # codes are in [-levels, levels], before `offset` is added
    offset: int = 0  # added to the codes if the instruction requires unsigned operands
    max_group_norm: float = math.inf  # of the codes in a column group


class WordRange(NamedTuple):
    """The words to multiply, as LLVM values. `start` is a multiple of 16."""

    start: Any
    stop: Any
    n_words: Any  # of a whole row


class Instruction(NamedTuple):
    cpu_feature: str  # LLVM's name for the feature
    query_group_size: int  # number of queries whose sums for a full leaf fit in registers
    speed: float  # relative to the float32 leaf scan
    # Emits the loop for (builder, leaf, queries, words, out), which adds the products to `out`.
    emit_products: Callable[..., None]
    row_range: CodeRange
    query_range: CodeRange = CodeRange(127)


def _call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _cast_to_bytes(builder: Any, *vectors: Any) -> list[Any]:
    return [
        builder.bitcast(vector, ir.VectorType(_INT8, 4 * vector.type.count)) for vector in vectors
    ]


def _get_vector_address(builder: Any, words: Any, vector_type: Any, index: int) -> Any:
    return builder.gep(builder.bitcast(words, vector_type.as_pointer()), [_INT32(index)])


def _load_row_words(builder: Any, leaf: Any, word_index: Any, vector_type: Any) -> list[Any]:
    """Load one word of each of the leaf's 64 rows."""
    words = builder.gep(leaf, [builder.mul(word_index, word_index.type(LANES))])
    return [
        builder.load(_get_vector_address(builder, words, vector_type, part), align=4)
        for part in range(LANES // vector_type.count)
    ]


def _broadcast_query_word(builder: Any, query: Any, word_index: Any, vector_type: Any) -> Any:
    zeros = ir.Constant(vector_type, None)
    word = builder.load(builder.gep(query, [word_index]))
    first = builder.insert_element(zeros, word, _INT32(0))
    return builder.shuffle_vector(first, first, zeros)


def _emit_vnni(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return _call_intrinsic(builder, name, sums.type, sums, rows, query)


def _emit_sdot(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return _call_intrinsic(builder, name, sums.type, sums, *_cast_to_bytes(builder, rows, query))


def _emit_int32_loop(
    emit_instruction: Callable[..., Any],
    lanes: int,
    builder: Any,
    leaf: Any,
    queries: list[Any],
    words: WordRange,
    out: Any,
) -> None:
    vector_type = ir.VectorType(_INT32, lanes)
    output_pointers = [
        _get_vector_address(builder, out, vector_type, index)
        for index in range(len(queries) * LANES // lanes)
    ]
    # LLVM promotes these stack variables to registers, which it cannot do for `out`.
    sums = [
        cgutils.alloca_once_value(builder, builder.load(pointer, align=4))
        for pointer in output_pointers
    ]
    with cgutils.for_range_slice(builder, words.start, words.stop, words.stop.type(1)) as (
        word_index,
        _,
    ):
        rows = _load_row_words(builder, leaf, word_index, vector_type)
        for index, query in enumerate(queries):
            word = _broadcast_query_word(builder, query, word_index, vector_type)
            for row_words, accumulator in zip(rows, sums[index * len(rows) :], strict=False):
                total = emit_instruction(builder, builder.load(accumulator), row_words, word)
                builder.store(total, accumulator)
    for accumulator, pointer in zip(sums, output_pointers, strict=True):
        builder.store(builder.load(accumulator), pointer, align=4)


# Queries are the unsigned operand, so that pmaddubsw can read the rows from memory. They have 7
# bits, so that it cannot saturate. The product of the two norms is below 2 ** 15.
_AVX2_ROW_RANGE = CodeRange(127, 0, 218.0)
_AVX2_QUERY_RANGE = CodeRange(63, 64, 150.0)


def _emit_int16_loop(
    builder: Any, leaf: Any, queries: list[Any], words: WordRange, out: Any
) -> None:
    """Emit the AVX2 loop. The leaf's codes are followed by the initial sums of each column group.

    Those cancel the query's offset. The 16-bit sums may wrap around, but the final ones are exact.
    """
    (query,) = queries
    vector_type, pair_type = ir.VectorType(_INT32, 8), ir.VectorType(_INT16, 16)
    ones = ir.Constant(pair_type, [1] * 16)
    sums = [cgutils.alloca_once(builder, pair_type) for _ in range(LANES // 8)]
    one, step = map(words.stop.type, (1, _WORDS_PER_WIDENING))
    with cgutils.for_range_slice(builder, words.start, words.stop, step) as (start, _):
        initial_index = builder.add(words.n_words, builder.udiv(start, step))
        initial_sums = _load_row_words(builder, leaf, initial_index, vector_type)
        for accumulator, initial in zip(sums, initial_sums, strict=True):
            builder.store(builder.bitcast(initial, pair_type), accumulator)
        stop = builder.add(start, step)
        stop = builder.select(builder.icmp_signed("<", stop, words.stop), stop, words.stop)
        with cgutils.for_range_slice(builder, start, stop, one) as (word_index, _):
            word = _broadcast_query_word(builder, query, word_index, vector_type)
            rows = _load_row_words(builder, leaf, word_index, vector_type)
            for row_words, accumulator in zip(rows, sums, strict=True):
                operands = _cast_to_bytes(builder, word, row_words)
                pairs = _call_intrinsic(builder, "llvm.x86.avx2.pmadd.ub.sw", pair_type, *operands)
                builder.store(builder.add(builder.load(accumulator), pairs), accumulator)
        for part, accumulator in enumerate(sums):
            pairs = builder.load(accumulator)
            total = _call_intrinsic(builder, "llvm.x86.avx2.pmadd.wd", vector_type, pairs, ones)
            pointer = _get_vector_address(builder, out, vector_type, part)
            builder.store(builder.add(builder.load(pointer, align=4), total), pointer, align=4)


_BYTE_SUM_IR = """
define i32 @sum_bytes(<16 x i8> %bytes) {
  %words = sext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %words, %words
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}"""


def has_arm_dot_product(triple: str, cpu_name: str) -> bool:
    """Return whether LLVM compiles a dot product of bytes to `sdot` for this processor.

    LLVM omits `+dotprod` from the host's features, and derives it from the processor's name.
    """
    if not triple.startswith(("aarch64", "arm64")):
        return False
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=cpu_name)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_BYTE_SUM_IR))


_UNSIGNED_RANGE = CodeRange(127, 128)
INSTRUCTIONS = [
    Instruction(
        "+avx512vnni", 6, 4.0, functools.partial(_emit_int32_loop, _emit_vnni, 16), _UNSIGNED_RANGE
    ),
    Instruction(
        "+avxvnni", 1, 4.0, functools.partial(_emit_int32_loop, _emit_vnni, 8), _UNSIGNED_RANGE
    ),
    Instruction("+avx2", 1, 3.0, _emit_int16_loop, _AVX2_ROW_RANGE, _AVX2_QUERY_RANGE),
    Instruction(
        "+dotprod", 1, 4.0, functools.partial(_emit_int32_loop, _emit_sdot, 4), CodeRange(127)
    ),
]
_FEATURES = set(CPU_FEATURES)
if has_arm_dot_product(
    binding.get_process_triple(), config.CPU_NAME or binding.get_host_cpu_name()
):
    _FEATURES.add("+dotprod")
INSTRUCTION = next(
    (candidate for candidate in INSTRUCTIONS if candidate.cpu_feature in _FEATURES), None
)
QUERY_GROUP_SIZE = INSTRUCTION.query_group_size if INSTRUCTION else 1


@intrinsic
def add_products(
    typer: Any, leaf: Any, codes: Any, queries: Any, start: Any, stop: Any, out: Any
) -> Any:
    """Add the dot products of `queries` with `leaf` (n_words, 64) to `out` (QUERY_GROUP_SIZE, 64).

    `queries` holds QUERY_GROUP_SIZE row indices into `codes` (n_queries, n_words). A word is four
    codes packed into an int32. Only the words from `start` to `stop - 1` are multiplied.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        assert INSTRUCTION
        leaf, codes, queries, out = (
            context.make_array(signature.args[index])(context, builder, args[index])
            for index in (0, 1, 2, 5)
        )
        n_words = builder.extract_value(codes.shape, 1)
        query_indices = (
            builder.load(builder.gep(queries.data, [_INT32(n)])) for n in range(QUERY_GROUP_SIZE)
        )
        starts = [
            builder.gep(codes.data, [builder.mul(query_index, n_words)])
            for query_index in query_indices
        ]
        INSTRUCTION.emit_products(
            builder, leaf.data, starts, WordRange(args[3], args[4], n_words), out.data
        )

    return types.void(leaf, codes, queries, types.intp, types.intp, out), emit

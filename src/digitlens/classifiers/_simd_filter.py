"""The SIMD filter of the search: a group of 4 rows against a panel of 16, in vector registers.

Numba's loop vectoriser does not keep a tile of sums in registers, so this step is written with its
`intrinsic` interface. It uses only LLVM's portable vector types, and compiles for any CPU.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # callers pass no typing context, which type checkers can't know

PANEL_SIZE = 16  # rows in one step
GROUP_SIZE = 4  # rows that one step compares with the panel
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_I32, PANEL_SIZE)
_PAIRS = ir.VectorType(_I16, 2 * PANEL_SIZE)


def _load_vector(builder: Any, pointer: Any, offset: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [offset]), vector_type.as_pointer()), align=2)


def _select_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast_scalar(builder: Any, scalar: Any) -> Any:
    return _select_lanes(builder, builder.insert_element(ir.Constant(_SUMS, None), scalar, _I32(0)), [0] * PANEL_SIZE)


def _multiply_add_pairs(builder: Any, left: Any, right: Any) -> Any:
    """Return left[2i] * right[2i] + left[2i+1] * right[2i+1], which is one instruction on x86."""
    wide_type = ir.VectorType(_I32, 2 * PANEL_SIZE)
    products = builder.mul(builder.sext(left, wide_type), builder.sext(right, wide_type))
    even, odd = (_select_lanes(builder, products, list(range(start, 2 * PANEL_SIZE, 2))) for start in (0, 1))
    return builder.add(even, odd)


@_intrinsic
def filter_panel(
    typing_context: Any, panels: Any, offsets: Any, panel: Any, group: Any, thresholds: Any, pair_indices: Any
) -> Any:
    """Return 64 bits: bit 16 q + r is set if `group[q] . row r + offsets[panel, r] >= thresholds[q]`.

    All arrays are C-contiguous. `panels` is int16 (n, pairs, 16, 2): coordinates two at a time, row by row.
    `offsets` is int32 (n, 16), `group` is int16 (4, 2 * pairs) and `thresholds` is int32 (4,).
    `pair_indices` is None, or an int32 array of the pairs to visit, which must include every nonzero pair of `group`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, starts, queries, threshold_array = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 3, 4)
        )
        pairs = builder.extract_value(rows.shape, 1)
        first_pair = builder.mul(arguments[2], pairs)
        start = _load_vector(builder, starts.data, builder.mul(arguments[2], _I64(PANEL_SIZE)), _SUMS)
        is_sparse = isinstance(signature.args[5], types.Array)
        visited: Any = context.make_array(signature.args[5])(context, builder, arguments[5]) if is_sparse else None

        def accumulate_pair(sums: list[Any], step: Any) -> None:
            pair = builder.zext(_load_vector(builder, visited.data, step, _I32), _I64) if is_sparse else step
            offset = builder.mul(builder.add(first_pair, pair), _I64(2 * PANEL_SIZE))
            coordinates = _load_vector(builder, rows.data, offset, _PAIRS)
            for q, total in enumerate(sums):
                offset = builder.mul(builder.add(builder.mul(pairs, _I64(q)), pair), _I64(2))
                query = builder.bitcast(
                    _broadcast_scalar(builder, _load_vector(builder, queries.data, offset, _I32)), _PAIRS
                )
                builder.store(builder.add(builder.load(total), _multiply_add_pairs(builder, coordinates, query)), total)

        # A second set of sums hides the latency of the multiply-add, but only AVX-512 has the registers for it.
        initial_sums = (
            [start, ir.Constant(_SUMS, None)] if "+avx512bw" in context.codegen().magic_tuple()[2] else [start]
        )
        sum_sets = [
            [cgutils.alloca_once_value(builder, initial) for _ in range(GROUP_SIZE)] for initial in initial_sums
        ]
        step_count, stride = visited.nitems if is_sparse else pairs, _I64(len(sum_sets))
        unrolled_count = builder.sub(step_count, builder.urem(step_count, stride))
        with cgutils.for_range_slice(builder, _I64(0), unrolled_count, stride) as (step, _):
            for index, sums in enumerate(sum_sets):
                accumulate_pair(sums, builder.add(step, _I64(index)))
        with builder.if_then(builder.icmp_unsigned("<", unrolled_count, step_count)):
            accumulate_pair(sum_sets[0], unrolled_count)
        bits = _I64(0)
        for q in range(GROUP_SIZE):
            total = reduce(builder.add, (builder.load(sums[q]) for sums in sum_sets))
            threshold = _broadcast_scalar(builder, _load_vector(builder, threshold_array.data, _I64(q), _I32))
            passed = builder.bitcast(builder.icmp_signed(">=", total, threshold), _I16)
            bits = builder.or_(bits, builder.shl(builder.zext(passed, _I64), _I64(PANEL_SIZE * q)))
        return bits

    return types.int64(panels, offsets, types.int64, group, thresholds, pair_indices), generate_code


@_intrinsic
def find_lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of `bits`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate_code

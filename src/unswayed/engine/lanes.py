"""Several float64 side by side as one numba value, held in vector registers.

A kernel that uses only arithmetic and the functions here runs on one row or on a block of rows, according
to its workspace: an array of float64, or of `block_dtype(width)`. Both give the same bits.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

Lanes = Any  # a float, or a block of them

_KEPT_WORKSPACE_BYTES = 1 << 26
_ALIGNMENT = 64  # bytes of a cache line
_FLOAT_BYTES = 8
_thread = threading.local()


def block_dtype(width: int) -> np.dtype:
    """The type of a slot that holds this many lanes."""
    return np.dtype(np.float64) if width == 1 else np.dtype([("lanes", np.float64, (width,))])


def workspace(slots: int, dtype: np.dtype) -> np.ndarray:
    """Scratch memory of this thread, valid until its next call. Reusing it spares the page faults."""
    size = slots * dtype.itemsize
    memory = getattr(_thread, "memory", None)
    if memory is None or len(memory) < size:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        memory = memory[-memory.ctypes.data % _ALIGNMENT :]
        if size <= _KEPT_WORKSPACE_BYTES:
            _thread.memory = memory
    return memory[:size].view(dtype)


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes{width}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, block: _LanesType) -> None:
        super().__init__(manager, block, ir.VectorType(ir.DoubleType(), block.width))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


def _element(array: Any) -> Any:
    return (
        _LanesType(array.dtype.size // _FLOAT_BYTES)
        if isinstance(array.dtype, types.Record)
        else types.float64
    )


def _access(element: Any, dimensions: int) -> Callable[..., Any]:
    """Code that loads an element from an array and indices, or stores the one that follows them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_type = signature.args[0]
        view = context.make_array(array_type)(context, builder, values[0])
        address = cgutils.get_item_pointer(context, builder, array_type, view, values[1 : 1 + dimensions])
        pointer = builder.bitcast(address, context.get_value_type(element).as_pointer())
        if signature.return_type != types.void:
            return builder.load(pointer, align=_FLOAT_BYTES)
        builder.store(values[-1], pointer, align=_FLOAT_BYTES)
        return None

    return generate


def _is_plain(matrix: Any) -> bool:
    return bool(matrix.layout == "C" and matrix.dtype == types.float64)


def _elementwise(operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and code of an operation whose scalar operands are spread across the lanes."""
    result = next((operand for operand in operands if isinstance(operand, _LanesType)), types.float64)

    def spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, _LanesType):
            return value
        value = context.cast(builder, value, kind, types.float64)
        if not isinstance(result, _LanesType):
            return value
        empty = ir.Constant(context.get_value_type(result), ir.Undefined)
        first = builder.insert_element(empty, value, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), result.width), None)
        return builder.shuffle_vector(first, empty, everywhere)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread_values = (spread(context, builder, *pair) for pair in zip(operands, values, strict=True))
        return emit(builder, *spread_values)

    return result(*operands), generate


@_intrinsic
def fetch(_: Any, slots: Any, index: Any) -> Any:
    """The lanes of `slots[index]`."""
    return _element(slots)(slots, types.intp), _access(_element(slots), 1)


@_intrinsic
def put(_: Any, slots: Any, index: Any, value: Any) -> Any:
    """Store the lanes in `slots[index]`."""
    return (types.void(slots, types.intp, value), _access(value, 1)) if value == _element(slots) else None


@_intrinsic
def read(_: Any, matrix: Any, index: Any, start: Any, slots: Any) -> Any:
    """As many values of `matrix[index]`, from `start` on, as one of the slots holds."""
    signature = _element(slots)(matrix, types.intp, types.intp, slots)
    return (signature, _access(_element(slots), 2)) if _is_plain(matrix) else None


@_intrinsic
def write(_: Any, matrix: Any, index: Any, start: Any, value: Any) -> Any:
    """Store the lanes in `matrix[index]`, from `start` on."""
    signature = types.void(matrix, types.intp, types.intp, value)
    return (signature, _access(value, 2)) if _is_plain(matrix) else None


@_intrinsic
def filled(_: Any, number: Any, slots: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = _elementwise((number, _element(slots)), lambda builder, value, like: value)[1]
        return spread(context, builder, None, (values[0], ir.DoubleType()(0)))

    return _element(slots)(number, slots), generate


@_intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left < right else otherwise`, lane by lane. NaN is not less than anything."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _elementwise((left, right, then, otherwise), emit)


@_intrinsic
def if_missing(_: Any, tested: Any, then: Any, otherwise: Any) -> Any:
    """`then if isnan(tested) else otherwise`, lane by lane."""

    def emit(builder: Any, tested: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_unordered("uno", tested, tested), then, otherwise)

    return _elementwise((tested, then, otherwise), emit)


@_intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, fused where the processor can."""

    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.fmuladd.v{kind.count}f64" if isinstance(kind, ir.VectorType) else "llvm.fmuladd.f64"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, values)

    return _elementwise((left, right, addend), emit)


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _elementwise((left, right), lambda builder, *values: getattr(builder, instruction)(*values))

    def resolve(left, right):  # type: ignore[no-untyped-def]  # numba wants the annotations of both to match
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return lambda left, right: apply(left, right)
        return None

    overload(function)(resolve)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

"""Reading a pickle of plain values and numeric arrays without running it.

`pickle.Unpickler` with an allow-list still hands a stranger's arguments to numpy's builders, which can
allocate without limit or forge object pointers. This module interprets the opcodes itself, imports nothing
that the file names, and builds each array from checked bytes.
"""

import math
import pickletools
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.errors import ModelError, TooLargeError
from unswayed.files import StrPath

MAX_BYTES = 256 << 20
MAX_OPCODES = 1_000_000

_BUILDERS = {("numpy", "ndarray"), ("numpy", "dtype")} | {
    (f"numpy.{core}.{module}", name)
    for core in ("core", "_core")
    for module, name in (("multiarray", "_reconstruct"), ("multiarray", "scalar"), ("numeric", "_frombuffer"))
}
_LITERAL = re.compile(r"(SHORT_)?BIN(INT.?|FLOAT|UNICODE8?|BYTES8?)|LONG1|BYTEARRAY8|NONE")
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMERIC = re.compile(r"b1|[iu][1248]|f[248]")


@dataclass
class _Call:
    """A builder that the pickle names, and what it would be given."""

    name: str
    arguments: Any = None
    state: Any = None


def read_pickled_dict(path: StrPath) -> dict[str, object]:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise TooLargeError(
                f"{path} is larger than {MAX_BYTES >> 20} MB. Use safetensors for such a model."
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pickletools warns of bad escapes in opcodes refused below
            top = _interpret(Path(path).read_bytes())
        if not isinstance(top, dict):
            raise ModelError("it does not hold a dict")
        return {key: _build(value) if isinstance(value, _Call) else value for key, value in top.items()}
    except OSError as cause:
        raise ModelError(f"{path}: {cause.strerror}. Check the path.") from None
    except ModelError as cause:
        reason = str(cause)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        reason = "it is damaged or cut short"
    raise ModelError(
        f"{path} was refused, and nothing in it was run: {reason}. "
        "Save a dict of numbers, strings and numeric numpy arrays with pickle protocol 3 or later."
    )


def _interpret(data: bytes) -> object:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(start: int) -> list[Any]:
        taken = stack[start:]
        del stack[start:]
        return taken

    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        name = opcode.name
        if count > MAX_OPCODES:
            raise ModelError(f"it has more than {MAX_OPCODES:,} opcodes")
        if _LITERAL.fullmatch(name):
            stack.append(argument)
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("EMPTY_DICT", "EMPTY_LIST"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name == "MARK":
            marks.append(len(stack))
        elif name.startswith("TUPLE"):
            stack.append(tuple(take(marks.pop() if name == "TUPLE" else -int(name[-1]))))
        elif name in ("APPEND", "APPENDS"):
            items = take(marks.pop() if name == "APPENDS" else -1)
            stack[-1].extend(items if isinstance(stack[-1], list) else None)
        elif name in ("SETITEM", "SETITEMS"):
            items = take(marks.pop() if name == "SETITEMS" else -2)
            # Hashing a tuple that holds itself many times over would never end.
            if not all(isinstance(key, str | int) for key in items[::2]):
                raise ModelError("a key is neither a string nor an integer")
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])  # type: ignore[index]
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_builder(*(take(-2) if argument is None else argument.split(" ", 1))))
        elif name == "REDUCE":
            builder, arguments = take(-2)
            stack.append(_Call(builder.name, arguments))
        elif name == "BUILD":
            stack[-1].state = stack.pop()
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ModelError(f"it uses the opcode {name}")
    (top,) = stack
    return top


def _builder(module: object, name: object) -> _Call:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise TypeError
    if (module, name) not in _BUILDERS:
        raise ModelError(f"it names {f'{module}.{name}'[:100]!r}, which does not build a numpy array")
    return _Call(name)


def _build(call: _Call) -> object:
    if call.name == "scalar":
        dtype, data = call.arguments
        return _array(data, dtype, (), False).item()
    if call.name == "_frombuffer":
        data, dtype, shape, order = call.arguments[:4]
        if order not in ("C", "F"):
            raise ValueError
        return _array(data, dtype, shape, order == "F")
    _, shape, dtype, fortran, data = call.state
    return _array(data, dtype, shape, fortran is True)


def _array(data: object, dtype: _Call, shape: tuple[int, ...], fortran: bool) -> Any:
    code = dtype.arguments[0]
    byte_order = dtype.state[1]
    if dtype.name != "dtype" or not _NUMERIC.fullmatch(code) or byte_order not in ("<", ">", "|", "="):
        raise ModelError("an array holds something other than numbers")
    if not isinstance(data, bytes | bytearray) or len(shape) > 32 or any(type(n) is not int for n in shape):
        raise TypeError
    flat = np.frombuffer(data, "u1" if code == "b1" else byte_order + code)
    if math.prod(shape) != len(flat):
        raise ValueError
    # A view, so that many references to one buffer cost no more than the file did.
    array = flat.reshape(shape, order="F" if fortran else "C")
    return array.view(bool) if code == "b1" and not (flat > 1).any() else array

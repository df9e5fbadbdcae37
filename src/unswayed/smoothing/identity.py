"""Digests of everything that decides a pipeline's answers, equal in any process that holds the same models.

A pickle will not do. Its bytes depend on addresses, padding and the order of sets, and it names a user's
class without its code. Here anything that cannot be read in full has no digest at all.
"""

import copyreg
import dataclasses
import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from enum import Enum
from functools import reduce
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from unswayed.model import Rule, Table
from unswayed.names import listing
from unswayed.sensors.adapters import Adapter
from unswayed.sensors.pipeline import Pipeline
from unswayed.sensors.sensor import Sensor

Identity = dict[str, str | None]  # a digest for each part, or None where the part cannot be read

# These packages' functions and classes are known by name, and their objects by their state.
_LIBRARIES = frozenset(
    {"abc", "builtins", "collections", "copyreg", "functools", "math", "operator", "_operator", "re"}
    | {"numpy", "scipy", "pandas", "sklearn", "_loss", "xgboost", "lightgbm", "unswayed"}
    | {"torch", "torchvision", "timm", "transformers", "tokenizers"}
)
# Code that uses one of these names may depend on a file, or on a variable that it does not name.
_REACHES_OUTSIDE = re.compile(
    r"open|load|loadtxt|load_npz|load_state_dict_from_url|genfromtxt|from_?file|memmap|from_pretrained"
    r"|read_\w+|globals|eval|exec|__import__"
)
# Attributes of libraries' objects that hold timings, addresses, counters and origins.
_BOOKKEEPING = frozenset(
    {"_sklearn_version", "_stop_words_id", "cv_results_", "refit_time_"}
    | {"call_count", "name_or_path", "_name_or_path", "_commit_hash", "transformers_version"}
)
_CLASS_BOOKKEEPING = frozenset(
    {"__module__", "__doc__", "__init__", "__annotations__", "__firstlineno__", "__slotnames__", "_abc_impl"}
)
_GENERATED_MEMBERS = ("getset_descriptor", "RequestMethod")  # Python and scikit-learn add these to a class
_PICKLE_PROTOCOL = 4


class _Opaque(Exception):
    """Something was met whose behaviour cannot be read from it."""


def identify(pipeline: Pipeline) -> Identity:
    """A digest of the rules, and one of each sensor with its model, options and preprocessing."""
    parts: dict[str, object] = {"the rules": pipeline.reasoner.model}
    for number, sensor in enumerate(pipeline.sensors, 1):
        parts[f"sensor {number} ({listing(sensor.atoms)})"] = sensor
    return {name: digest_of(part) for name, part in parts.items()}


def digest_of(thing: object) -> str | None:
    """None if any part of the thing is opaque."""
    try:
        return _Digester().digest(thing).hex()
    except Exception:  # besides _Opaque, each library refuses in its own way to give up an object's state
        return None


class _Digester:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, bytes]] = {}  # each object is kept, so that its id is not reused
        self._depth = 0
        self._evaluated: set[int] = set()  # torch modules that a sensor puts in eval mode

    def digest(self, thing: Any) -> bytes:
        if thing is None or thing is Ellipsis or type(thing) in (bool, int, float, complex, str):
            return hashlib.sha256(ascii(thing).encode()).digest()
        if type(thing) in (bytes, bytearray, memoryview):
            return hashlib.sha256(b"bytes" + hashlib.sha256(thing).digest()).digest()
        if id(thing) not in self._seen:
            # A reference back to an object that is still being read stands for that object's depth.
            self._seen[id(thing)] = thing, self.digest(f"<ancestor {self._depth}>")
            self._depth += 1
            digests = b"".join(map(self.digest, self._parts(thing)))
            self._depth -= 1
            self._seen[id(thing)] = thing, hashlib.sha256(b"parts" + digests).digest()
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> list[Any]:
        """What the thing consists of, beginning with its kind."""
        kind = type(thing)
        if kind in (tuple, list):
            return [kind.__name__, *thing]
        if kind is dict:
            return ["dict", *thing.keys(), *thing.values()]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self.digest, thing))]
        if kind in (np.ndarray, np.memmap) or isinstance(thing, np.generic):
            return _array_parts(np.asarray(thing))
        if isinstance(thing, Enum):
            return ["member", kind.__name__, thing.name, thing.value]
        if name := _library_name(thing):
            return ["library", name]
        if isinstance(thing, type):
            return _class_parts(thing)
        if isinstance(thing, _BoundFunction):
            return _code_parts(thing.function)
        if isinstance(thing, CodeType):
            signature = thing.co_argcount, thing.co_kwonlyargcount, thing.co_varnames, thing.co_flags
            return [
                "code",
                thing.co_code,
                thing.co_exceptiontable,
                thing.co_consts,
                thing.co_names,
                signature,
            ]
        if isinstance(thing, MethodType) and hasattr(type(thing.__self__), thing.__name__):
            return ["method", thing.__self__, thing.__name__]
        if isinstance(thing, FunctionType | MethodType | ModuleType):
            raise _Opaque
        return [kind, *self._state(thing)]

    def _state(self, thing: Any) -> list[Any]:
        torch = sys.modules.get("torch")
        home = type(thing).__module__
        if isinstance(thing, Sensor):
            if torch and isinstance(thing.model, torch.nn.Module):
                self._evaluated.update(map(id, thing.model.modules()))
            return [_without(vars(thing), {"model", "batch_size", "_selections"})]
        if isinstance(thing, Adapter):
            return [getattr(thing, "digest", None) or vars(thing)]
        if home.startswith("unswayed.model") and dataclasses.is_dataclass(thing):
            return [_stated_fields(thing)]
        if torch and isinstance(thing, torch.jit.ScriptModule | torch.fx.GraphModule):
            raise _Opaque  # their graphs are held outside Python, or under names that each process makes up
        if torch and isinstance(thing, torch.nn.Module):
            mode = {"training"} if id(thing) in self._evaluated else set()
            origin = {"name_or_path", "_is_hf_initialized"} if home.startswith("transformers.") else set()
            aliases = {"_flat_weight_refs"}  # a recurrent layer's weak references to its own parameters
            return [_without(vars(thing), mode | origin | aliases)]
        if torch and isinstance(thing, torch.Tensor):
            return _tensor_parts(thing)
        if home in ("sklearn.neighbors._kd_tree", "sklearn.neighbors._ball_tree"):
            return [part for part in thing.__getstate__() if not isinstance(part, int)]  # they count queries
        return _pickled_parts(thing)


@dataclasses.dataclass(frozen=True)
class _BoundFunction:
    """A function that belongs to a model's class. Unlike a function passed as a model, its code is read."""

    function: FunctionType


def _readable(member: object) -> object:
    if isinstance(member, staticmethod | classmethod):
        return type(member), _readable(member.__func__)
    if isinstance(member, property):
        return property, _readable(member.fget)
    return (
        _BoundFunction(member) if isinstance(member, FunctionType) and not _library_name(member) else member
    )


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _library_name(thing: Any) -> str | None:
    """The name under which a known library holds this very function, class or module."""
    if isinstance(thing, ModuleType):
        return thing.__name__ if _is_library(thing.__name__) else None
    if not callable(thing):
        return None
    names = getattr(thing, "__qualname__", None), getattr(thing, "__name__", None)
    homes = ("numpy", "scipy.special") if isinstance(thing, np.ufunc) else (getattr(thing, "__module__", ""),)
    for home in filter(_is_library, homes):
        for name in filter(None, names):
            held = reduce(
                lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(home)
            )
            if held is thing:
                # Our own names are unique, and a checkpoint should outlive a move between modules.
                return name if home.startswith("unswayed.") else f"{home}.{name}"
    return None


def _class_parts(kind: type) -> list[Any]:
    """A user's own torch module or estimator is read with its code. Any other class of theirs is opaque."""
    if _is_library(kind.__module__) and not any(isinstance(it, FunctionType) for it in vars(kind).values()):
        return ["extension type", kind.__module__, kind.__qualname__, kind.__bases__]
    if not any(base.__module__ in ("torch.nn.modules.module", "sklearn.base") for base in kind.__mro__):
        raise _Opaque
    members = {
        name: _readable(member)
        for name, member in _without(vars(kind), _CLASS_BOOKKEEPING).items()
        if type(member).__name__ not in _GENERATED_MEMBERS
    }
    return ["class", kind.__bases__, members]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _code_parts(function: FunctionType) -> list[Any]:
    """The code, with the present value of each global and enclosed variable that it reads."""
    variables = {}
    for step in _instructions(function.__code__):
        if step.opname == "IMPORT_NAME" and not _is_library(step.argval):
            raise _Opaque
        if step.opcode in dis.hasname and _REACHES_OUTSIDE.fullmatch(step.argval):
            raise _Opaque
        if step.opname == "LOAD_GLOBAL":
            variables[step.argval] = _readable(function.__globals__.get(step.argval))
    enclosed = [_readable(cell.cell_contents) for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return ["function", function.__code__, defaults, variables, enclosed, vars(function)]


def _array_parts(array: Any) -> list[Any]:
    if array.dtype.names:  # field by field, since the padding between fields holds stale memory
        return ["records", {name: array[name] for name in array.dtype.names}]
    values = array.tolist() if array.dtype.hasobject else array.tobytes()
    return ["array", array.dtype.str, array.shape, values]


def _tensor_parts(tensor: Any) -> list[Any]:
    torch = sys.modules["torch"]
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    if not is_plain or tensor.is_quantized:
        raise _Opaque
    values = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return [str(tensor.dtype), tuple(tensor.shape), hashlib.sha256(values).digest()]


def _stated_fields(record: Any) -> dict[str, object]:
    """Where a rule was written does not matter, and neither does a field that is left at its default."""
    if isinstance(record, Rule | Table):
        record = dataclasses.replace(record, source=None)
    values = {field: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {
        field.name: value
        for field, value in values.items()
        if not (type(value) is type(field.default) and value == field.default)
    }


def _pickled_parts(thing: Any) -> list[Any]:
    """The state from which the object's own library would rebuild it."""
    reducer = copyreg.dispatch_table.get(type(thing))
    recipe = reducer(thing) if reducer else thing.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(recipe, str):  # a global's name, and nothing about its content
        if type(thing).__module__ != "torch":  # torch's types and layouts are such constants
            raise _Opaque
        return [recipe]
    parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
    if not _library_name(type(thing)):  # a user's class may leave out of its pickle what it needs to answer
        return [*parts, getattr(thing, "__dict__", None)]
    if type(thing).__module__.startswith(("sklearn.", "transformers.")):
        return [_without(part, _BOOKKEEPING) if isinstance(part, dict) else part for part in parts]
    return parts


def _without(attributes: Any, names: frozenset[str] | set[str]) -> dict[str, Any]:
    return {name: attributes[name] for name in sorted(attributes) if name not in names}

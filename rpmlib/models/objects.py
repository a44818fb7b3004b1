"""The code of a class or function that was given as an object, as from a notebook's cell.

Its source may be nowhere to be found, so its bytecode is hashed, together with all of the user's
own that it refers to: base classes, helpers, and the values of global variables. Line numbers,
comments and docstrings do not count. What is installed counts by its name alone.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from rpmlib.models.own import is_installed

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, torch.dtype)
# What Python and pydantic note on a class, and what says where it stands and not what it does.
_BOOKKEEPING = re.compile(
    r"__(doc|module|qualname|dict|weakref|firstlineno|static_attributes|annotat\w+|slotnames"
    r"|signature|pydantic\w*|dataclass\w*)__|_abc_impl"
)


class ObjectCode:
    """`digest` changes with what the object does. `installed_modules` are those that it uses."""

    def __init__(self, thing: object) -> None:
        self.installed_modules: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}  # holds the objects, so ids stay unique
        self.digest = hashlib.sha256(repr(self._describe(thing)).encode()).hexdigest()[:16]

    def _describe(self, x: Any) -> object:
        """Return nested lists and plain values, which are the same for the same behaviour."""
        if isinstance(x, _PLAIN):
            return repr(x)
        if isinstance(x, tuple):
            return [self._describe(item) for item in x]
        if isinstance(x, set | frozenset):
            return sorted(repr(self._describe(item)) for item in x)
        if isinstance(x, ModuleType):
            self.installed_modules.add(x.__name__)
            return x.__name__
        if isinstance(x, type | FunctionType) and not _is_users(x):
            self.installed_modules.add(x.__module__)
            return f"{x.__module__}.{x.__qualname__}", self._wrapped(x)
        if id(x) in self._seen:
            return "again", self._seen[id(x)][0]
        self._seen[id(x)] = len(self._seen), x
        return [self._describe(part) for part in self._parts(x)]

    def _wrapped(self, x: Any) -> object:
        return self._describe(x.__wrapped__) if hasattr(x, "__wrapped__") else None

    def _parts(self, x: Any) -> tuple[Any, ...]:
        if isinstance(x, type):
            members = [(k, v) for k, v in vars(x).items() if not _BOOKKEEPING.fullmatch(k)]
            return (x.__bases__, *sorted(members, key=lambda pair: pair[0]))
        if isinstance(x, FunctionType):
            cells = tuple(_content(cell) for cell in x.__closure__ or ())
            code = tuple(_instructions(x.__code__))
            return code, x.__defaults__, x.__kwdefaults__, cells, tuple(_globals_used(x))
        if isinstance(x, torch.Tensor):
            raw = x.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return x.dtype, tuple(x.shape), hashlib.sha256(raw.data).hexdigest()
        if hasattr(x, "__array__"):  # numpy's arrays, and pandas' tables
            array = np.asarray(x)
            if array.dtype.hasobject:
                return (array.tolist(),)
            return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        if isinstance(x, list | Mapping):
            return tuple(x.items() if isinstance(x, Mapping) else x)
        if isinstance(x, property):
            return (x.fget,)
        if isinstance(x, MethodType | staticmethod | classmethod):
            return x.__func__, getattr(x, "__self__", None)
        if isinstance(x, partial):
            return x.func, x.args, x.keywords
        if hasattr(x, "__wrapped__"):  # as under functools.cache
            return (x.__wrapped__,)
        return type(x), getattr(x, "__dict__", None) or re.sub(r" at 0x\w+", "", repr(x))


def _is_users(x: Any) -> bool:
    """Say whether a module, class or function is the user's own, and not installed."""
    name = x.__name__ if isinstance(x, ModuleType) else x.__module__ or ""
    if name.partition(".")[0] in sys.stdlib_module_names | {"rpmlib", "torch"}:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or file is None or not is_installed(file)


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _instructions(code: CodeType) -> Iterator[tuple[str, object]]:
    yield "arguments", (code.co_argcount, code.co_kwonlyargcount, code.co_varnames)
    for step in dis.get_instructions(code):
        inner = isinstance(step.argval, CodeType)
        yield step.opname, tuple(_instructions(step.argval)) if inner else step.argval


def _names(code: CodeType, *operations: str) -> list[str]:
    """Return the names that these operations load, in a function and in those inside it."""
    names = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            names += _names(step.argval, *operations)
        elif step.opname in operations:
            names.append(step.argval)
    return list(dict.fromkeys(names))


def _globals_used(function: FunctionType) -> Iterator[tuple[str, object]]:
    """Yield the globals that a function reads, and what it may read from the user's modules."""
    code, known = function.__code__, function.__globals__
    used = [(name, known[name]) for name in _names(code, "LOAD_GLOBAL") if name in known]
    used += [
        (name, sys.modules[name]) for name in _names(code, "IMPORT_NAME") if name in sys.modules
    ]
    attributes, opened = _names(code, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"), set()
    while used:
        name, value = used.pop()
        yield name, value
        if isinstance(value, ModuleType) and _is_users(value) and value not in opened:
            opened.add(value)
            used += [(key, vars(value)[key]) for key in attributes if key in vars(value)]

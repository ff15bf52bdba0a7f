"""A hash of a caller's function, with all the code and data that it can reach.

It follows a function's defaults and closure and, in the caller's own code, the globals that it reads
and the modules that it imports. An installed library counts by its version. Comments and line
numbers do not count.
"""

import copyreg
import dis
import hashlib
import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from tabscope.core.arrays import as_array, is_tensor

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range)
# What Python itself notes in a module or a class, which changes without any edit to the code.
_BOOKKEEPING = frozenset(
    {
        *("__builtins__", "__cached__", "__dict__", "__doc__", "__file__", "__firstlineno__"),
        *("__loader__", "__module__", "__path__", "__slotnames__", "__spec__", "__weakref__"),
        *("__annotations__", "__dataclass_fields__", "__warningregistry__", "_abc_impl"),
    }
)


def fingerprint(value: object) -> str:
    """A SHA-256 that changes when anything that ``value`` can reach does."""
    digest = hashlib.sha256()
    for found, label in _Walk(value):
        said = f"{label} {_contents(found) if _is_data(found) else ''}\0"
        digest.update(said.encode(errors="backslashreplace"))
    return digest.hexdigest()


def reachable(value: object) -> list[object]:
    """All that ``value`` can reach, in an order that is the same in every process."""
    return [found for found, _ in _Walk(value)]


def _is_data(value: Any) -> bool:
    """Whether it is hashed whole, and has no parts to follow."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype != object
    return (
        type(value) in _PLAIN
        or isinstance(value, Path | pd.DataFrame | pd.Series)
        or is_tensor(value)
    )


def _contents(value: Any) -> str:
    if type(value) in _PLAIN:
        return repr(value)
    if isinstance(value, Path):
        if not value.is_file():
            return str(value)
        with value.open("rb") as stream:
            return f"{value} {hashlib.file_digest(stream, 'sha256').hexdigest()}"
    if is_tensor(value):
        dense = value.detach().to_dense()
        parts = [dense.real, dense.imag] if dense.is_complex() else dense
        return f"{value.dtype} {joblib.hash(as_array('A tensor', parts))}"
    return joblib.hash(value)


def _is_installed(file: str | None) -> bool:
    return file is None or file.startswith(_INSTALLED) or "site-packages" in Path(file).parts


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _version(module: str | None) -> str:
    return str(getattr(sys.modules.get(_package(module)), "__dict__", {}).get("__version__", ""))


def _members(owner: object) -> dict[str, object]:
    return {name: value for name, value in vars(owner).items() if name not in _BOOKKEEPING}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of some code, and of the functions that are defined in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _Walk:
    """Each object that a root can reach, with a label that says all but what its parts say."""

    def __init__(self, root: object) -> None:
        self._root = root
        self._home = _package(root.__module__) if isinstance(root, FunctionType) else None

    def __iter__(self) -> Iterator[tuple[object, str]]:
        seen: dict[int, tuple[int, object]] = {}  # it holds each object, so that no id is reused
        waiting = [self._root]
        while waiting:
            value = waiting.pop()
            if id(value) in seen:
                yield None, f"again {seen[id(value)][0]}"
                continue
            if not isinstance(value, (*_PLAIN, tuple, frozenset, CodeType)):
                seen[id(value)] = (len(seen), value)
            label, parts = self._describe(value)
            yield value, f"{type(value).__qualname__} {len(parts)} {label}"
            waiting += reversed(parts)

    def _is_own(self, module: str | None) -> bool:
        """Whether a module is the caller's, and so may be edited while its version stays."""
        if _package(module) == "tabscope":
            return False
        if module == "__main__" or _package(module) == self._home or module not in sys.modules:
            return True
        return not _is_installed(getattr(sys.modules[module], "__file__", None))

    def _describe(self, value: Any) -> tuple[str, list[Any]]:
        """A label, and the parts to walk next."""
        if _is_data(value):
            return "", []
        if type(value) in (list, tuple) or isinstance(value, KeysView | ValuesView | ItemsView):
            return "", list(value)
        if type(value) in (dict, MappingProxyType):
            return "", [part for item in value.items() for part in item]
        if type(value) in (set, frozenset):
            return "", sorted(value, key=repr)
        if isinstance(value, CodeType):
            parts = [value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
            return value.co_code.hex(), parts
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            if self._is_own(value.__name__):
                return value.__name__, [_members(value)]
            return f"{value.__name__} {_version(value.__name__)}", []
        if isinstance(value, type):
            if self._is_own(value.__module__):
                return value.__qualname__, [value.__bases__, _members(value)]
            return f"{value.__module__}.{value.__qualname__} {_version(value.__module__)}", []
        return self._instance(value)

    def _function(self, function: FunctionType) -> tuple[str, list[Any]]:
        parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():  # a decorator keeps the caller's function here
            with suppress(ValueError):  # a variable that has no value yet
                parts.append(cell.cell_contents)
        module = function.__globals__.get("__name__")
        if not self._is_own(module):
            return f"{module}.{function.__qualname__} {_version(module)}", [
                function.__code__,
                *parts,
            ]
        for instruction in _instructions(function.__code__):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                parts.append(function.__globals__.get(instruction.argval))
            elif instruction.opname == "IMPORT_NAME":
                parts += self._imported(instruction.argval, function.__globals__.get("__package__"))
        return function.__name__, [function.__code__, vars(function), *parts]

    def _imported(self, name: str, package: str | None) -> list[ModuleType]:
        """The caller's modules that an import inside a function may mean."""
        found = []
        for full_name in (name, f"{package}.{name}".rstrip(".") if package else ""):
            with suppress(ImportError, ValueError):  # the import did not mean this one
                spec = importlib.util.find_spec(full_name)
                if spec and spec.has_location and not _is_installed(spec.origin):
                    found.append(importlib.import_module(full_name))
        return found

    def _instance(self, value: Any) -> tuple[str, list[Any]]:
        """Any other object, by what pickle would keep of it."""
        if isinstance(value, property):
            return "", [value.fget, value.fset]
        if isinstance(value, cached_property):
            return "", [value.func]
        if isinstance(value, BuiltinFunctionType):
            return value.__qualname__, []
        if isinstance(value, staticmethod | classmethod):
            return "", [value.__func__]
        if "__wrapped__" in getattr(value, "__dict__", {}):  # as functools.cache leaves a function
            return "", [value.__wrapped__]
        reduce = copyreg.dispatch_table.get(type(value), lambda given: given.__reduce_ex__(4))
        try:
            reduced = reduce(value)
        except Exception:  # a lock, a connection or an open file: each refuses in its own way
            return "", [type(value), getattr(value, "__dict__", None)]
        if isinstance(reduced, str):
            return reduced, []
        items = [list(part or ()) for part in reduced[3:5]]
        return "", [type(value), *reduced[:3], *items]

"""Naming a user's own function, so that a run notices when it changes."""

import hashlib
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from uctpt_core.functions import function_name

PREFIX = "function "
DEPTH = 6  # How far to follow the values that a function reads.


def describe_function(function: Callable[..., Any]) -> str:
    """Its name, and a digest of its code and of the values that it reads."""
    digest = hashlib.sha256(repr(_content(function, DEPTH)).encode()).hexdigest()[:8]
    return f"{PREFIX}{function_name(function)} {digest}"


def _content(value: Any, depth: int) -> Any:
    """Plain data that stands for ``value``, with no memory address in it."""
    if isinstance(value, str | bytes | int | float | None):
        return value
    if depth == 0 or isinstance(value, ModuleType | type):
        return None
    if hasattr(value, "tolist"):  # a tensor or an array
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(repr(_content(item, depth - 1)) for item in value)
    return [_content(part, depth - 1) for part in _parts(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    if isinstance(value, partial):
        return [value.func, *value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, FunctionType):
        read = [value.__globals__.get(name) for name in _names(value.__code__)]
        closed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *read, *closed]
    return [function_name(value), getattr(value, "__dict__", None)]


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]

"""An option's value in the other ways that people write it, in Python or on the command line."""

import os
from collections.abc import Mapping
from typing import Any


def as_tuple(value: Any) -> Any:
    """Accept one value, a list, or the command line's "a,b"."""
    if isinstance(value, str):
        return tuple(part.strip() for part in value.split(",") if part.strip() not in ("", "none"))
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def as_optional(value: Any) -> Any:
    """Accept a path, and the command line's "none"."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, str) and value.lower() in ("", "none") else value


def as_pairs(value: Any) -> Any:
    """Accept a dictionary, in which one sentence needs no list around it."""
    if not isinstance(value, Mapping):
        return () if value is None else value
    return [(name, [texts] if isinstance(texts, str) else texts) for name, texts in value.items()]

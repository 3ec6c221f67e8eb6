"""From what ``run`` is asked for to one row of settings for each label."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from uctpt_core.errors import InputError, unknown
from uctpt_core.method.functions import describe_function, function_name
from uctpt_core.method.options import PromptOptions
from uctpt_core.method.settings import Settings

Variant = dict[str, Any]  # {"method": name, **options}
Methods = Sequence[str] | Mapping[str, Mapping[str, Any]]


def variants_of(methods: Methods, sweep: Mapping[str, Iterable[Any]] | None) -> dict[str, Variant]:
    """Each label's method and options, once for every combination of the values in ``sweep``."""
    if not methods:
        raise InputError("Name at least one method.")
    if not isinstance(methods, Mapping):
        methods = {name: {} for name in ([methods] if isinstance(methods, str) else methods)}
    values = {option: _values(option, given) for option, given in (sweep or {}).items()}
    rows = {}
    for label, own in methods.items():
        variant = {"method": label, **own}
        # Zero-shot reads nothing but its prompt, so one row of it serves any other sweep.
        is_zero_shot = variant["method"] == "zero-shot"
        swept = [name for name in values if not is_zero_shot or name in PromptOptions.model_fields]
        if both := set(swept) & set(own):
            raise InputError(f"{label} sets {both.pop()}, which is also swept.")
        for combination in product(*(values[name] for name in swept)):
            changes = dict(zip(swept, combination, strict=True))
            name = " ".join([label, *(_named(option, value) for option, value in changes.items())])
            if name in rows:
                raise InputError(f"The sweep has the row {name!r} twice.")
            rows[name] = variant | changes
    return rows


def _values(option: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not values:
        raise InputError(f"A sweep needs a list of values for {option}; got {given!r}.")
    return values


def _named(option: str, value: Any) -> str:
    """``option=value``, spelled the same whether the value came as text or as a number."""
    if option not in Settings.model_fields:
        raise unknown("option", option, Settings.model_fields)
    parts = value if isinstance(value, list | tuple) else [value]
    return f"{option}={'+'.join(map(_spelled, parts)) or 'none'}"


def _spelled(value: Any) -> str:
    if isinstance(value, partial):
        arguments = [
            *map(_spelled, value.args),
            *(f"{k}={_spelled(v)}" for k, v in value.keywords.items()),
        ]
        return f"{_spelled(value.func)}({','.join(arguments)})"
    if callable(value):  # Every lambda has the same name, so it needs its digest too.
        is_lambda = function_name(value) == "<lambda>"
        return describe_function(value).split(maxsplit=1)[1] if is_lambda else function_name(value)
    if isinstance(value, Mapping):
        return f"{zlib.crc32(repr(value).encode()):08x}"
    try:
        return f"{float(str(value)):.12g}"
    except ValueError:
        return str(value)

"""From what ``run`` is asked for to one row of settings for each label."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from uctpt_core.classifier import settings_for
from uctpt_core.data.dataset import SET_BY_THE_DATASET, Dataset
from uctpt_core.errors import InputError, unknown
from uctpt_core.functions import spelled_value
from uctpt_core.method.presets import METHODS, ZERO_SHOT_READS
from uctpt_core.method.settings import Settings
from uctpt_core.models.model import Model

OF_A_METHOD = {"objective", "regularisers", "prediction"}
Methods = Sequence[str] | Mapping[str, Mapping[str, Any]]  # or {label: {"method": name, **options}}


def settings_of_rows(
    model: Model,
    dataset: Dataset,
    methods: Methods,
    sweep: Mapping[str, Iterable[Any]],
    options: Mapping[str, Any],
) -> dict[str, Settings]:
    """Each label's settings, once for every combination of the values in ``sweep``.

    From weakest to strongest: the model's defaults, the dataset's, what the method states, the
    ``options`` for all methods, and the row's own.
    """
    if not methods:
        raise InputError("Name at least one method.")
    if both := set(sweep) & set(options):
        raise InputError(f"{both.pop()} is both set and swept.")
    if not isinstance(methods, Mapping):
        methods = {name: {} for name in ([methods] if isinstance(methods, str) else methods)}
    values = {option: _values(option, given) for option, given in sweep.items()}
    protocol = {name: getattr(dataset, name) for name in SET_BY_THE_DATASET}
    rows = {}
    for label, variant in methods.items():
        own = dict(variant)
        method = own.pop("method", label)
        shared, swept = dict(options), list(values)
        # Zero-shot with a part replaced is a method of the user's. Otherwise it is the baseline.
        replaced = OF_A_METHOD & {*own, *(options if len(methods) == 1 else ())}
        if method == "zero-shot" and not replaced:
            shared = {name: shared[name] for name in shared if name in ZERO_SHOT_READS}
            swept = [name for name in swept if name in ZERO_SHOT_READS]
        if both := set(swept) & set(own):
            raise InputError(f"{label} sets {both.pop()}, which is also swept.")
        for combination in product(*(values[name] for name in swept)):
            changes = dict(zip(swept, combination, strict=True))
            name = " ".join([label, *(_named(o, value, values[o]) for o, value in changes.items())])
            if name in rows:
                raise InputError(f"The sweep has the row {name!r} twice.")
            stated = protocol | METHODS.get(method, {}) | shared | own | changes
            rows[name] = settings_for(model, method, **stated)
    return rows


def _values(option: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not values:
        raise InputError(f"A sweep needs a list of values for {option}; got {given!r}.")
    return values


def _named(option: str, value: Any, among: list[Any]) -> str:
    """``option=value``, as a row's name has it."""
    if option not in Settings.model_fields:
        raise unknown("option", option, Settings.model_fields)
    if isinstance(value, Mapping):
        return f"{option}={zlib.crc32(repr(value).encode()):08x}"
    parts = value if isinstance(value, list | tuple) else [value]
    text = "+".join(map(spelled_value, parts)) or "none"
    # Every lambda has the same name, so it needs its place too.
    return f"{option}={text} {among.index(value) + 1}" if "<lambda>" in text else f"{option}={text}"

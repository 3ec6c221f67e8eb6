"""From what ``run`` is asked for to one row of settings for each label."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import product
from typing import Any

from uctpt_core.classifier import settings_for
from uctpt_core.data.dataset import SET_BY_THE_DATASET, Dataset
from uctpt_core.errors import InputError
from uctpt_core.evaluation.behaviour import mark_frozen_modules
from uctpt_core.functions import spelled_value
from uctpt_core.method.presets import METHODS, ZERO_SHOT_READS
from uctpt_core.method.settings import Settings
from uctpt_core.models.model import Model

OF_A_METHOD = {"objective", "regularisers", "prediction"}
Methods = Sequence[str] | Mapping[str, Mapping[str, Any]]  # or {label: {"method": name, **options}}


def settings_of_rows(
    model: Model, dataset: Dataset, rows: Mapping[str, tuple[str, dict[str, Any]]]
) -> dict[str, Settings]:
    """The settings of each of :func:`rows_of`.

    From weakest to strongest: the model's defaults, the dataset's, the method's, and the user's.
    """
    protocol, found = {name: getattr(dataset, name) for name in SET_BY_THE_DATASET}, {}
    for label, (method, options) in rows.items():
        settings = settings_for(model, method, **protocol | METHODS.get(method, {}) | options)
        # Each row starts with a memory of its own, and the caller's stays as it is.
        found[label] = deepcopy(settings) if settings.depends_on_order else settings
        mark_frozen_modules(found[label], model, len(dataset.classes))
    return found


def rows_of(
    methods: Methods, sweep: Mapping[str, Iterable[Any]], options: Mapping[str, Any]
) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each row's method and the user's options for it, once for every combination in ``sweep``."""
    if not methods:
        raise InputError("Name at least one method.")
    if both := set(sweep) & set(options):
        raise InputError(f"{both.pop()} is both set and swept.")
    labelled, rows = _labelled(methods), {}
    values = {option: _values(option, given) for option, given in sweep.items()}
    for label, variant in labelled.items():
        shared, own = _for_all_and_for(label, labelled, options)
        swept, own_swept = _for_all_and_for(label, labelled, values)
        own = dict(variant) | own
        method = own.pop("method", label)
        # Zero-shot with a part replaced is a method of the user's. Otherwise it is the baseline.
        replaced = OF_A_METHOD & {*own, *own_swept, *(shared if len(labelled) == 1 else ())}
        if method == "zero-shot" and not replaced:
            shared = {name: shared[name] for name in shared if name in ZERO_SHOT_READS}
            swept = {name: swept[name] for name in swept if name in ZERO_SHOT_READS}
        swept |= own_swept
        if both := set(swept) & set(own):
            raise InputError(f"{label} sets {both.pop()}, which is also swept.")
        for combination in product(*swept.values()):
            changes = dict(zip(swept, combination, strict=True))
            name = " ".join([label, *(_named(o, value, swept[o]) for o, value in changes.items())])
            if name in rows:
                raise InputError(f"The sweep has the row {name!r} twice.")
            rows[name] = method, shared | own | changes
    return rows


def _labelled(methods: Methods) -> Mapping[str, Mapping[str, Any]]:
    """``["tpt", "ours=tpt"]`` as a dictionary of labels."""
    if isinstance(methods, Mapping):
        return methods
    labelled: dict[str, dict[str, str]] = {}
    for text in [methods] if isinstance(methods, str) else methods:
        label, _, method = (part.strip() for part in text.partition("="))
        variant = {"method": method or label}
        if not label or labelled.setdefault(label, variant) != variant:
            raise InputError(f"Each method needs a name of its own; got {text!r}.")
    return labelled


def _for_all_and_for(
    label: str, labels: Iterable[str], given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that are for all methods, and those that are written ``label.option``."""
    for_all, own = {}, {}
    for key, value in given.items():
        owner = max((one for one in labels if key.startswith(f"{one}.")), key=len, default=None)
        if owner is None:
            for_all[key.replace("-", "_")] = value
        elif owner == label:
            own[key.removeprefix(f"{label}.").replace("-", "_")] = value
    return for_all, own


def _values(option: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not values:
        raise InputError(f"A sweep needs a list of values for {option}; got {given!r}.")
    return values


def _named(option: str, value: Any, among: list[Any]) -> str:
    """``option=value``, as a row's name has it."""
    option = option.rpartition(".")[2]
    if isinstance(value, Mapping):
        return f"{option}={zlib.crc32(repr(value).encode()):08x}"
    parts = value if isinstance(value, list | tuple) else [value]
    text = "+".join(map(spelled_value, parts)) or "none"
    # Every lambda has the same name, so it needs its place too.
    return f"{option}={text} {among.index(value) + 1}" if "<lambda>" in text else f"{option}={text}"

"""A run's ``run.json``: reading it, and telling whether two runs' rows may be mixed."""

import json
import math
import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from uctpt_core.data.dataset import Dataset
from uctpt_core.data.digest import digest_of
from uctpt_core.errors import InputError, first_line
from uctpt_core.functions import PREFIX
from uctpt_core.method.presets import ZERO_SHOT_READS, preset
from uctpt_core.method.settings import Settings

FORMAT = 1
MANIFEST = "run.json"
ROUNDING = 2e-4


class _Dataset(BaseModel):
    name: str
    source: str | None
    size: int
    classes: list[str] = Field(min_length=1)


class _Model(BaseModel):
    name: str
    label: str
    fingerprint: str


class _Method(BaseModel):
    settings: dict[str, Any]
    random_mapper: bool
    checkpoint_sha256: str | None


class _Environment(BaseModel):
    device: str
    hardware: str


class _Manifest(BaseModel):
    """The keys that every run of format 1 has. Later releases may add others."""

    dataset: _Dataset
    model: _Model
    precision: str
    seed: int
    subset_seed: int
    keep: list[str]
    environments: list[_Environment] = Field(min_length=1)
    skipped: dict[str, str]
    methods: dict[str, _Method] = Field(min_length=1)


def read_manifest(folder: Path) -> dict[str, Any]:
    """A run's settings, if this version can read its format."""
    file = folder / MANIFEST
    try:
        manifest = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file}: {first_line(error)}") from error
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if version != FORMAT:
        raise InputError(f"{folder} has record format {version}; this version reads {FORMAT}.")
    try:
        _Manifest.model_validate(manifest)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise InputError(f"{file} is damaged at {key}: {problem['msg']}.") from None
    return manifest


def stored_precision(folder: Path) -> str | None:
    """The precision of the run in ``folder``, if there is one. Resuming it needs the same."""
    return read_manifest(folder)["precision"] if (folder / MANIFEST).is_file() else None


def split_of(manifest: dict[str, Any]) -> str:
    """A run that names no split took the test images, where its data had any."""
    source = manifest["dataset"]["source"]
    was_divided = source is None or source.lower().endswith(".json")
    return manifest["dataset"].get("split", "test" if was_divided else "all")


def settings_of(entry: dict[str, Any]) -> dict[str, Any]:
    """A stored method's options. One that was added since the run was made had its default."""
    settings = Settings().describe() | entry["settings"]
    if not is_zero_shot(entry):
        return settings
    return preset("zero-shot").describe() | {name: settings[name] for name in ZERO_SHOT_READS}


def is_zero_shot(entry: dict[str, Any]) -> bool:
    """Whether a stored method is the model as it stands, whatever the row is called."""
    untouched = {
        "objective": "none",
        "regularisers": [],
        "prediction": "plain",
        "injection": "none",
    }
    return all(entry["settings"].get(name) == value for name, value in untouched.items())


def same_functions(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two stored methods' own functions have the same arguments and the same answers.

    Where they have not both answered the same inputs, their names must do.
    """
    a, b = first.get("behaviour"), second.get("behaviour")
    ours, theirs = (functions_in(entry) for entry in (first, second))
    if a and b and a["classes"] == b["classes"]:
        arguments = [[name.partition("(")[2] for name in names] for names in (ours, theirs)]
        return arguments[0] == arguments[1] and same_answers(a["answers"], b["answers"])
    if ("behaviour" in first) == ("behaviour" in second):
        return ours == theirs
    # Earlier releases stored a digest in place of any arguments, and had no name for a partial.
    names = [[re.split("[( ]", name)[0] for name in names] for names in (ours, theirs)]
    pairs = zip_longest(*names)
    return all(x == y or (x and y and "partial" in (x, y)) for x, y in pairs)


def functions_in(entry: dict[str, Any]) -> list[str]:
    """The names of the user's functions in a stored method."""
    settings = entry["settings"]
    parts = [settings.get(role) for role in ("gate", "objective", "prediction")]
    names = [str(part) for part in (*parts, *settings.get("regularisers", ()))]
    return [name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)]


def same_answers(first: list[list[float]], second: list[list[float]]) -> bool:
    """Whether they differ by no more than another machine's rounding would make them."""
    return len(first) == len(second) and all(
        math.dist(a, b) <= ROUNDING * math.hypot(*a) for a, b in zip(first, second, strict=True)
    )


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """What a run stores of its dataset."""
    return {
        "name": dataset.name,
        "source": dataset.source,
        "split": dataset.split,
        "in_memory": dataset.fetch is not None,
        "encoding": dataset.encoding,
        "size": dataset.full_size or len(dataset.items),
        "classes": list(dataset.classes),
        "digest": digest_of(dataset),
    }


def check_same_settings(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Refuse to add the rows that ``wanted`` describes to a run that was made otherwise."""
    if found := differences(stored, wanted):
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(found)}. "
            "Use the same settings, another name for the method, or another --out."
        )


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """What would make the two runs' rows incomparable, in words."""
    old, new = _identity(stored), _identity(wanted)
    if "split" not in stored["dataset"] and new["split"] == "all":
        del old["split"]  # A Dataset made by hand has no source, and was never a test split.
    changed = [key for key in old if key in new and nameless(old[key]) != nameless(new[key])]
    for facts, run in ((old, stored), (new, wanted)):
        facts["model"] = f"{run['model']['name']} (weights {facts['model'][:8]})"
    found = [f"{key} was {old[key]!r:.80}, now {new[key]!r:.80}" for key in changed[:4]]
    for method, entry in wanted["methods"].items():
        if not changed and not same_functions(was := stored["methods"].get(method, entry), entry):
            names = (", ".join(functions_in(one)) for one in (was, entry))
            found.append(
                f"a function of {method} now computes something else ({' then '.join(names)})"
            )
    return found


def nameless(value: Any) -> Any:
    """An option's value with every function alike, for ``same_functions`` to tell apart."""
    if isinstance(value, list):
        return [nameless(part) for part in value]
    return PREFIX if str(value).startswith(PREFIX) else value


def _identity(run: dict[str, Any]) -> dict[str, Any]:
    classes = run["dataset"]["classes"]
    facts = {
        "dataset": run["dataset"]["name"],
        "split": split_of(run),
        "number of classes": len(classes),
    }
    for index, name in enumerate(classes):
        facts[f"class {index}"] = name
    facts["model"] = run["model"]["fingerprint"]
    for key in ("precision", "seed", "subset_seed", "keep"):
        facts[key] = run[key]
    facts |= run.get("preprocessing", {})  # Older runs did not store it.
    for method, entry in run["methods"].items():
        facts[f"imported file of {method}"] = entry.get("imported")
        # A checkpoint is known by its content, so that it may move.
        for key, value in (settings_of(entry) | {"checkpoint": entry["checkpoint_sha256"]}).items():
            facts[f"{key} of {method}"] = value
    return facts

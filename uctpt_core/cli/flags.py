"""From the text of the command line's flags to values, checked before any model is loaded."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from uctpt_core.data.classlists import read_class_list
from uctpt_core.data.textfiles import read_json
from uctpt_core.errors import InputError, first_line, unknown
from uctpt_core.method.presets import preset
from uctpt_core.report.typesetting import Latex

TAKE_FUNCTIONS = ("gate", "objective", "prediction", "regularisers")


def comma_list(text: str) -> list[str]:
    """The parts of "a, b"."""
    return [part.strip() for part in text.split(",") if part.strip()]


def classes_of(given: Namespace) -> Any:
    """The list or dictionary from ``--classes`` or ``--classes-file``; None without either."""
    if given.classes_file:
        return read_class_list(given.classes_file, given.encoding)
    if given.classes is None:
        return None
    return next(csv.reader([given.classes.replace("\n", " ")], skipinitialspace=True), [])


def seeds_of(given: Namespace) -> list[int]:
    """The seeds of ``--seeds``, or the one of ``--seed``."""
    if given.seeds is None:
        return [given.seed]
    parts = comma_list(given.seeds)
    if given.seed or not parts or not all(map(str.isdecimal, parts)):
        raise InputError("--seeds takes whole numbers such as 0,1,2, in place of --seed.")
    return list(dict.fromkeys(map(int, parts)))


def options_of(given: Namespace, method: str | None = None) -> dict[str, Any]:
    """The method options among the flags. A command that takes one ``method`` gets its own."""
    flags = {name: getattr(given, name, None) for name in ("views", "template", "checkpoint")}
    options = {name: value for name, value in flags.items() if value is not None}
    if len(options.get("template", ())) == 1:
        options["template"] = options["template"][0]
    for key, text in _pairs("--set", given.set).items():
        if key in ("device", "precision"):
            setattr(given, key, text)
        elif key in options and given.command != "bench":  # There --views has a default.
            raise InputError(f"{key} is given twice, by --{key} and by --set.")
        else:
            options[key] = _value(key, text, getattr(given, "encoding", None))
    if method is not None:
        own = [key for key in options if key.startswith(f"{method}.")]
        options |= {key.removeprefix(f"{method}."): options.pop(key) for key in own}
        preset(method, **options)
    return options


def sweep_of(given: Namespace) -> dict[str, list[Any]]:
    """Each swept option's values."""
    return {
        key: [_value(key, part, given.encoding) for part in comma_list(text)]
        for key, text in _pairs("--sweep", given.sweep).items()
    }


def rows_chosen(given: Namespace, known: Collection[str]) -> dict[str, str | None] | None:
    """The rows of ``report --methods``, each with its new name if it has one."""
    if given.methods is None:
        return None
    chosen: dict[str, str | None] = {}
    for text in next(csv.reader([given.methods], skipinitialspace=True), []):
        # A swept row's own name has a "=" too.
        rows = [row for row in known if text == row or text.startswith(f"{row}=")]
        row = max(rows, key=len, default=text)
        name = text[len(row) + 1 :]
        chosen[row] = Latex(name) if given.raw_names and name else name or None
    return chosen


def files_named(given: Namespace) -> Iterator[Path]:
    """Every file that the flags may name as an input: class lists, weights, code and the like."""
    texts = [given.checkpoint, given.model.partition(":")[2]]
    for pair in [*given.set, *getattr(given, "sweep", [])]:
        for part in comma_list(pair.partition("=")[2]):
            texts += [part, part.rpartition(":")[0]]
    for path in [given.classes_file, *(Path(text).expanduser() for text in texts if text)]:
        if path:
            yield from path.iterdir() if path.is_dir() else [path]


def _pairs(flag: str, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        label, dot, name = key.strip().rpartition(".")  # A method's name keeps its hyphens.
        key = label + dot + name.replace("-", "_")
        if not equals:
            raise InputError(f"{flag} takes KEY=VALUE; got {text!r}.")
        if key in pairs:
            raise InputError(f"{flag} has {key} twice. To try several values: --sweep {key}=A,B.")
        pairs[key] = value
    return pairs


def _value(key: str, text: str, encoding: str | None) -> Any:
    """Only here, in what the user has typed, does text become code. Never in a stored run."""
    *before, key = key.split(".")
    if before and before[-1] in TAKE_FUNCTIONS:  # An argument of a function: 0.5, true, or text.
        try:
            return json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            return text
    if key == "descriptions":
        return read_json(Path(text).expanduser(), encoding)
    if key not in TAKE_FUNCTIONS or ".py" not in text:
        return text
    parts = [_function(part) if ".py" in part else part for part in comma_list(text)]
    return parts if len(parts) > 1 else parts[0]


def _function(reference: str) -> Any:
    """The function that "my.py:name" refers to."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Name a function as FILE.py:NAME; got {reference!r}.")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    defined = _run_file(path.resolve(), path.read_bytes())
    if not callable(defined.get(name)):
        raise unknown(f"function in {file}:", name, [n for n, f in defined.items() if callable(f)])
    return defined[name]


@cache
def _run_file(path: Path, source: bytes) -> dict[str, Any]:
    """What a file defines. It is compiled afresh, as a cached copy could hide a quick edit."""
    module = ModuleType(f"uctpt_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # A dataclass looks its module up there.
    sys.path.append(str(path.parent))  # So that it can import the files beside it.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"{path} failed with {type(error).__name__}: {first_line(error)}"
        ) from error
    return vars(module)

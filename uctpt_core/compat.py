"""What exists only for programs written against earlier releases. The library uses none of it.

An import hook gives a module that has moved under its old path too. And as a module loads, it
gives back the names that have left it. The keys of the tables start after ``uctpt_core.``.
"""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from typing import Any


def _all_in(place: str, names: str, old: str = "") -> dict[str, str]:
    return {old + name: place + name for name in names.split()}


MOVED_PACKAGES = ("bench", "study")
MOVED_MODULES = {
    **_all_in("uctpt_core.engine.", "adapt linearised loss point sensitivity weighing", "method."),
    **_all_in("uctpt_book.bench.", "baseline cases meters suite workload", "bench."),
    **_all_in("uctpt_book.", "blocks display experiments", "study."),
    **_all_in("uctpt_book.", "published recording rehearsal verdicts", "study."),
    **_all_in("uctpt_book.compat.", "agreement book claims costs coverage", "study."),
    **_all_in("uctpt_book.compat.", "effects findings plots", "study."),
    **_all_in("uctpt_book.", "display published", "report."),
    **_all_in("uctpt_book.compat.", "plots results", "report."),
    "commands": "uctpt_core.cli.commands",
    "method.functions": "uctpt_core.functions",
    "models.prompted": "uctpt_core.engine.prompted",
}
_OPTION_TYPES = "Function Uncertainty GateName RegulariserName Many Maybe Count Size Share"
# For a module of today, where each name that it has lost is now.
MOVED_NAMES = {
    "classifier": {},  # These have old members; see below.
    "engine.outcome": {},
    "functions": {},
    "method.uncertainty": {},
    "cli.commands": _all_in("uctpt_book.commands:", "record bench"),
    "data.textfiles": _all_in(
        "uctpt_core.data.classlists:", "NAME_HEADERS ID_HEADERS read_class_list"
    ),
    "engine.linearised": {"Tape": "uctpt_core.engine.tangents:TangentRules"},
    "engine.point": {
        "T": "uctpt_core.engine.sharing:Value",
        "Towers": "uctpt_core.engine.prompted:PromptedModel",
        "remember": "uctpt_core.engine.sharing:remember",
    },
    "evaluation.metrics": _all_in(
        "uctpt_book.simulation:", "RESAMPLES resample_counts resampled interval"
    ),
    "evaluation.records": {"FORMAT": "uctpt_core.evaluation.manifest:FORMAT"},
    "evaluation.runner": {"LIBRARIES": "uctpt_core.evaluation.describing:LIBRARIES"},
    "evaluation.writer": {"differences": "uctpt_core.evaluation.manifest:differences"},
    "method.settings": _all_in("uctpt_core.method.options:", _OPTION_TYPES),
    "models.hardware": {"FULL": "uctpt_core.errors:FULL"},
    "report.tables": {
        "mean_text": "uctpt_book.means:mean_text",
        "report_text": "uctpt_core.report.text:report_text",
        "scores_of": "uctpt_book.results:scores_of",
    },
}


def _add_old_members(module: Any) -> None:
    """What classes and functions of today no longer offer by themselves."""
    match module.__name__.removeprefix("uctpt_core."):
        case "classifier":
            module.Panel.save_state, module.Panel.restore_state = _save_state, _restore_state
        case "method.uncertainty":
            module.RunningRange.save, module.RunningRange.restore = _save_range, _restore_range
        case "engine.outcome":
            module.Outcome.view_logits = property(lambda outcome: outcome.view_logits_before)
        case "functions":
            module.DEPTH = 6
        case "evaluation.metrics":
            np, risk = module.np, module.risk_by_coverage
            module.Scores.errors = property(
                lambda s: np.equal.outer(s.labels, range(s.logits.shape[1])) - s.probabilities
            )
            module.risk_by_coverage = wraps(risk)(
                lambda scores, row=None: risk(scores if row is None else _resample(scores, row))
            )
            for name, metric in module.ALL_METRICS.items():
                for table in (vars(module), module.METRICS, module.ALL_METRICS):
                    if name in table:
                        table[name] = _with_counts(metric)


def _save_range(self: Any) -> list[float] | None:
    return None if self.bounds is None else self.bounds.tolist()


def _restore_range(self: Any, saved: Any, device: Any) -> None:
    self.bounds = None if saved is None else import_module("torch").tensor(saved, device=device)


def _save_state(self: Any, method: str) -> list[float] | None:
    return _save_range(self.memory[method].running)


def _restore_state(self: Any, method: str, saved: Any) -> None:
    _restore_range(self.memory[method].running, saved, self.model.hardware.device)


def _with_counts(metric: Callable[[Any], float]) -> Callable[..., Any]:
    """A metric once took how often each image occurs in R resamples, [R, n], and gave R values."""
    import numpy as np

    @wraps(metric)
    def either_way(scores: Any, counts: Any = None) -> Any:
        if counts is None:
            return metric(scores)
        return np.array([metric(_resample(scores, row)) for row in counts])

    return either_way


def _resample(scores: Any, counts: Any) -> Any:
    return scores.take([image for image, count in enumerate(counts) for _ in range(int(count))])


class OldImports(MetaPathFinder, Loader):
    """Answers Python's import system for the modules in the tables above."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "uctpt_core":
            return None
        if inner in MOVED_MODULES or inner in MOVED_PACKAGES:
            return ModuleSpec(name, self, is_package=inner in MOVED_PACKAGES)
        spec = PathFinder.find_spec(name, path) if inner in MOVED_NAMES else None
        if spec and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
        return spec

    def exec_module(self, module: Any) -> None:
        if new := MOVED_MODULES.get(module.__name__.removeprefix("uctpt_core.")):
            sys.modules[module.__name__] = import_module(new)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        moved = MOVED_NAMES[module.__name__.removeprefix("uctpt_core.")]

        def old_name(name: str) -> Any:
            if name not in moved:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return resolve_name(moved[name])

        module.__getattr__ = old_name
        _add_old_members(module)

"""Import paths of earlier releases, each of which now gives the module in its new place."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "uctpt_core.method.adapt": "uctpt_core.engine.adapt",
    "uctpt_core.method.linearised": "uctpt_core.engine.linearised",
    "uctpt_core.method.loss": "uctpt_core.engine.loss",
    "uctpt_core.method.point": "uctpt_core.engine.point",
    "uctpt_core.method.sensitivity": "uctpt_core.engine.sensitivity",
    "uctpt_core.method.weighing": "uctpt_core.engine.weighing",
    "uctpt_core.models.prompted": "uctpt_core.engine.prompted",
    "uctpt_core.report.display": "uctpt_core.study.display",
    "uctpt_core.report.plots": "uctpt_core.study.plots",
    "uctpt_core.report.published": "uctpt_core.study.published",
}


class MovedModules(MetaPathFinder, Loader):
    """Answers Python's import system for the names in ``MOVED``."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])

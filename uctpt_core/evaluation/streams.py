"""Methods with memory in a run: the order in which they see the images, and going on from a stop.

A method's memory lies in ``memory/<method>/<rows>.safetensors``. It is written before those rows
are, and the one before it is deleted after them, so whatever rows a kill leaves have theirs.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from uctpt_core.classifier import Panel
from uctpt_core.data.dataset import Item
from uctpt_core.engine.memory import Memory, Snapshot
from uctpt_core.errors import InputError, first_line
from uctpt_core.evaluation.records import RUNNING_RANGE, Run
from uctpt_core.seeds import stream


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """An order that says nothing of the labels, as a sorted or a balanced one would."""
    return sorted(items, key=lambda item: stream(seed, "stream", item.path).random())


def began_unshuffled(run: Run, method: str) -> bool:
    """Whether an earlier release began this method's running normalisation, in balanced order."""
    entry = run.manifest["methods"].get(method)
    return bool(entry and run.has_memory(method) and "order" not in entry)


class Stream:
    """One method's place in the ``order`` of the images. It has ``passed`` so many, for good."""

    def __init__(self, folder: Path, method: str, memory: Memory, order: Sequence[Item]) -> None:
        self.folder = folder / "memory" / _digest([method])
        self.method, self.memory = method, memory
        self.order, self.passed, self.rows = [item.path for item in order], 0, 0

    def resume(self, run: Run) -> None:
        """Take up the memory and the place that the run's stored rows left."""
        stored = run.records(self.method, [RUNNING_RANGE]).set_index("path")[RUNNING_RANGE]
        self.rows, file = len(stored), self.folder / f"{len(stored)}.safetensors"
        if stored.empty:
            return
        if set(self.order) <= {*stored.index, *run.manifest["skipped"]}:
            self.passed = len(self.order)
        elif began_unshuffled(run, self.method) and not file.exists():
            last = [path for path in self.order if path in stored.index][-1]
            self.passed = self.order.index(last) + 1
            self.memory.running.bounds = torch.tensor(stored[last], device=self.memory.device)
        else:
            self._load(file)

    def advance(self, place: int) -> tuple[Path, tuple[str, Callable[[], bytes]]]:
        """Note a row for the image at ``place``. Returns the file that must be stored with it."""
        self.passed, self.rows = place + 1, self.rows + 1
        layout, tensors = self.memory.snapshot()

        def content() -> bytes:
            facts = {"layout": layout, "passed": place + 1}
            facts["order"] = _digest(self.order[: place + 1])
            return save(
                {name: t.cpu() for name, t in tensors.items()}, {"uctpt": json.dumps(facts)}
            )

        return self.folder, (f"{self.rows}.safetensors", content)

    def _load(self, file: Path) -> None:
        try:
            with safe_open(file, "pt") as saved:
                facts: dict[str, Any] = json.loads(saved.metadata()["uctpt"])
                tensors = {name: saved.get_tensor(name) for name in saved.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.method} cannot go on without its memory ({first_line(error)}). "
                "Use another name for it, or another --out."
            ) from error
        if facts["order"] != _digest(self.order[: facts["passed"]]):
            raise InputError(
                f"{self.method} learns from earlier images, and another --limit or other images "
                "would change the order that it has already seen. Use another --out."
            )
        self.passed = facts["passed"]
        self.memory.restore(Snapshot(facts["layout"], tensors))


def _digest(names: list[str]) -> str:
    return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]


def streams_of(
    panel: Panel, folder: Path, stored: Run | None, items: list[Item]
) -> tuple[list[Item], dict[str, Stream]]:
    """The order in which to take ``items``, and the place in it of each method with memory."""
    names = [name for name, settings in panel.methods.items() if settings.depends_on_order]
    unshuffled = [name for name in names if stored and began_unshuffled(stored, name)]
    if unshuffled and unshuffled != names:
        raise InputError(f"{unshuffled[0]} began in an order of its own: go on with it alone.")
    order = shuffled(items, panel.seed) if names and not unshuffled else items
    streams = {name: Stream(folder, name, panel.memory[name], order) for name in names}
    for own in streams.values():
        if stored and own.method in stored.methods:
            own.resume(stored)
    return order, streams

"""Runs side by side: which of them are one dataset, and the images that they are compared on.

Every table over several runs, the book's too, starts from this.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from uctpt_core.data.catalogue import DATASETS
from uctpt_core.evaluation.records import Run


@dataclass
class Lineup:
    """Runs with one column name are seeds of one dataset; columns count alike in an average."""

    runs: list[Run]
    chosen: Collection[str] | None = field(default=None, kw_only=True)  # methods; by default all

    def compared(self, stored: set[str]) -> set[str]:
        """Which methods are compared, in a run that has rows of the ``stored`` ones."""
        return stored if self.chosen is None else stored & set(self.chosen)

    @cached_property
    def columns(self) -> list[str]:
        """Each run's dataset, with its split unless that is the test, and a mark for a namesake."""
        names = []
        namesakes: dict[str, list[dict[str, Any]]] = {}
        for run in self.runs:
            dataset = run.manifest["dataset"]
            name = dataset["name"] + ("" if run.split in ("test", "all") else f" ({run.split})")
            known = namesakes.setdefault(name, [])
            known.append(dataset)
            place = next(at for at, other in enumerate(known) if _same_dataset(dataset, other))
            if place < len(known) - 1:
                known.pop()
            names.append(f"{name} #{place + 1}" if place else name)
        return names

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each column's name as the papers print it, if it is one of their datasets."""
        titles = {}
        for column, run in zip(self.columns, self.runs, strict=True):
            dataset, name = run.manifest["dataset"], run.manifest["dataset"]["name"]
            is_theirs = name in DATASETS and not (dataset["source"] or dataset.get("in_memory"))
            titles[column] = column.replace(name, DATASETS[name].title, 1) if is_theirs else column
        return titles

    @cached_property
    def paths(self) -> list[set[str]]:
        """For each run, the images that every method has, in all runs on its column and subset."""
        seeds = [run.manifest["subset_seed"] for run in self.runs]
        subsets = list(zip(self.columns, seeds, strict=True))
        shared: dict[tuple[str, int], set[str]] = {}
        for run, subset in zip(self.runs, subsets, strict=True):
            index = run.records(columns=[])
            for method in self.compared(set(index.method)):
                paths = set(index.path[index.method == method])
                shared[subset] = shared.get(subset, paths) & paths
        return [shared.get(subset, set()) for subset in subsets]


def _same_dataset(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """A run of an earlier release has no digest, and is known by the rest."""
    keys = {"classes", "size", "source", "digest"} & first.keys() & second.keys()
    return all(first[key] == second[key] for key in keys)

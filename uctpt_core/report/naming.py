"""What a table over several runs calls its rows, and what its caption says was run.

Both read a frame with a row for each ``run`` and method, which is its ``key`` in that run.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from uctpt_core.data.dataset import SET_BY_THE_DATASET
from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.manifest import functions_in, nameless, same_functions, settings_of
from uctpt_core.evaluation.records import Run
from uctpt_core.report.tables import DAGGER, hardware_of, options_text, spelled
from uctpt_core.report.typesetting import printed

Choice = Sequence[str] | Mapping[str, str | None] | None


def chosen_names(runs: list[Run], methods: Choice) -> dict[str, str]:
    """The methods to show, in order, each with the name to print."""
    known = list(dict.fromkeys(method for run in runs for method in run.methods))
    wanted = [methods] if isinstance(methods, str) else methods or known
    for method in wanted:
        if method not in known:
            raise unknown("method", method, known)
    given = methods if isinstance(methods, Mapping) else {}
    names = {method: given.get(method) or printed(method) for method in wanted}
    if given and len(set(names.values())) < len(names):
        raise InputError("Two methods would be printed under one name. Give each its own.")
    return names


def row_names(frame: pd.DataFrame) -> pd.Series:
    """Each method's name, with whatever differs between the runs that have it."""
    names = pd.Series("", frame.index, dtype=object)
    several_models = len({run.manifest["model"]["label"] for run in frame.run}) > 1
    for key, own in frame.groupby("key"):
        facts = pd.DataFrame([_facts(run, key, list(own.run)) for run in own.run], own.index)
        if facts.model.nunique() == facts.weights.nunique():  # The name tells them apart.
            facts = facts.drop(columns="weights")
        differing = []
        for name, values in facts.items():
            # One λ for ImageNet-A and another for Pets is one method under the papers' protocol.
            groups = own.dataset if name in SET_BY_THE_DATASET else own.key
            if values.map(repr).groupby(groups).nunique().max() > 1 or (
                name == "model" and several_models
            ):
                differing.append(name)
        for index, run in own.run.items():
            options = spelled(facts.loc[index, differing].to_dict())
            names[index] = f"{run.label(key)} ({options})" if options else run.label(key)
    return names


def _facts(run: Run, method: str, among: list[Run]) -> dict[str, Any]:
    manifest = run.manifest
    facts = {"model": manifest["model"]["label"], "precision": manifest["precision"]}
    facts["weights"] = manifest["model"]["fingerprint"][:8]
    entry, entries = manifest["methods"][method], [one.manifest["methods"][method] for one in among]
    # Functions that compute the same are one, under the first's name; an edit is a new version.
    firsts = [next(at for at, e in enumerate(entries) if same_functions(one, e)) for one in entries]
    first, settings = firsts[entries.index(entry)], settings_of(entry)
    versions = sorted(
        {at for at in firsts if functions_in(entries[at]) == functions_in(entries[first])}
    )
    facts["version"], names = versions.index(first) + 1, settings_of(entries[first])
    settings |= {k: names[k] for k in settings if nameless(names[k]) == nameless(settings[k])}
    if entry["checkpoint_sha256"]:  # Two files may have one name.
        settings["checkpoint"] = (
            f"{Path(settings['checkpoint']).name} {entry['checkpoint_sha256'][:8]}"
        )
    return facts | settings


def caption_of(frame: pd.DataFrame, bins: int) -> str:
    """The models, data, seeds, settings and hardware behind a table."""
    runs = list(frame.run)

    def span(numbers: pd.Series) -> str:
        low, high = numbers.min(), numbers.max()
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    sets = []
    for name, own in frame.groupby("dataset", sort=False):
        first = own.run.iloc[0].manifest
        kind = "test images" if own.run.iloc[0].split == "test" else "images"
        size = first["dataset"]["size"]
        is_subset = own.n.min() + len(first["skipped"]) < size
        sets.append(f"{name}, {span(own.n)}{f' of {size:,}' if is_subset else ''} {kind}")
    models = " and ".join(dict.fromkeys(run.manifest["model"]["label"] for run in runs))
    precisions = " and ".join(dict.fromkeys(run.manifest["precision"] for run in runs))
    seeds = frame.groupby(["method", "dataset"]).seed.nunique()
    over = "One seed." if frame.seed.nunique() == 1 else "One seed in each cell, but not the same."
    if seeds.max() > 1:
        over = f"Mean ± sd over {span(seeds)} seeds."
    if frame.groupby("dataset").images.nunique().max() > 1:
        over += " The runs differ in their images too, so this is more than the methods' spread."
    if any(run.has_memory(key) for run, key in zip(runs, frame.key, strict=True)):
        over += f" {DAGGER}"
    return (
        f"Model {models} in {precisions} on {'; '.join(sets)}. {over} {_departures(frame)}Percent, "
        f"except Brier and NLL, with {bins} bins. Hardware: {'; '.join(hardware_of(runs))}."
    )


def _departures(frame: pd.DataFrame) -> str:
    """A sentence for each setting that is not its method's default, with where it holds."""
    where: dict[str, set[str]] = {}
    for _, own in frame.groupby(frame.run.map(id), sort=False):
        for line in options_text(own.run.iloc[0], dict(zip(own.key, own.method, strict=True))):
            where.setdefault(line, set()).update(own.dataset)
    return "".join(
        f"{line}. " if sets == set(frame.dataset) else f"{line} on {', '.join(sorted(sets))}. "
        for line, sets in where.items()
    )

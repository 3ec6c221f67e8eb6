"""A run's figures for a paper: reliability, accuracy against ECE, and risk against coverage."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from uctpt_core.evaluation.metrics import BINS
from uctpt_core.evaluation.records import Run, runs_in
from uctpt_core.files import atomic_write, check_output
from uctpt_core.report.colours import palette
from uctpt_core.report.comparison import compare
from uctpt_core.report.drawing import FIGURES, STYLE, add_footer
from uctpt_core.report.naming import Choice, chosen_names
from uctpt_core.report.tables import each_scores, inputs_of, options_text, provenance
from uctpt_core.report.typesetting import as_text, renamed


def plot_run(
    run: Run, methods: Choice = None, bins: int = BINS, footer: bool = True
) -> dict[str, Figure]:
    """A run's matplotlib figures: ``reliability``, ``accuracy-ece`` and ``risk-coverage``.

    Args:
        run: From :func:`load_run`. Without labelled images, it has no figures.
        methods: As for :func:`compare`.
        bins: How many bins the ECE and the reliability diagrams use.
        footer: Whether to name the data, model, settings and hardware under each.
    """
    return _figures(run, chosen_names([run], methods), bins, footer)


def save_plots(
    runs: Any,
    folder: str | os.PathLike[str],
    bins: int = BINS,
    methods: Choice = None,
    footer: bool = True,
) -> list[Path]:
    """Write :func:`plot_run`'s figures into ``folder`` as PDF and PNG, and return the files.

    They are named after the run's folder and the figure. ``runs`` is a run, a list of them, or a
    folder that holds them. Several runs also get :meth:`Comparison.figure`, as ``accuracy-ece``.
    """
    runs, written = runs_in(runs), []

    def save(figure: Figure, name: str, sources: list[Run]) -> None:
        for suffix in ("pdf", "png"):
            written.append(file := Path(folder, f"{name}.{suffix}"))
            check_output(file, inputs_of(sources))
            with atomic_write(file) as out:
                figure.savefig(out, format=suffix, dpi=200)

    chosen = chosen_names(runs, methods)
    for run, name in zip(runs, _file_names(runs), strict=True):
        for kind, figure in _figures(run, chosen, bins, footer).items():
            save(figure, f"{name}-{kind}", [run])
    if len(runs) > 1 and written:
        save(compare(runs, bins=bins, methods=methods).figure(footer), "accuracy-ece", runs)
    return written


def _figures(run: Run, chosen: dict[str, str], bins: int, footer: bool) -> dict[str, Figure]:
    own = [method for method in chosen if method in run.methods]
    scores = {method: found for method, found in each_scores(run, bins, own) if len(found)}
    if not scores:
        return {}
    names = {m: as_text(run.label(m), renamed(run.label(m), m, chosen[m])) for m in scores}
    labelled = {names[method]: found for method, found in scores.items()}
    colours = {names[m]: colour for m, colour in palette(list(chosen)).items() if m in names}
    source = [provenance(run, max(map(len, scores.values()))), *options_text(run, names)]
    with rc_context(STYLE):
        figures = {kind: draw(labelled, colours) for kind, draw in FIGURES.items()}
        for figure in figures.values() if footer else ():
            add_footer(figure, ". ".join(source))
    return figures


def _file_names(runs: Iterable[Run]) -> list[str]:
    """Each run's folder, from the one that holds them all, as a single safe name."""
    folders = [run.folder.resolve() for run in runs]
    common = Path(os.path.commonpath([folder.parent for folder in folders]))
    names = [re.sub(r"[^\w.-]+", "-", "_".join(f.relative_to(common).parts)) for f in folders]
    return [name if names.count(name) == 1 else f"{name}-{at}" for at, name in enumerate(names, 1)]

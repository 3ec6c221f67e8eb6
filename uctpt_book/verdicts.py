"""A claim of the paper as a difference between two rows, and how our records judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uctpt_book.experiments import CONFIDENT
from uctpt_book.means import estimate_mean, unpaired_difference
from uctpt_book.published import AVERAGE, figure, printed_name, published
from uctpt_book.results import Results
from uctpt_core.evaluation.intervals import Estimate

REPRODUCES, FAILS = "Reproduces", "Does not reproduce"
TOO_FEW, NOT_TESTED = "Too few images to tell", "Not tested"
# In points. Twice the largest standard deviation over seeds in the paper's Table 14.
SEED_MARGIN = 0.6
FEWEST_COMPLETE_SETS = 2  # On one set alone, the seed can move a difference past that margin.
# Measures of one value for each image, beside the metrics. name: what to call it, and digits
PER_IMAGE = {
    "errors": ("Confidence on errors", 1),
    "confident_errors": ("Confidence on confident errors", 1),
    "gradient_spread": ("Distance of the gradient's norm from its mean", 2),
    "similarity_std": ("Spread of the cosines between classes", 4),
    "drift": ("Drift of the cosines between classes", 2),
}
Labels = dict[str, str]


class Figures(NamedTuple):
    """The two published figures of a claim."""

    first: float
    second: float
    model: str
    on_our_sets: bool  # False if they are the paper's mean over sets that we do not all have


@dataclass(frozen=True, eq=False)
class Printed:
    """Where a paper prints the two figures of a difference."""

    table: str
    row: Labels
    against: Labels
    times: float = 1  # from its unit to ours

    def figures(self, folder: Path, metric: str, datasets: Sequence[str] = ()) -> Figures:
        """Means over ``datasets`` if the table has them all, and otherwise the table's own."""
        cells, datasets = published(self.table, folder), list(map(printed_name, datasets))
        on_our_sets = bool(datasets) and set(datasets) <= set(cells.dataset)
        if not on_our_sets:
            datasets = [AVERAGE if AVERAGE in set(cells.dataset) else cells.dataset.iloc[0]]
        common = {"metric": metric, "model": cells.model.iloc[0]}

        def mean(side: Labels) -> float:
            each = [figure(cells, **(common | {"dataset": name} | side)) for name in datasets]
            return self.times * float(np.mean(each))

        return Figures(
            mean(self.row), mean(self.against), (common | self.row)["model"], on_our_sets
        )

    def difference(self, folder: Path, metric: str) -> tuple[float, str]:
        """The table's first figure minus its second, and the model that they are of."""
        found = self.figures(folder, metric)
        return found.first - found.second, found.model


@dataclass(frozen=True)
class Claim:
    """In ``experiment``, ``row`` has a ``metric`` that is ``expected`` beside ``against``."""

    text: str
    experiment: str
    row: str
    against: str
    metric: str = "ece"
    expected: str = "lower"
    item: str = ""  # the paper's table, figure or section
    printed: Printed | None = None
    model: str | None = None  # the only model that it is about
    datasets: str = ""  # how the names of the only datasets that it is about begin
    sides: tuple[str, str] | None = None  # what to call the two rows, if not by their labels
    splits_are_known: bool = True  # False where the paper does not say which images it tests on
    reverse: str = ""  # the opposite of ``text``, for sets on which the paper has it so

    @property
    def digits(self) -> int:
        """How many decimals its figures are shown with."""
        if self.metric in PER_IMAGE:
            return PER_IMAGE[self.metric][1]
        return 3 if self.metric in ("nll", "brier") else 1

    def evidence(self, results: Results) -> Results | None:
        """The runs among ``results`` that test this claim; None if there are none."""
        runs = [
            run for run in results.runs if run.manifest["dataset"]["name"].startswith(self.datasets)
        ]
        is_about_it = self.model in (None, results.model_name)
        if not (runs and is_about_it and {self.row, self.against} <= set(results.rows)):
            return None
        chosen = replace(results, runs=runs) if self.datasets else results
        return chosen if self.images(chosen) > 1 else None

    def images(self, results: Results) -> int:
        """How many images the difference rests on."""
        if self.metric in PER_IMAGE:
            return min(len(self._per_image(results, row)) for row in (self.row, self.against))
        return results.images

    def level(self, results: Results, row: str) -> float:
        """One row's figure."""
        if self.metric in PER_IMAGE:
            return float(self._per_image(results, row).mean())
        return results.interval(row, self.metric).value

    def difference(self, results: Results) -> Estimate:
        """``row`` minus ``against``."""
        if self.metric in PER_IMAGE:
            ours, theirs = (self._per_image(results, row) for row in (self.row, self.against))
            if self.metric == "errors":  # Two methods are not wrong about the same images.
                return unpaired_difference(ours, theirs)
            return estimate_mean(ours - theirs)
        return results.interval(self.row, self.metric, self.against)

    def difference_text(self, results: Results) -> str:
        """``value [low, high]``."""
        found = self.difference(results)
        value, low, high = (f"{x:+z.{self.digits}f}" for x in (found.value, found.low, found.high))
        return f"{value} [{low}, {high}]"

    def direction(self, results: Results) -> str:
        """As :meth:`Results.direction`."""
        if self.metric not in PER_IMAGE:
            return results.direction(self.row, self.metric, self.against)
        found = self.difference(results)
        return "lower" if found.high < 0 else "higher" if found.low > 0 else "unresolved"

    def published(self, folder: Path, results: Results | None = None) -> Figures | None:
        """The paper's two figures, on the sets of ``results`` where it prints those."""
        datasets = list(results.each()) if results else []
        return self.printed.figures(folder, self.metric, datasets) if self.printed else None

    def has_the_papers_images(self, results: Results, folder: Path) -> bool:
        """Whether we ran the very images behind the published accuracy or ECE."""
        theirs = self.published(folder, results)
        is_comparable = bool(theirs and theirs.on_our_sets and theirs.model == results.model_name)
        has_them_all = self.splits_are_known and results.is_complete
        return is_comparable and has_them_all and self.metric in ("accuracy", "ece")

    def without_needless_subsets(self, results: Results, folder: Path) -> Results:
        """The complete sets alone if they can decide this claim, and otherwise all of ``results``.

        One small subset in a mean would widen its interval until it decided nothing.
        """
        complete = results.on_complete_sets()
        if complete is None or len(complete.each()) < FEWEST_COMPLETE_SETS:
            return results
        return complete if self.has_the_papers_images(complete, folder) else results

    def outcome(self, results: Results, folder: Path) -> str:
        """The verdict. ``folder`` has the published tables.

        On the paper's own images, our difference must be theirs, to within ``SEED_MARGIN``. On any
        others, its interval must lie on the paper's side of zero. If the interval holds zero, it
        can still rule out the published difference.
        """
        ours, theirs = self.difference(results), self.published(folder, results)
        printed = theirs.first - theirs.second if theirs else None
        if printed is not None and self.has_the_papers_images(results, folder):
            return REPRODUCES if _is_near(ours.value, printed) else FAILS
        if (direction := self.direction(results)) != "unresolved":
            return REPRODUCES if direction == self._papers_direction(theirs) else FAILS
        return TOO_FEW if printed is None or ours.low <= printed <= ours.high else FAILS

    def wording(self, results: Results, folder: Path) -> str:
        """What :meth:`outcome` is about. On the paper's own images, that includes the size."""
        text, theirs = self.text, self.published(folder, results)
        if self._papers_direction(theirs) != self.expected:
            reverse = self.reverse or f"The reverse of “{text}”"
            text = f"{reverse}, as the paper reports for our sets"
        if theirs and self.has_the_papers_images(results, folder):
            text += _about_size(self.difference(results).value, theirs.first - theirs.second)
        return text

    def _papers_direction(self, theirs: Figures | None) -> str:
        """``expected``, unless the paper's own figures for our sets go against its average."""
        if theirs and theirs.on_our_sets and theirs.first != theirs.second:
            return "higher" if theirs.first > theirs.second else "lower"
        return self.expected

    def _per_image(self, results: Results, row: str) -> np.ndarray:
        frame = results.frame(row)
        if self.metric == "gradient_spread":
            return (frame.gradient_norm - frame.gradient_norm.mean()).abs().to_numpy(float)
        if self.metric == "errors":
            return 100 * frame.confidence[~frame.correct].to_numpy()
        if self.metric == "confident_errors":
            start = results.frame("zero-shot")
            chosen = ~start.correct & (start.confidence > CONFIDENT)
            return 100 * frame.confidence[chosen].to_numpy()
        return frame[self.metric].to_numpy(float)


def _is_near(one: float, other: float) -> bool:
    """Whether a change of seed could explain the gap between two figures."""
    return abs(one - other) <= SEED_MARGIN


def _about_size(ours: float, printed: float) -> str:
    """How a claim ends if its size is judged, with a warning where the verdict could mislead."""
    ending = ", by the published amount"
    reproduces = _is_near(ours, printed)
    if reproduces and _is_near(printed, 0):
        return f"{ending}, which is too small to tell from a tie"
    if not reproduces and ours * printed > 0 and not _is_near(ours, 0):
        return f"{ending} (the direction does hold)"
    return ending

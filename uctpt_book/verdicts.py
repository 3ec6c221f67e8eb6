"""A claim of the paper as a difference, and how our records judge it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uctpt_book.means import estimate_mean
from uctpt_book.published import figure, published
from uctpt_book.results import Results
from uctpt_core.evaluation.intervals import Estimate
from uctpt_core.report.tables import HEADINGS

# Measures of one value for each image, beside the metrics. name: what to call it, and digits
PER_IMAGE = {
    "errors": ("Confidence on zero-shot's errors", 1),
    "confident_errors": ("Confidence on zero-shot's confident errors", 1),
    "gradient_spread": ("Distance of the gradient's norm from its mean", 2),
    "similarity_std": ("Spread of the cosines between classes", 4),
    "drift": ("Drift of the cosines between classes", 2),
}
Labels = dict[str, str]


@dataclass(frozen=True, eq=False)
class Printed:
    """Where a paper prints the two figures of a difference."""

    table: str
    row: Labels
    against: Labels
    times: float = 1  # from its unit to ours

    def difference(self, folder: Path, metric: str) -> tuple[float, str]:
        """The first figure minus the second, and the model that they are of."""
        cells = published(self.table, folder)
        common = {"metric": metric, "model": cells.model.iloc[0]}
        common["dataset"] = "average" if "average" in set(cells.dataset) else cells.dataset.iloc[0]
        first, second = (figure(cells, **(common | own)) for own in (self.row, self.against))
        return self.times * (first - second), (common | self.row)["model"]


@dataclass(frozen=True)
class Claim:
    """In ``experiment``, ``row`` has a ``metric`` that is ``expected`` beside ``against``."""

    text: str
    experiment: str
    row: str
    against: str
    metric: str = "ece"
    expected: str = "lower"
    item: str = ""  # the paper's table or figure
    printed: Printed | None = None
    model: str | None = None  # the only model that it is about
    datasets: str = ""  # how the names of the only datasets that it is about begin

    @property
    def digits(self) -> int:
        """How many decimals its differences are shown with."""
        if self.metric in PER_IMAGE:
            return PER_IMAGE[self.metric][1]
        return 3 if self.metric == "nll" else 1

    def subtraction(self) -> str:
        """What is subtracted from what."""
        name = PER_IMAGE[self.metric][0] if self.metric in PER_IMAGE else HEADINGS[self.metric]
        name = "Overconfidence" if self.metric == "gap" else name
        return f"{name}: `{self.row}` minus `{self.against}`"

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
            return len(self._per_image(results, self.row))
        return sum(map(len, results.paths))

    def difference(self, results: Results) -> Estimate:
        """``row`` minus ``against``."""
        if self.metric in PER_IMAGE:
            ours, theirs = (self._per_image(results, row) for row in (self.row, self.against))
            return estimate_mean(ours - theirs)
        return results.interval(self.row, self.metric, self.against)

    def difference_text(self, results: Results) -> str:
        """``value [low, high]``."""
        found = self.difference(results)
        value, low, high = (f"{x:+z.{self.digits}f}" for x in (found.value, found.low, found.high))
        return f"{value} [{low}, {high}]"

    def verdict(self, results: Results, printed: float | None = None) -> str:
        """One of "Holds", "Reversed", "No effect" and "Not resolved".

        Or "Smaller than published", if the interval holds zero but not the ``printed`` difference.
        """
        found = self.difference(results)
        if self.metric in PER_IMAGE:
            direction = "lower" if found.high < 0 else "higher" if found.low > 0 else "unresolved"
        else:
            direction = results.direction(self.row, self.metric, self.against)
        if direction == "unresolved" and printed and not found.low <= printed <= found.high:
            return "Smaller than published"
        verdicts = {self.expected: "Holds", "negligible": "No effect", "unresolved": "Not resolved"}
        return verdicts.get(direction, "Reversed")

    def to_settle(self, results: Results, printed: float | None) -> str:
        """How many images would resolve the paper's effect; or ours, if the paper prints none.

        An ECE or accuracy of ours that differs by under a point counts as differing by one.
        Margins shrink with the square root of the count.
        """
        found, images = self.difference(results), self.images(results)
        effect, size = found.value, "this size"
        if printed:  # A block may quote several published figures, so say which.
            effect, size = printed, f"the published size ({printed:+.{max(2, self.digits)}f})"
        if not printed and self.metric in ("ece", "accuracy") and abs(effect) < 1:
            effect, size = (1 if self.expected == "higher" else -1), "one point"
        margin = (found.below if effect > 0 else found.above).width
        needed = max(images, images * (margin / max(abs(effect), 1e-9)) ** 2)
        # That many would resolve it only half the time; twice as many, four times in five.
        count = f"About {float(f'{2 * needed:.2g}'):,.0f}" if needed < 5e5 else "Over a million"
        return f"{count} images would settle an effect of {size}."

    def _per_image(self, results: Results, row: str) -> np.ndarray:
        frame = results.frame(row)
        if self.metric == "gradient_spread":
            return (frame.gradient_norm - frame.gradient_norm.mean()).abs().to_numpy(float)
        if self.metric in ("errors", "confident_errors"):
            start = results.frame("zero-shot")
            least = 0.8 if self.metric == "confident_errors" else 0
            return 100 * frame.confidence[~start.correct & (start.confidence > least)].to_numpy()
        return frame[self.metric].to_numpy(float)

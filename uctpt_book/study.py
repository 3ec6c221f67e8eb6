"""What a notebook works with: the tables and figures made from a profile's records."""

from collections.abc import Sequence

import pandas as pd

from uctpt_book import plots
from uctpt_book.agreement import on_printed_sets
from uctpt_book.blocks import claim_table
from uctpt_book.claims import CLAIMS, Claim
from uctpt_book.display import draw, say, show
from uctpt_book.means import mean_text
from uctpt_book.names import written
from uctpt_book.published import AVERAGE, published, published_table, title_of
from uctpt_book.results import Results
from uctpt_book.shelf import Shelf
from uctpt_book.verdicts import NOT_TESTED
from uctpt_core.report.tables import HEADINGS

INTERVALS = "Brackets are 95% intervals."
FLOOR = "The last row is what chance alone gives, on average, with this many images. "
SHARP = ("confidence", "nll", "brier", "accuracy")  # the measures that a subset can speak to


class Study(Shelf):
    """A chapter's tables and figures, made from the records on its shelf."""

    def finding(self, text: str) -> None:
        """Prose that was written about :attr:`stored`, which a GPU profile's tables may not be."""
        note = "*This describes the records that come with the book, and not your run.* "
        say(text if self.only_stored else note + text)

    def claims(self, item: str) -> None:
        """For each claim of a table or figure: the verdict, the paper's figures and ours."""
        for claim in [claim for claim in CLAIMS if claim.item == item]:
            results = self._judged_on(claim)
            say(f"{self.wording(claim)}: **{self._outcome_on(claim, results).lower()}**.")
            table = claim_table(claim, results, self.published_folder)
            if results:
                show(table, results.source)
            elif not table.empty:
                show(table, "Published, not ours.")

    def wording(self, claim: Claim) -> str:
        """What a claim's verdict is about."""
        results = self._judged_on(claim)
        return claim.wording(results, self.published_folder) if results else claim.text

    def outcome(self, claim: Claim) -> str:
        """A claim's verdict, from the runs of the paper's model."""
        return self._outcome_on(claim, self._judged_on(claim))

    def _outcome_on(self, claim: Claim, results: Results | None) -> str:
        return claim.outcome(results, self.published_folder) if results else NOT_TESTED

    def _judged_on(self, claim: Claim) -> Results | None:
        return next((one for one in self.evidence(claim) if one.model_name != "siglip"), None)

    def evidence(self, claim: Claim) -> list[Results]:
        """For each of the paper's models that has them, the runs that test a claim."""
        found = list(filter(None, map(claim.evidence, self.on_clip(claim.experiment))))
        if not claim.printed:
            return found
        cells = published(claim.printed.table, self.published_folder)
        found = [on_printed_sets(results, cells) for results in found]
        return [claim.without_needless_subsets(one, self.published_folder) for one in found]

    def published(
        self, name: str, what: str, metrics: Sequence[str] | None = None, model: str | None = None
    ) -> None:
        """Show one of the papers' tables, marked as theirs and folded away."""
        table = published_table(name, self.published_folder, metrics, model)
        # The average goes first, where a table wider than the page does not hide it.
        table = table[sorted(table, key=lambda column: column != AVERAGE)]
        table = table if table.index.nlevels > 1 else table.rename({"": "plain"})
        fold = f"As published: {title_of(name)}"
        show(table, f"Published, not ours: {what}.", digits=None, fold=fold)

    def benchmark(self, name: str) -> list[Results]:
        """:meth:`beside_zero_shot` for each of the paper's models."""
        found = self.on_clip(name)
        for results in found:
            self.beside_zero_shot(results)
        return found

    def beside_zero_shot(self, results: Results) -> None:
        """Show each method's differences from zero-shot, and fold away each dataset's figures."""
        source = f"{results.source} {INTERVALS}"
        show(results.table(SHARP, "zero-shot"), f"Each method minus zero-shot. {source}")
        ece = results.by_dataset("ece")
        floors = [f"{one.floor('zero-shot'):.1f}" for one in results.each().values()]
        ece.loc["Perfect calibration"] = floors
        for what, table in {"Accuracy": results.by_dataset("accuracy"), "ECE": ece}.items():
            fold = f"{what} by dataset, with {results.model_title}"
            show(table, f"{what} in percent. {FLOOR if what == 'ECE' else ''}{source}", fold=fold)

    def ablation(
        self,
        name: str,
        against: str = "uc-tpt",
        table: str = "",
        fold: str = "",
        set_by_set: bool = False,
    ) -> list[Results]:
        """Show how each variant departs from ``against``, under the title ``fold`` if given.

        Accuracy and ECE are folded away below, beside those of the paper's ``table``. With
        ``set_by_set``, so are each dataset's own differences.
        """
        found = self.on_clip(name)
        for results in found:
            source = f"{results.source} {INTERVALS}"
            paired = results.table(("confidence", "nll", "accuracy"), against)
            rows = [row for row in results.rows if results.label(row) in paired.index]
            same = [mean_text(results.same_signs(row, against), 1, most=100) for row in rows]
            paired.insert(0, "Same signs %", same)
            show(paired, f"Each row compared with “{written(against)}”. {source}", fold=fold)
            levels = results.table(("accuracy", "ece"))
            if table:
                levels = self._beside_published(levels, table)
                source = f"Published figures are on the paper's own sets. {source}"
            title = f"{fold}: accuracy and ECE" if fold else "Accuracy and ECE"
            show(levels, f"In percent. {source}", fold=title)
            if set_by_set and len(results.each()) > 1:
                self.set_by_set(results, against)
        return found

    def set_by_set(self, results: Results, against: str) -> None:
        """Fold away each dataset's own differences, which a mean over the sets may hide."""
        for name, one in results.each().items():
            caption = f"Each row minus “{written(against)}”. {one.source} {INTERVALS}"
            show(one.table(SHARP, against), caption, fold=f"The same on {written(name)} alone")

    def _beside_published(self, levels: pd.DataFrame, table: str) -> pd.DataFrame:
        """Rows are matched by their names, less any spaces."""
        theirs = published_table(table, self.published_folder)
        theirs = theirs.rename(index=lambda row: row.replace(" ", ""))
        theirs = theirs.reindex([row.replace(" ", "") for row in levels.index]).set_axis(
            levels.index
        )
        columns = {}
        for metric in ("accuracy", "ece"):
            if metric in theirs:
                columns[f"{HEADINGS[metric]}, published"] = theirs[metric]
            columns[f"{HEADINGS[metric]}, ours"] = levels[HEADINGS[metric]]
        return pd.DataFrame(columns)

    def differences(self, found: Sequence[Results], against: str) -> None:
        """Draw each row's paired difference from ``against`` in confidence and in NLL."""
        if not found:
            return
        rows_of = [
            [r for r, key in one.rows.items() if key != one.rows.get(against, against)]
            for one in found
        ]
        height = 1 + 0.24 * max(map(len, rows_of))
        figure, grid = plots.panels(2, len(found), height, squeeze=False, sharey="row")
        for results, rows, axes in zip(found, rows_of, grid, strict=True):
            labels = {"confidence": "Change in confidence", "nll": "Change in NLL"}
            for axis, (metric, label) in zip(axes, labels.items(), strict=True):
                estimates = {results.label(r): results.estimate(r, metric, against) for r in rows}
                plots.forest(axis, estimates, label)
            axes[0].set_title(results.model_title, loc="left", fontsize="small")
        sources = " ".join(results.source for results in found)
        draw(
            figure,
            f"Each row compared with “{written(against)}”, with 95% intervals. {sources}",
            "Dots with intervals: each row's change in confidence and in NLL.",
        )


def fold_of(results: Results, found: Sequence[Results]) -> str:
    """The first model's tables lie open, and the others' are folded away."""
    return "" if results is found[0] else f"The same with {results.model_title}"

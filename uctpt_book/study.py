"""What a notebook works with: the tables and figures made from a profile's records."""

from collections.abc import Sequence

import pandas as pd

from uctpt_book import plots
from uctpt_book.blocks import claim_block
from uctpt_book.claims import CLAIMS, Claim
from uctpt_book.display import draw, say, show
from uctpt_book.means import mean_text
from uctpt_book.published import AVERAGE, published_table
from uctpt_book.results import Results
from uctpt_book.shelf import Shelf
from uctpt_core.report.tables import HEADINGS

INTERVALS = "Brackets are 95% intervals."
GAP = "The gap is confidence minus accuracy."


class Study(Shelf):
    """A chapter's tables and figures, made from the records on its shelf."""

    def claims(self, item: str) -> None:
        """For each claim of a table or figure: the paper's difference, ours, and a verdict."""
        self._show_claims(item, [self.evidence(claim) for claim in CLAIMS if claim.item == item])

    def _show_claims(self, item: str, evidence: list[list[Results]]) -> None:
        claims = [claim for claim in CLAIMS if claim.item == item]
        blocks = [
            claim_block(claim, found, self.published_folder)
            for claim, found in zip(claims, evidence, strict=True)
        ]
        links = "[All findings](17_findings.ipynb) · [All tables and figures](../book/coverage.md)"
        say("\n\n".join([*blocks, links]))

    def verdict(self, claim: Claim, results: Results) -> str:
        """A claim's verdict, in view of the size that the paper prints."""
        if claim.printed is None:
            return claim.verdict(results)
        return claim.verdict(
            results, claim.printed.difference(self.published_folder, claim.metric)[0]
        )

    def evidence(self, claim: Claim) -> list[Results]:
        """For each model that has them, the runs that test a claim."""
        found = map(claim.evidence, self.results(claim.experiment))
        return [results for results in found if results]

    def published(
        self, name: str, what: str, metrics: Sequence[str] | None = None, model: str | None = None
    ) -> None:
        """Show one of the papers' tables, marked as theirs and folded away."""
        if name.startswith("a-tpt"):
            place = "A-TPT's slides"
        else:
            paper, kind, number = name.rsplit("-", 2)
            place = f"{'CoTS' if paper == 'cots' else 'UC-TPT'}'s {kind.title()} {int(number)}"
        table = published_table(name, self.published_folder, metrics, model)
        # The average goes first, where a table wider than the page does not hide it.
        table = table[sorted(table, key=lambda column: column != AVERAGE)]
        table = table if table.index.nlevels > 1 else table.rename({"": "plain"})
        show(table, f"Published, not ours: {what}.", digits=None, fold=f"As published: {place}")

    def benchmark(self, name: str) -> list[Results]:
        """Show accuracy and ECE, the paired differences from zero-shot, and each dataset."""
        found = self.results(name)
        for results in found:
            if reason := results.add_oracle():
                say(f"With {results.model_label} there is no temperature oracle, since {reason}.")
            source, fold = f"{results.source} {INTERVALS}", fold_of(results, found)
            means = results.table(("accuracy", "ece", "gap"))
            show(means, f"Means over the sets, in percent. {GAP} {source}", fold=fold)
            paired = results.table(("accuracy", "ece", "gap", "nll"), against="zero-shot")
            fold = f"Differences from zero-shot: {results.model_label}"
            show(paired, f"Each method minus zero-shot. {source}", fold=fold)
            ece = results.by_dataset("ece")
            floors = [f"{one.floor('zero-shot'):.1f}" for one in results.each().values()]
            ece.loc["floor: perfect calibration"] = floors
            for what, table in {"Accuracy": results.by_dataset("accuracy"), "ECE": ece}.items():
                show(
                    table,
                    f"{what} in percent. {source}",
                    fold=f"{what} by dataset: {results.model_label}",
                )
        return found

    def ablation(
        self, name: str, against: str = "uc-tpt", table: str = "", fold: str = ""
    ) -> list[Results]:
        """Show each variant's accuracy and ECE, beside those of the paper's ``table`` if given.

        How each departs from ``against`` is folded away below. With a title to ``fold`` them
        under, so are the levels.
        """
        found = self.results(name)
        for results in found:
            source, levels = f"{results.source} {INTERVALS}", results.table(("accuracy", "ece"))
            if table:
                levels = self._beside_published(levels, table)
                source = f"Published figures are for CLIP on the paper's own sets. {source}"
            title = f"{fold}: {results.model_label}" if fold else fold_of(results, found)
            show(levels, f"In percent. {source}", fold=title)
            paired = results.table(("confidence", "nll", "ece", "accuracy"), against)
            rows = [row for row in results.rows if results.label(row) in paired.index]
            same = [mean_text(results.same_signs(row, against), most=100) for row in rows]
            paired.insert(0, "Same signs %", same)
            caption = f"Each row minus {against}. {results.source} {INTERVALS}"
            show(paired, caption, fold=f"Differences from {against}: {results.model_label}")
        return found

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
            labels = {"confidence": "Δ confidence (points)", "nll": "Δ NLL"}
            for axis, (metric, label) in zip(axes, labels.items(), strict=True):
                estimates = {results.label(r): results.estimate(r, metric, against) for r in rows}
                plots.forest(axis, estimates, label)
            axes[0].set_title(results.model_label, loc="left", fontsize="small")
        sources = " ".join(results.source for results in found)
        draw(
            figure,
            f"Each row minus {against}, with 95% intervals. {sources}",
            f"Dots with intervals: each row's change in confidence and in NLL from {against}.",
        )


def fold_of(results: Results, found: Sequence[Results]) -> str:
    """The first model's tables lie open, and the others' are folded away."""
    return "" if results is found[0] else f"The same with {results.model_label}"

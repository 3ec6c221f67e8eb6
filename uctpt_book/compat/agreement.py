"""``uctpt_core.study.agreement``, whose figures could word their own agreement."""

import uctpt_book.agreement
from uctpt_book.compat.findings import MEASURES
from uctpt_book.names import joined
from uctpt_book.results import Results


class PublishedFigures(uctpt_book.agreement.PublishedFigures):
    """With a sentence about how many figures agree."""

    def agreement(self, results: Results) -> str:
        """A sentence that counts the published figures within our intervals, and names the rest."""
        within = self.within(results)
        outside = [
            f"the {MEASURES.get(metric, metric)} of `{label}`"
            for (label, metric), is_within in within.items()
            if not is_within
        ]
        source = "published or implied" if "confidence" in self.metrics else "published"
        what = f"{source} differences from {self.against}" if self.against else f"{source} figures"
        if not outside:
            return f"All {len(within)} {what} lie within our intervals."
        return (
            f"Of the {len(within)} {what}, {len(within) - len(outside)} lie within our "
            f"intervals. Outside them: {joined(outside)}."
        )

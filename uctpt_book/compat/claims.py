"""``uctpt_core.study.claims``, whose claims could word their own verdict."""

from uctpt_book.blocks import MEASURES
from uctpt_book.claims import CLAIMS, address
from uctpt_book.results import Results
from uctpt_book.verdicts import PER_IMAGE, Claim
from uctpt_core.report.tables import HEADINGS

__all__ = ["CLAIMS", "Claim", "address"]


def judge(self: Claim, results: Results) -> str:
    """The verdict on one model, with the difference behind it."""
    if (evidence := self.evidence(results)) is None:
        return "**Not tested.**"
    name = PER_IMAGE[self.metric][0].lower() if self.metric in PER_IMAGE else HEADINGS[self.metric]
    return (
        f"**{verdict(self, evidence)}** on {results.model_label}: "
        f"Δ {name} {self.difference_text(evidence)}, {self.images(evidence):,} images."
    )


def verdict(self: Claim, results: Results, printed: float | None = None) -> str:
    """One of "Holds", "Reversed", "No effect" and "Not resolved".

    Or "Smaller than published", if the interval holds zero but not the ``printed`` difference.
    """
    found, direction = self.difference(results), self.direction(results)
    if direction == "unresolved" and printed and not found.low <= printed <= found.high:
        return "Smaller than published"
    verdicts = {self.expected: "Holds", "negligible": "No effect", "unresolved": "Not resolved"}
    return verdicts.get(direction, "Reversed")


def subtraction(self: Claim) -> str:
    """What is subtracted from what."""
    return f"{MEASURES[self.metric]}: `{self.row}` minus `{self.against}`"


for _member in (judge, verdict, subtraction):
    setattr(Claim, _member.__name__, _member)

"""``uctpt_core.study.claims``, whose claims could word their own verdict."""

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
        f"**{self.verdict(evidence)}** on {results.model_label}: "
        f"Δ {name} {self.difference_text(evidence)}, {self.images(evidence):,} images."
    )


Claim.judge = judge  # type: ignore[attr-defined]

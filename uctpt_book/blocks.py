"""A claim as the reader meets it: the paper's difference, ours, and the verdict."""

from collections.abc import Sequence
from pathlib import Path

from uctpt_book.agreement import TABLES, PublishedFigures
from uctpt_book.findings import effect, joined
from uctpt_book.results import Results
from uctpt_book.verdicts import Claim

MODELS = {
    "ViT-B-16": "CLIP ViT-B/16",
    "RN50": "CLIP RN50",
    "biomedclip": "BiomedCLIP",
    "remoteclip": "RemoteCLIP",
}


def claim_block(claim: Claim, evidence: Sequence[Results], folder: Path) -> str:
    """Markdown, with a line for each model's ``evidence``. ``folder`` has the published tables."""
    lines = [f"**{claim.text}.** {claim.subtraction()}.", ""]
    printed = None
    if claim.printed:
        printed, model = claim.printed.difference(folder, claim.metric)
        lines.append(f"- *Published*, on {MODELS[model]}: {printed:+.{max(2, claim.digits)}f}")
    else:
        lines.append("- *Published:* no figure that could be subtracted")
    for results in evidence:
        if theirs := published_on_our_sets(claim, results, folder):
            figures = joined([f"{value:+.2f} on {name}" for name, value in theirs.items()])
            _, table = TABLES[results.model_name]
            lines.append(f"- *Published* in {table}, with {results.model_label}: {figures}")
        lines.append(f"- {_measured(claim, results, printed)}")
    if not evidence:
        command = f"uctpt record {claim.experiment} --profile colab"
        lines.append(f"- **Not tested on any model.** It awaits `{command}`.")
    return "\n".join(lines)


def published_on_our_sets(claim: Claim, results: Results, folder: Path) -> dict[str, float]:
    """The claim's difference on each of our sets, where a paper has that set with our model."""
    if results.model_name not in TABLES:
        return {}
    table = PublishedFigures(results.model_name, folder, claim.against)
    differences = {name: table.figure(claim.row, name, claim.metric) for name in results.each()}
    return {name: value for name, value in differences.items() if value is not None}


def _measured(claim: Claim, results: Results, printed: float | None) -> str:
    verdict = claim.verdict(results, printed)
    line = (
        f"*Measured*, with {results.model_label} on {claim.images(results):,} images of "
        f"{joined(list(results.each()))}: {claim.difference_text(results)}. **{verdict}.**"
    )
    if verdict == "Not resolved":
        line += f" {claim.to_settle(results, printed)}"
    # The gap has no bins, so it often shows a direction where the ECE cannot.
    is_open = claim.metric == "ece" and verdict not in ("Holds", "Reversed")
    if is_open and results.direction(claim.row, "gap", claim.against) in ("lower", "higher"):
        line += f" `{claim.row}` {effect(results, claim.row, 'gap', claim.against)}."
    return line

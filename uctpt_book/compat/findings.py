"""``uctpt_core.study.findings``: sentences whose words follow the intervals."""

from collections.abc import Sequence

from uctpt_book.names import joined
from uctpt_book.results import Results

# How prose names a method. Any other stands as it is typed.
NAMES = {
    "zero-shot": "zero-shot",
    **{name: name.upper() for name in ("tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt")},
    "zero": "ZERO",
    "tpt-sals": "SaLS",
    "regulariser-only": "O-TPT's regulariser alone",
    "cots": "CoTS",
    "uc-tpt-cots": "UC-TPT followed by CoTS",
}
MEASURES = {"gap": "overconfidence", "ece": "ECE", "nll": "NLL"}


def sample(results: Results) -> str:
    """``siglip on 500 images of eurosat``."""
    return f"{results.model_label} on {results.images:,} images of {joined(list(results.each()))}"


def effect(results: Results, row: str, metric: str, against: str) -> str:
    """What ``row`` does to a metric, such as ``lowers NLL (-0.006 [-0.008, -0.004])``."""
    name = MEASURES.get(metric, metric)
    words = {
        "lower": f"lowers {name}",
        "higher": f"raises {name}",
        "negligible": f"leaves {name} all but unchanged",
        "unresolved": f"makes no clear change to {name}",
    }
    unit = "" if metric in ("nll", "brier") else " points"
    figure = results.text(row, metric, against)
    return f"{words[results.direction(row, metric, against)]} ({figure}{unit})"


def overconfidence(results: Results, rivals: Sequence[str], method: str = "uc-tpt") -> str:
    """How ``method`` stands beside each rival: a sentence, and a table of the figures behind it."""
    names = {name: NAMES.get(name, f"`{name}`") for name in (method, *rivals)}
    words = {
        "lower": "is less overconfident than",
        "higher": "is more overconfident than",
        "negligible": "is as overconfident as",
        "unresolved": "is not clearly more or less overconfident than",
    }
    clauses = []
    for direction, phrase in words.items():
        found = [names[r] for r in rivals if results.direction(method, "gap", r) == direction]
        if found:
            last = "or" if direction == "unresolved" else "and"
            clauses.append(f"{phrase} {joined(found, last)}")
    lines = [
        f"With {sample(results)}, **{names[method]} {', and '.join(clauses)}.** "
        "Overconfidence is confidence minus accuracy, and all figures are in points.",
        "",
        f"| {names[method]} minus | Confidence | Overconfidence | ECE |",
        "| --- | --- | --- | --- |",
    ]
    for rival in rivals:
        figures = (results.text(method, metric, rival) for metric in ("confidence", "gap", "ece"))
        lines.append(f"| {names[rival]} | {' | '.join(figures)} |")
    return "\n".join(lines)

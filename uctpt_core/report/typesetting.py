"""A table as a paper prints it, in Markdown or LaTeX. A user's text stays text in both."""

import re
from collections.abc import Callable
from typing import NamedTuple

# How the papers print the methods' names. Any other stands as it is typed.
PRINTED = {
    name: name.upper()
    for name in ["tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt", "zero", "mta", "tps", "tda"]
}
PRINTED |= {"zero-shot": "Zero-shot", "soc": "SoC", "cots": "CoTS", "e-cots": "E-CoTS"}
PRINTED |= {"tpt-sals": "TPT + SaLS", "uc-tpt-cots": "UC-TPT + CoTS"}

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, these two would belong to the line break before it.
    "*": "{*}",
    "]": "{]}",
    "–": "--",
    "−": "$-$",
}
# pdfTeX has these in its mathematics only.
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
tau upsilon phi chi psi omega varsigma Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi
Omega"""
_COMMANDS = f"{_GREEK} mu pm dagger uparrow downarrow leq geq".split()
_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωςΓΔΘΛΞΠΣΥΦΨΩµ±†↑↓≤≥"
LATEX |= {symbol: f"$\\{name}$" for symbol, name in zip(_SYMBOLS, _COMMANDS, strict=True)}
LATEX |= dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True))  # These look like Latin ones.
LATEX |= {subscript: f"$_{digit}$" for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")}


class Latex(str):
    """A name that goes into a LaTeX table as it stands, such as ``Latex(r"\\textbf{Ours}")``."""


class Cell(NamedTuple):
    """Some text, and its ``rank``: 1 for the best and 2 for the second best."""

    text: str
    rank: int = 0


Rows = list[list[Cell]]


def printed(name: str) -> str:
    """A row's name with its first word, if that is a method, as the papers print it."""
    method, space, rest = name.partition(" ")
    return PRINTED.get(method, method) + space + rest


def renamed(row: str, method: str, name: str) -> str:
    """A row's name, which starts with its ``method``, with ``name`` in the place of that."""
    rest = row.removeprefix(method)
    if isinstance(name, Latex):
        return Latex(f"{name} {_latex_text(rest)}".rstrip())
    return name + rest


def as_text(row: str, name: str) -> str:
    """Where LaTeX cannot stand, as in a figure, a row with such a ``name`` keeps its own."""
    return printed(row) if isinstance(name, Latex) else name


def markdown_table(header: list[str], groups: list[Rows], caption: str) -> str:
    """The groups' rows under one header, and then the caption."""

    def line(cells: list[Cell]) -> str:
        return f"| {' | '.join(_marked(cells, _markdown_text, ('**%s**', '<u>%s</u>')))} |"

    rule = f"| {' | '.join(['---', '---', *['---:'] * (len(header) - 2)])} |"
    body = [line(row) for rows in groups for row in rows]
    return "\n".join([line(list(map(Cell, header))), rule, *body, "", _markdown_text(caption)])


def latex_table(header: list[str], groups: list[Rows], caption: str, label: str) -> str:
    """A ``table`` environment for booktabs, with a rule between the groups."""

    def line(cells: list[Cell]) -> str:
        return " & ".join(_marked(cells, _latex_text, (r"\textbf{%s}", r"\underline{%s}"))) + r" \\"

    lines = [r"\begin{table}", r"\centering", f"\\caption{{{_latex_text(caption)}}}"]
    lines += [f"\\label{{{label}}}", f"\\begin{{tabular}}{{ll{'r' * (len(header) - 2)}}}"]
    lines += [r"\toprule", line(list(map(Cell, header)))]
    for rows in groups:
        lines += [r"\midrule", *map(line, rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _marked(cells: list[Cell], escape: Callable[[str], str], marks: tuple[str, str]) -> list[str]:
    return [("%s", *marks)[cell.rank] % escape(cell.text) for cell in cells]


def _latex_text(text: str) -> str:
    if isinstance(text, Latex):
        return text
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$#!])", r"\\\1", " ".join(text.split()))

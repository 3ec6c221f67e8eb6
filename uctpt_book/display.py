"""Showing prose, tables and figures in a notebook, each with its caption."""

import html
import io
import re

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from uctpt_book.names import written


def say(text: str) -> None:
    """A paragraph of Markdown, so that numbers in prose come from the run."""
    display(Markdown(text))


def show(table: pd.DataFrame, caption: str, digits: int | None = 2, fold: str = "") -> None:
    """A whole table under its caption, folded away under the title ``fold`` if there is one.

    With no ``digits``, every number gets as many as the longest has.
    """
    if digits is None:
        values = table.select_dtypes("number").stack().dropna()
        digits = max((len(f"{value:g}".partition(".")[2]) for value in values), default=0)
    if table.index.nlevels > 1:  # One column of row names, which can stay in view as it scrolls.
        table = table.set_axis([", ".join(filter(None, map(str, row))) for row in table.index])
    table = table.rename(index=_written, columns=_written)
    number = f"{{:z.{digits}f}}"
    body = table.to_html(float_format=number.format, na_rep="–", border=0, index_names=False)
    # An interval goes under its value, which halves a table's width.
    body = re.sub(r" (\[\S+, \S+\])", r' <span class="interval">\1</span>', body)
    page = f'<p class="table-caption">{html.escape(caption)}</p><div class="scrolls">{body}</div>'
    if fold:
        page = f'<details class="folded"><summary>{html.escape(fold)}</summary>{page}</details>'
    display({"text/html": page, "text/plain": caption}, raw=True)


def _written(label: object) -> object:
    return written(label) if isinstance(label, str) else label


def draw(figure: Figure, caption: str, alt: str) -> None:
    """A figure over its caption; ``alt`` describes it for a reader who cannot see it."""
    figure.savefig(png := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
    plt.close(figure)
    display(Image(png.getvalue(), metadata={"alt": alt}))  # Colab's IPython 7 has no alt=.
    say(f"*{caption}*")

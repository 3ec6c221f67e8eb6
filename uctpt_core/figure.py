"""The kind of matplotlib figure that the library returns."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure


class PaperFigure(Figure):
    """A notebook shows it as a cell's result, though pyplot does not know it."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With TrueType fonts, as many publishers refuse matplotlib's usual Type 3."""
        with rc_context({"pdf.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()

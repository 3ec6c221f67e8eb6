"""``uctpt_core.report.results``, whose results had their model's label as ``model``."""

from uctpt_book.results import Results

Results.model = Results.model_label  # type: ignore[attr-defined]

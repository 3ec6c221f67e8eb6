"""``uctpt_core.study.plots``, which also had the markers."""

from uctpt_book.plots import *  # noqa: F403
from uctpt_core.report.colours import MARKERS as MARKERS

"""``uctpt_core.study.coverage``, which is now ``uctpt_book.simulation``."""

from uctpt_book.simulation import WORLDS, World
from uctpt_book.simulation import hit_rates as coverage

__all__ = ["WORLDS", "World", "coverage"]

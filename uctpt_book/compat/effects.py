"""``uctpt_core.study.effects``, which is now ``uctpt_book.headline``."""

from uctpt_book.headline import ALT, effects_figure

__all__ = ["ALT", "effects_figure"]

"""UC-TPT and its rivals: calibrated test-time prompt tuning of CLIP."""

import sys

import lazy_loader

from uctpt_core.compat import OldImports

__version__ = "0.1.0"
sys.meta_path.insert(0, OldImports())

# The names of __init__.pyi load on first use, so `uctpt --help` and `report` do without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

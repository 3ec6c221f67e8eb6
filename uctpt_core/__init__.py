"""UC-TPT and its rivals: calibrated test-time prompt tuning of CLIP."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from uctpt_core.moved import MovedModules

__version__ = "0.1.0"
sys.meta_path.append(MovedModules())

# Imported on first use, so that `uctpt --help` and `uctpt report` do without torch.
_HOMES = {
    "Classifier": "classifier",
    "Comparison": "report.comparison",
    "Dataset": "data.dataset",
    "FeatureCache": "data.cache",
    "InputError": "errors",
    "METHODS": "method.presets",
    "Model": "models.model",
    "Panel": "classifier",
    "Prediction": "prediction",
    "Run": "evaluation.records",
    "Settings": "method.settings",
    "State": "method.state",
    "compare": "report.comparison",
    "import_logits": "evaluation.importing",
    "load_dataset": "data.loading",
    "load_model": "models.loading",
    "load_run": "evaluation.records",
    "run": "evaluation.runner",
    "save_plots": "report.figures",
    "settings_for": "classifier",
    "summarise": "report.tables",
    "wrap_model": "models.loading",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from uctpt_core.classifier import Classifier as Classifier
    from uctpt_core.classifier import Panel as Panel
    from uctpt_core.classifier import settings_for as settings_for
    from uctpt_core.data.cache import FeatureCache as FeatureCache
    from uctpt_core.data.dataset import Dataset as Dataset
    from uctpt_core.data.loading import load_dataset as load_dataset
    from uctpt_core.errors import InputError as InputError
    from uctpt_core.evaluation.importing import import_logits as import_logits
    from uctpt_core.evaluation.records import Run as Run
    from uctpt_core.evaluation.records import load_run as load_run
    from uctpt_core.evaluation.runner import run as run
    from uctpt_core.method.presets import METHODS as METHODS
    from uctpt_core.method.settings import Settings as Settings
    from uctpt_core.method.state import State as State
    from uctpt_core.models.loading import load_model as load_model
    from uctpt_core.models.loading import wrap_model as wrap_model
    from uctpt_core.models.model import Model as Model
    from uctpt_core.prediction import Prediction as Prediction
    from uctpt_core.report.comparison import Comparison as Comparison
    from uctpt_core.report.comparison import compare as compare
    from uctpt_core.report.figures import save_plots as save_plots
    from uctpt_core.report.tables import summarise as summarise


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

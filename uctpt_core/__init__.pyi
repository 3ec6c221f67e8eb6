# The public interface. __init__.py imports each name on its first use.
from .classifier import Classifier as Classifier
from .classifier import Panel as Panel
from .classifier import settings_for as settings_for
from .data.cache import FeatureCache as FeatureCache
from .data.dataset import Dataset as Dataset
from .data.loading import load_dataset as load_dataset
from .errors import InputError as InputError
from .evaluation.importing import import_logits as import_logits
from .evaluation.records import Run as Run
from .evaluation.records import load_run as load_run
from .evaluation.runner import run as run
from .method.presets import METHODS as METHODS
from .method.settings import Settings as Settings
from .method.state import State as State
from .models.loading import load_model as load_model
from .models.loading import wrap_model as wrap_model
from .models.model import Model as Model
from .prediction import Prediction as Prediction
from .report.comparison import Comparison as Comparison
from .report.comparison import compare as compare
from .report.figures import plot_run as plot_run
from .report.figures import save_plots as save_plots
from .report.tables import summarise as summarise
from .report.typesetting import Latex as Latex

__version__: str

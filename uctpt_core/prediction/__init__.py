"""What a classifier returns for one image."""

from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch import Tensor

from uctpt_core.data.views import ViewSettings, make_views
from uctpt_core.engine.outcome import Outcome, Step
from uctpt_core.errors import InputError


@dataclass(frozen=True, repr=False)
class Prediction:
    """The answer, and what happened on the way.

    Shapes: N views, C classes, d feature channels, and a prompt of m tokens of width w. N is 1 for
    a method that reads no crop, such as zero-shot.
    """

    classes: tuple[str, ...]
    logits: Tensor
    """[C], on the CPU."""
    outcome: Outcome
    """The loop's own tensors, on the model's device."""
    _source: Image.Image | Tensor | None = None  # The image or its views, for plot().
    _view_settings: ViewSettings | None = None

    @property
    def probabilities(self) -> Tensor:
        """[C], in the order of ``classes``."""
        return self.logits.softmax(-1)

    @property
    def index(self) -> int:
        """The predicted class's place in ``classes``."""
        return int(self.logits.argmax())

    @property
    def label(self) -> str:
        """The predicted class's name."""
        return self.classes[self.index]

    @property
    def confidence(self) -> float:
        """The predicted class's probability."""
        return float(self.probabilities.max())

    @property
    def prompt(self) -> Tensor:
        """The tuned prompt [m, w], on the CPU."""
        return self.outcome.prompt.cpu()

    @property
    def logits_before(self) -> Tensor:
        """View 0's logits [C] before the step, on the CPU."""
        return self.outcome.view_logits_before[0].cpu()

    @property
    def confidence_before(self) -> float:
        """View 0's largest probability before the step."""
        return float(self.logits_before.softmax(-1).max())

    @property
    def image_features(self) -> Tensor:
        """The views' unit features [N, d], on the CPU."""
        assert self.outcome.image is not None
        return self.outcome.image.to("cpu", copy=True)

    @property
    def view_logits(self) -> Tensor:
        """Every view's logits [N, C] after the step, on the CPU."""
        assert self.outcome.view_logits_after is not None
        return self.outcome.view_logits_after.to("cpu", copy=True)

    @property
    def view_logits_before(self) -> Tensor:
        """Every view's logits [N, C] before the step, on the CPU."""
        return self.outcome.view_logits_before.to("cpu", copy=True)

    @property
    def steps(self) -> list[Step]:
        """Each step's uncertainties and gates, loss terms and gradient; empty with no step."""
        return self.outcome.steps

    def top(self, k: int = 5) -> list[tuple[str, float]]:
        """The ``k`` likeliest classes with their probabilities, from the likeliest down."""
        if k < 1:
            raise InputError(f"top takes a count of at least 1; got {k}.")
        probabilities = self.probabilities.tolist()
        order = self.logits.argsort(descending=True, stable=True)[:k].tolist()
        return [(self.classes[index], probabilities[index]) for index in order]

    def views(self) -> Tensor:
        """The views as pictures, [N, H, W, 3] from 0 to 1."""
        source, settings = self._source, self._view_settings
        assert source is not None and settings is not None
        views = source.cpu() if isinstance(source, Tensor) else make_views(source, settings)
        views = views.float().permute(0, 2, 3, 1)
        return (views * views.new_tensor(settings.std) + views.new_tensor(settings.mean)).clamp(
            0, 1
        )

    def plot(self) -> Any:
        """A matplotlib figure: the most and least trusted views, and what the step changed."""
        from uctpt_core.prediction.picture import step_figure  # matplotlib is slow to import.

        return step_figure(self)

    def __repr__(self) -> str:
        return f"Prediction({self.label!r}, confidence={self.confidence:.2f})"

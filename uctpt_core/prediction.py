"""What a classifier returns for one image."""

from dataclasses import dataclass

from torch import Tensor

from uctpt_core.method.adapt import Outcome, Step


@dataclass(frozen=True, repr=False)
class Prediction:
    """The answer, and what happened on the way. Shapes: N views, C classes, m prompt tokens."""

    classes: tuple[str, ...]
    logits: Tensor
    """[C], on the CPU."""
    outcome: Outcome
    """The loop's own tensors, on the model's device."""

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
        return self.outcome.view_logits[0].cpu()

    @property
    def confidence_before(self) -> float:
        """View 0's largest probability before the step."""
        return float(self.logits_before.softmax(-1).max())

    @property
    def steps(self) -> list[Step]:
        """Each step's uncertainties and gates, loss terms and gradient."""
        return self.outcome.steps

    def __repr__(self) -> str:
        return f"Prediction({self.label!r}, confidence={self.confidence:.2f})"

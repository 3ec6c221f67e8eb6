"""What an objective or a prediction is given."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.method.settings import Settings


@dataclass(frozen=True, repr=False)
class State:
    """One image's views and classes, read-only. Shapes: N views, C classes, d channels.

    An objective sees it at the current prompt, and a prediction at the tuned one.
    """

    logits: Tensor
    """[N, C]. View 0 is the plain image. An objective's gradient passes through these."""
    text: Tensor
    """The classes' unit features [C, d]. An objective's gradient passes through these too."""
    before: Tensor
    """The logits [N, C] before any step."""
    text_before: Tensor
    """The classes' unit features [C, d] before any step."""
    image: Tensor
    """The views' unit features [N, d]."""
    gate: Tensor
    """Each view's weight [N]; all ones for a method with no gate."""
    chosen: Tensor
    """The indices of the views that ``select`` keeps, from the lowest entropy up."""
    scale: float
    """The model's factor from cosines to logits."""
    settings: Settings
    """The method's options."""
    _find_manual: Callable[[], Tensor]  # It costs a pass of the text tower, and few need it.

    @property
    def manual(self) -> Tensor:
        """The frozen unit features [C, d] of "a photo of a {name}."."""
        return self._find_manual().clone()


def partial_state(**fields: Any) -> State:
    """A state with only some of its fields. Reading another says that it was not given."""

    class Partial(SimpleNamespace):
        def __getattr__(self, name: str) -> Any:
            raise InputError(f"This method also reads `{name}`, which was not given.")

    return cast(State, Partial(**{k: value for k, value in fields.items() if value is not None}))

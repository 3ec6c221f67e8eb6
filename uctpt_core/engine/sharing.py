"""The work that is done once and kept, and when two methods' work is the same."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from torch import Tensor

from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.outcome import Term, Tuned
from uctpt_core.method.objectives import soc_weight
from uctpt_core.method.settings import Settings

Key = TypeVar("Key")
Value = TypeVar("Value")
# Options that are read only after a gradient has been taken, or that add a term of their own.
NOT_IN_THE_OBJECTIVE = {"regularisers", "reg_weight", "steps", "lr", "weight_decay", "prediction"}


@dataclass
class KeptBetweenImages:
    """Work on one class list and starting prompt that no image has a part in."""

    # The text tower at the starting prompt, with its graph.
    text_tower: Linearised | None = None
    # The gradient there of each regulariser that ignores the image.
    regularisers: dict[Hashable, Term] = field(default_factory=dict)
    # The whole step of each method that ignores the image, by ``steps_key``.
    fixed_steps: dict[Hashable, Tuned] = field(default_factory=dict)
    # The mapper's two seeded matrices, by their sizes and the seed.
    mappers: dict[Hashable, tuple[Tensor, Tensor]] = field(default_factory=dict)


@dataclass
class KeptBetweenMethods:
    """Work on one image, from one starting prompt, that several methods may need."""

    # MaPLe's image tower at the starting prompt.
    image_tower: Linearised | None = None
    # The gradient there of each objective, by ``objective_key``.
    objectives: dict[Hashable, Term] = field(default_factory=dict)
    # How the logits move there along each probe, by the probe's random stream and number.
    tangents: dict[tuple[str, int], Tensor] = field(default_factory=dict)
    # The exact sensitivities there, of "logits" and of "probabilities".
    sensitivities: dict[str, Tensor] = field(default_factory=dict)
    # Each whole step, by ``steps_key``.
    steps: dict[Hashable, Tuned] = field(default_factory=dict)


def remember(memo: dict[Key, Value], key: Key | None, compute: Callable[[], Value]) -> Value:
    """``compute()``, once for each key of ``memo``; or every time, if the key is None."""
    if key is None:
        return compute()
    if key not in memo:
        memo[key] = compute()
    return memo[key]


def objective_key(settings: Settings, seed: int) -> Hashable | None:
    """The same for methods whose objectives have the same gradient, such as TPT and O-TPT."""
    key = _key(settings, seed, ignored=NOT_IN_THE_OBJECTIVE)
    return key and (key, settings.objective == "soc" and soc_weight(settings))


def steps_key(settings: Settings, seed: int) -> Hashable | None:
    """The same for methods that differ only in how they predict, such as TPT and CoTS."""
    return _key(settings, seed, ignored={"prediction"})


def _key(settings: Settings, seed: int, ignored: set[str]) -> Hashable | None:
    # We cannot know what a user's function reads, and a running range is each method's own.
    roles = {role for role, _ in settings.own_functions}
    if roles - {"prediction"} or settings.normalisation == "running":
        return None
    return seed, tuple((name, value) for name, value in settings if name not in ignored)

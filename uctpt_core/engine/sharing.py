"""Doing a piece of work once, and deciding when two methods' work is the same."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from uctpt_core.method.settings import Settings

T = TypeVar("T")
# Options that are read only after a gradient has been taken, or that add a term of their own.
NOT_IN_THE_OBJECTIVE = {"regularisers", "steps", "lr", "weight_decay", "prediction"}


def remember(memo: dict[Any, Any], key: Any, compute: Callable[[], T]) -> T:
    """``compute()``, once for each key of ``memo``; or every time, if the key is None."""
    if key is None:
        return compute()
    if key not in memo:
        memo[key] = compute()
    return memo[key]


def objective_key(settings: Settings, seed: int) -> Hashable | None:
    """The same for methods whose objectives have the same gradient, such as TPT and O-TPT."""
    return _key(settings, seed, ignored=NOT_IN_THE_OBJECTIVE)


def steps_key(settings: Settings, seed: int) -> Hashable | None:
    """The same for methods that differ only in how they predict, such as TPT and CoTS."""
    return _key(settings, seed, ignored={"prediction"})


def _key(settings: Settings, seed: int, ignored: set[str]) -> Hashable | None:
    # We cannot know what a user's function reads, and a running range is each method's own.
    roles = {role for role, _ in settings.own_functions}
    if roles - {"prediction"} or settings.depends_on_order:
        return None
    return seed, tuple((name, value) for name, value in settings if name not in ignored)

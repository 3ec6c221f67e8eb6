"""A method's settings: all of its options, checked together."""

from typing import Any, get_args

from pydantic import ValidationError

from uctpt_core.errors import InputError, unknown
from uctpt_core.functions import check_arguments, describe_function, memory_of, with_arguments
from uctpt_core.method.options import (
    ConditioningOptions,
    GateOptions,
    LossOptions,
    PromptOptions,
    StepOptions,
    UncertaintyOptions,
    ViewOptions,
)


# pydantic lists the last base's fields first, so this gives them in the order of the stages.
class Settings(
    StepOptions,
    LossOptions,
    GateOptions,
    UncertaintyOptions,
    ConditioningOptions,
    PromptOptions,
    ViewOptions,
):
    """A method is one row of these. The defaults are UC-TPT's."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if len(self.reg_weight) not in (0, 1, len(self.regularisers)):
            raise InputError("reg_weight takes one number, or one for each regulariser.")
        if self.tuned_tokens and (self.checkpoint or self.random_prompt):
            raise InputError("tuned_tokens is for a template: drop checkpoint and random_prompt.")
        for role, function in self.own_functions:
            check_arguments(role, function)

    @property
    def own_functions(self) -> list[tuple[str, Any]]:
        """The role and the function of each part that the user wrote."""
        parts = [
            ("gate", self.gate),
            ("objective", self.objective),
            ("prediction", self.prediction),
        ]
        regularisers = [("regulariser", choice) for choice in self.regularisers]
        return [(role, choice) for role, choice in [*parts, *regularisers] if callable(choice)]

    @property
    def depends_on_order(self) -> bool:
        """Whether an image's result depends on the images before it."""
        has_memory = any(memory_of(function) is not None for _, function in self.own_functions)
        return has_memory or self.normalisation == "running" or self.prediction == "tda"

    @property
    def tunes(self) -> bool:
        """Whether there is a step to take."""
        return self.steps > 0 and (self.objective != "none" or bool(self.regularisers))

    def describe(self) -> dict[str, Any]:
        """As JSON values. A function appears by its name."""
        return {name: _describe(value) for name, value in self}


def make_settings(options: dict[str, Any]) -> Settings:
    """Checked settings from Python values or the command line's strings.

    A key such as ``objective.alpha`` gives an argument to the user's function in that place.
    """
    options = with_arguments(options)
    for name in options:
        if name not in Settings.model_fields:
            raise unknown("option", name, Settings.model_fields)
    try:
        return Settings(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "literal_error":
            choices = _choices(Settings.model_fields[name].annotation)
            raise unknown(f"value for {name}:", problem["input"], choices) from None
        raise InputError(f"{name}={options[name]!r} is not valid: {problem['msg']}.") from None


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _describe(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    return describe_function(value) if callable(value) else value

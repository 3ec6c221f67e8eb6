"""A user's own function: what to call it, the form that it must have, and refusing any other."""

import inspect
from collections.abc import Callable
from typing import Any

from uctpt_core.errors import InputError, first_line, is_out_of_memory

FORMS = {
    "objective": "f(state), and return one differentiable number, made from state.logits or "
    "state.text",
    "prediction": "f(state), and return a tensor of logits [C], one for each class",
    "gate": "f(u), and return a tensor of weights [N], one for each view",
    "regulariser": "f(text) or f(text, manual, labels), and return one differentiable number",
}


def function_name(function: str | Callable[..., Any]) -> str:
    """What to call a part of a method, whether it is built in or a user's function."""
    if isinstance(function, str):
        return function
    return getattr(function, "__name__", type(function).__name__)


def wrong_form(role: str, function: Callable[..., Any], problem: str) -> InputError:
    """The error that says what went wrong with ``function``, and what its ``role`` asks for."""
    name = function_name(function)
    return InputError(f"The {role} {name} {problem}. It must have the form {FORMS[role]}.")


def parameters_of(function: Callable[..., Any]) -> inspect.Signature:
    """A function's signature; a PyTorch module's is that of its ``forward``."""
    try:
        return inspect.signature(getattr(function, "forward", function))
    except ValueError:  # Functions written in C, such as torch.sigmoid, declare none.
        return inspect.signature(lambda *arguments: None)


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether ``function`` can be called with this many positional arguments."""
    try:
        parameters_of(function).bind(*range(count))
    except TypeError:
        return False
    return True


def wants_labels(regulariser: Callable[..., Any]) -> bool:
    """Whether to pass it three arguments: when it needs three, whatever it calls them."""
    if not takes(regulariser, 1):
        return True
    # Either call would do, as for f(text, manual=None, labels=None). Only a name can tell.
    return list(parameters_of(regulariser).parameters)[2:3] == ["labels"] and takes(regulariser, 3)


def check_arguments(role: str, function: Callable[..., Any]) -> None:
    """Refuse a function that cannot be called as its ``role`` will call it."""
    if not (takes(function, 1) or (role == "regulariser" and takes(function, 3))):
        raise wrong_form(role, function, f"takes {parameters_of(function)}")


def call(role: str, function: Callable[..., Any], *arguments: Any, shape: tuple[int, ...]) -> Any:
    """``function(*arguments)``, which must be a tensor of ``shape``; a loss has the shape ()."""
    from torch import Tensor  # The settings import this module, and do without torch.

    try:
        result = function(*arguments)
    except (AttributeError, IndexError, RuntimeError, TypeError) as error:
        if is_out_of_memory(error):  # The caller retries with smaller chunks.
            raise
        raise wrong_form(role, function, f"failed: {first_line(error)}") from error
    if not isinstance(result, Tensor):
        raise wrong_form(role, function, f"returned {type(result).__name__}")
    is_loss = shape == ()
    if result.numel() != 1 if is_loss else result.shape != shape:
        raise wrong_form(role, function, f"returned the shape {list(result.shape)}")
    if is_loss and not result.requires_grad:
        raise wrong_form(role, function, "returned a number that has no gradient")
    return result.reshape(shape)

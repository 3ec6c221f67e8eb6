"""A user's own function: what to call it, the form that it must have, and refusing any other."""

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uctpt_core.errors import InputError, first_line, is_out_of_memory

PREFIX = "function "  # How a run's settings mark one.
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
    if isinstance(function, partial):
        name, given, named = function_name(function.func), function.args, function.keywords
    elif hasattr(function, "__name__"):
        return function.__name__
    else:  # An object, with those of its constructor's numbers and words that it has kept.
        kind: Any = type(function)
        kept = {
            key: getattr(function, key, None) for key in parameters_of(kind.__init__).parameters
        }
        named = {key: value for key, value in kept.items() if isinstance(value, str | int | float)}
        name, given = type(function).__name__, ()
    arguments = [*map(spelled_value, given), *(f"{k}={spelled_value(v)}" for k, v in named.items())]
    return f"{name}({','.join(arguments)})" if arguments else name


def spelled_value(value: Any) -> str:
    """A value in a row's name, the same whether it came as text or as a number."""
    if callable(value):
        return function_name(value)
    try:
        return f"{float(str(value)):.12g}"
    except ValueError:
        return str(value)


def describe_function(function: Callable[..., Any]) -> str:
    """What a run's settings hold in its place. ``evaluation/behaviour.py`` tells two apart."""
    return PREFIX + function_name(function)


def with_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """``options``, with each key such as ``objective.alpha`` handed to that function or class."""
    bound = {key: value for key, value in options.items() if "." not in key}
    arguments: dict[str, dict[str, Any]] = {k: {} for k in bound if inspect.isclass(bound[k])}
    for key in options.keys() - bound.keys():
        option, _, name = key.partition(".")
        if not callable(bound.get(option)):
            raise InputError(f"{key}: {option!r} is neither a method here nor a function of yours.")
        arguments.setdefault(option, {})[name] = options[key]
    for option, own in arguments.items():
        function, named = bound[option], dict(sorted(own.items()))
        try:
            inspect.signature(function).bind_partial(**named)
            is_class = inspect.isclass(function)
            bound[option] = function(**named) if is_class else partial(function, **named)
        except TypeError as error:
            raise InputError(f"The {option} {function_name(function)}: {error}.") from error
    return bound


def memory_of(function: Any) -> Any:
    """The object behind ``function`` that declares a memory; None if there is none."""
    while isinstance(function, partial):
        function = function.func
    owner = getattr(function, "__self__", function)
    if not (hasattr(owner, "state_dict") and hasattr(owner, "load_state_dict")):
        return None
    # Every PyTorch module has the two methods, so one that never changes is marked by a run.
    is_empty_module = hasattr(owner, "named_buffers") and not owner.state_dict()
    return None if is_empty_module or getattr(owner, "_never_changes", False) else owner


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
        frames, ours = traceback.extract_tb(error.__traceback__)[1:], Path(__file__).parent
        in_a_built_in = any(Path(frame.filename).is_relative_to(ours) for frame in frames)
        if in_a_built_in or is_out_of_memory(error):  # The latter is retried with smaller chunks.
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


def are_probabilities(rows: np.ndarray, rounding: float = 1e-5) -> bool:
    """Whether ``rows`` [n, C] are shares, percentages or counts of votes, and so not logits.

    Such rows are never negative, and differ while their total stays the same.
    """
    totals = rows.sum(1, dtype=np.float64)
    if not (rows.min() >= 0 and totals.min() > 0):
        return False
    if any(np.allclose(totals, whole, rtol=rounding, atol=0) for whole in (1, 100)):
        return True
    are_telling = len(np.unique(rows, axis=0)) > 2 or bool((rows == rows.round()).all())
    return are_telling and bool(np.allclose(totals, totals[0], rtol=min(rounding, 1e-3), atol=0))


def check_are_logits(prediction: Callable[..., Any], results: np.ndarray) -> None:
    """Refuse a prediction whose ``results`` [n, C] are probabilities at any scale."""
    if are_probabilities(results):
        raise wrong_form("prediction", prediction, "returned probabilities; take their logarithm")

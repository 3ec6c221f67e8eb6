"""Knowing a user's function by what it computes: its answers on a few fixed inputs.

An edit to a helper that it calls changes those answers, and a line that only writes a log does not.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.classifier import seeded
from uctpt_core.errors import InputError
from uctpt_core.evaluation.manifest import same_answers
from uctpt_core.functions import (
    check_are_logits,
    function_name,
    memory_of,
    wants_labels,
)
from uctpt_core.method.settings import Settings
from uctpt_core.method.state import State
from uctpt_core.models.model import Model
from uctpt_core.seeds import stream

VIEWS, CLASSES = 64, 10
SCALES = (10.0, 40.0, 100.0)  # These make a hesitant image, a usual one and a confident one.
STREAM = 24  # How many images a function with memory is shown, so that a cache fills.
KEPT = 4  # How many random projections stand for each answer.


def behaviour_of(settings: Settings, model: Model, classes: int) -> dict[str, Any] | None:
    """The answers of a method's own functions, for the manifest; None if they take no such inputs.

    Ten classes are tried first, so that one function gives the same answers for every dataset.
    """
    for count in (CLASSES, classes):
        try:
            answers = [
                answer
                for role, function in settings.own_functions
                for answer in _checked_answers(role, function, model, count)
            ]
        except InputError:
            raise
        except Exception:  # It may be made for one class list. The run reports any real fault.
            continue
        return {"classes": count, "answers": answers}
    return None


def mark_frozen_modules(settings: Settings, model: Model, classes: int) -> None:
    """A PyTorch module has a memory only if calling it changes its ``state_dict``."""
    for role, function in settings.own_functions:
        if not isinstance(module := memory_of(function), torch.nn.Module):
            continue
        for count in (CLASSES, classes):
            tried = deepcopy(function)
            with suppress(Exception):  # As in behaviour_of.
                _answers(role, tried, model, count, STREAM)
                torch.testing.assert_close(
                    memory_of(tried).state_dict(), module.state_dict(), rtol=0, atol=0
                )
                vars(module)["_never_changes"] = True
                break


def _answers(
    role: str, function: Callable[..., Any], model: Model, classes: int, images: int
) -> list[np.ndarray]:
    with seeded(model, "behaviour"), torch.inference_mode(False), torch.enable_grad():
        states = (
            _fixed_state(model, classes, image, role != "prediction") for image in range(images)
        )
        found = [part for state in states for part in _answer(role, function, state)]
    return [part.detach().double().cpu().numpy().ravel() for part in found]


def _checked_answers(
    role: str, function: Callable[..., Any], model: Model, classes: int
) -> list[list[float]]:
    has_memory = memory_of(function) is not None
    function, images = (deepcopy(function), STREAM) if has_memory else (function, len(SCALES))
    answers = partial(_answers, role, function, model, classes, images)
    first = answers()
    if role == "prediction":
        check_are_logits(function, np.stack(first))
    if not has_memory and not same_answers(_shortened(first), _shortened(answers())):
        raise undeclared_memory(f"The {role} {function_name(function)}")
    return _shortened(first)


def undeclared_memory(subject: str) -> InputError:
    """The error for a function that remembers its inputs without saying so."""
    return InputError(
        f"{subject} gave another answer to the same input, so it keeps state between calls. "
        "Declare that: make it an object with __call__, state_dict() and load_state_dict(saved). "
        "A run then shows it each image once, in a shuffled order, and can resume it."
    )


def _answer(role: str, function: Callable[..., Any], state: State) -> list[Tensor]:
    """What the function returns; and for a loss, its gradient, which is what a step reads."""
    arguments: tuple[Any, ...] = (state.gate,) if role == "gate" else (state,)
    if role == "regulariser":
        labels = state.before.argmax(-1)
        arguments = (state.text, state.manual, labels) if wants_labels(function) else (state.text,)
    result = function(*arguments)
    if role in ("gate", "prediction"):
        return [result]
    return [result, *torch.autograd.grad(result, state.text)]


def _fixed_state(model: Model, classes: int, number: int, differentiable: bool) -> State:
    """Classes as alike as CLIP's, and views that lean towards one of them."""
    random, scale = stream("behaviour", classes, number), SCALES[number % len(SCALES)]

    def near(centre: Tensor | float, rows: int, distance: float) -> Tensor:
        noise = torch.from_numpy(random.standard_normal((rows, model.channels), "f"))
        return normalize(centre + distance * normalize(noise.to(model.hardware.device)))

    manual = near(near(0.0, 1, 1), classes, 0.5)
    start = near(manual, classes, 0.1)
    text, image = near(start, classes, 0.1).requires_grad_(differentiable), near(start[0], VIEWS, 3)
    gate = torch.from_numpy(random.random(VIEWS, "f")).to(image)
    logits, before = scale * image @ text.T, scale * image @ start.T
    chosen = torch.arange(1, 7, device=image.device)
    return State(
        logits, text, before, start, image, gate, chosen, scale, Settings(), lambda: manual
    )


def _shortened(answers: list[np.ndarray]) -> list[list[float]]:
    """A few numbers for each answer, which move when any of its own does."""
    return [
        np.nan_to_num(stream("projection").standard_normal((KEPT, len(one))) @ one).tolist()
        for one in answers
    ]

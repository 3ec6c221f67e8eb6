"""Every option of the adaptation loop. A method is one row of these."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from uctpt_core.errors import MAX_VIEWS, InputError, unknown
from uctpt_core.method.functions import describe_function

Function = Callable[..., Any]
Uncertainty = Literal["align", "variance", "jacobian"]
GateName = Literal["sigmoid", "tanh", "inverse-square", "exponential", "none"]
RegulariserName = Literal["dispersion", "orthogonality", "angular", "angular-released", "topology"]


def _as_tuple(value: Any) -> Any:
    """Accept one value, a list, or the command line's "a,b"."""
    if isinstance(value, str):
        return tuple(part.strip() for part in value.split(",") if part.strip() not in ("", "none"))
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


def _as_optional(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, str) and value.lower() in ("", "none") else value


Many, Maybe = BeforeValidator(_as_tuple), BeforeValidator(_as_optional)
Count = Annotated[int, Field(ge=1)]
Size = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    """The defaults are UC-TPT's. Equation numbers are its paper's."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 64
    """N, the plain image included."""
    augmix: bool = True
    """Apply AugMix to the random crops. The dataset table turns it off for ImageNet."""
    template: str = "a photo of a {}."
    """The sentence. Its words, apart from the class name, are the prompt."""
    random_prompt: bool = False
    """Start from seeded normal vectors (σ = 0.02) in place of the template's words."""
    checkpoint: Annotated[str | None, Maybe] = None
    """Start from this CoOp, CoCoOp or MaPLe file."""

    steps: Annotated[int, Field(ge=0)] = 1
    """AdamW steps for each image."""
    lr: Size = 5e-3
    """AdamW's learning rate."""
    weight_decay: Size = 0.01
    """AdamW's weight decay."""
    select: Share = 1.0
    """The share of views, lowest entropy first, in the objective or the vote."""
    objective: Literal["target", "entropy", "marginal", "none"] = "target"
    """`target` (Eq. 18), each view's `entropy`, that of their mean (`marginal`), or `none`."""
    nu: Size = 0.1
    """ν in Eq. 15; 0 gives Shannon's entropy."""
    detach_target: bool = False
    """Stop the gradient through φ."""
    prediction: Literal["plain", "ensemble", "vote", "rescaled"] = "plain"
    """The `plain` view, R-TPT's `ensemble`, ZERO's `vote`, or SaLS's `rescaled` logits."""

    regularisers: Annotated[tuple[RegulariserName | Function, ...], Many] = ("topology",)
    """`dispersion`, `orthogonality`, `angular`, `angular-released`, `topology`, or functions."""
    reg_weight: Annotated[tuple[float, ...], Many] = ()
    """λ: one for all, or one each. By default each regulariser's own, and 1 for a function."""
    natural_shift: bool = False
    """Use the smaller default λ that the papers give for ImageNet's variants."""
    pairs: Literal["views", "active", "all"] = "views"
    """Eq. 20 over pairs of `views`, of `active` classes, or of `all` classes (Eq. 48)."""
    pair_reduction: Literal["mean", "sum"] = "mean"
    """The `mean` of Eq. 20 over its pairs, or the `sum` as printed."""

    gate: GateName | Function = "sigmoid"
    """`sigmoid` (Eq. 17), `tanh`, `inverse-square`, `exponential`, `none`, or a function."""
    k0: Size = 10.0
    """The gate's slope."""
    u0: float = 0.01
    """The gate's midpoint."""
    uncertainties: Annotated[tuple[Uncertainty, ...], Many, Field(min_length=1)] = get_args(
        Uncertainty
    )
    """The terms of Eq. 14."""
    fusion: Literal["sum", "weighted", "rank", "per-component"] = "sum"
    """`sum` the terms, `weighted`, by `rank`, or normalised `per-component` first."""
    fusion_weights: Annotated[tuple[Size, Size, Size], Many] = (0.6, 0.2, 0.2)
    """For weighted fusion: align, variance, jacobian."""
    normalisation: Literal["min-max", "z-score", "running"] = "min-max"
    """`min-max` (Eq. 30) or `z-score` over the views, or `running` over the images."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.9
    """Of the running minimum and maximum."""
    noise_samples: Annotated[int, Field(ge=1, le=1024)] = 5
    """K in Eq. 12."""
    sigma: Size = 0.01
    """σ in Eq. 10."""
    scale_noisy_logits: bool = True
    """Use the model's logit scale in Eq. 11; false is the equation as printed."""
    jacobian: Literal["hutchinson", "exact"] = "hutchinson"
    """`hutchinson` (Eq. 36), or `exact` (Eq. 13) at one backward pass for each view."""
    jacobian_of: Literal["probabilities", "logits"] = "probabilities"
    """`probabilities`, or `logits` as in Lemma H.3."""
    probes: Count = 1
    """Rademacher probes in Eq. 36."""
    jacobian_mass: Share = 0.999
    """Eq. 36 runs over each view's fewest classes that hold this much probability."""
    jacobian_classes: Annotated[Count | None, Maybe] = None
    """Or over this many classes (Appendix D)."""

    injection: Literal["scalar", "vector", "none"] = "scalar"
    """`scalar` (Eq. 7, which does nothing on CLIP), a `vector` for each token, or `none`."""
    image_layer: Count = 1
    """The image block, or ResNet stage, that Eq. 5 reads."""
    text_layer: Count = 1
    """The text block after which Eq. 7 adds."""
    tune_mapper: bool = False
    """Update the mapper of Eq. 22 in the same step as the prompt."""

    @property
    def tunes(self) -> bool:
        """Whether there is a step to take."""
        return self.steps > 0 and (self.objective != "none" or bool(self.regularisers))

    def describe(self) -> dict[str, Any]:
        """As JSON values. A function appears as its name and a digest of its code."""
        return {name: _describe(value) for name, value in self}


def make_settings(options: dict[str, Any]) -> Settings:
    """Checked settings from Python values or the command line's strings."""
    for name in options:
        if name not in Settings.model_fields:
            raise unknown("option", name, Settings.model_fields)
    try:
        settings = Settings(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "literal_error":
            choices = _choices(Settings.model_fields[name].annotation)
            raise unknown(f"value for {name}:", problem["input"], choices) from None
        raise InputError(f"{name}={options[name]!r} is not valid: {problem['msg']}.") from None
    if len(settings.reg_weight) not in (0, 1, len(settings.regularisers)):
        raise InputError("reg_weight takes one number, or one for each regulariser.")
    return settings


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _describe(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    return describe_function(value) if callable(value) else value

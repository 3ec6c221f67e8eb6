"""Every option of a method, grouped by the stage that reads it, in the order of the stages.

The defaults are UC-TPT's, and equation numbers are its paper's.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from uctpt_core.errors import MAX_VIEWS
from uctpt_core.values import as_optional, as_pairs, as_tuple

LARGEST = 1e18  # The product of two such numbers still fits in float32.

Function = Callable[..., Any]
Uncertainty = Literal["align", "variance", "jacobian"]
GateName = Literal["sigmoid", "tanh", "inverse-square", "exponential", "none"]
ObjectiveName = Literal["target", "entropy", "marginal", "soc", "none"]
RegulariserName = Literal["dispersion", "orthogonality", "angular", "angular-released", "topology"]
PredictionName = Literal[
    "plain", "ensemble", "vote", "rescaled", "cots", "e-cots", "mta", "tps", "tda"
]
Descriptions = tuple[tuple[str, tuple[str, ...]], ...]  # each class's name and its sentences


Many, Maybe = BeforeValidator(as_tuple), BeforeValidator(as_optional)
Count = Annotated[int, Field(ge=1)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Size = Annotated[float, Field(ge=0, le=LARGEST)]
Share = Annotated[float, Field(gt=0, le=1)]


class Options(BaseModel):
    """Checked values that cannot be changed. The text under each is its line in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class ViewOptions(Options):
    """Views"""

    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 64
    """How many views N to make of each image, the plain one included."""
    augmix: bool = True
    """Apply AugMix to the random crops. The dataset table turns it off for ImageNet."""


class PromptOptions(Options):
    """The starting prompt"""

    template: str | Annotated[tuple[str, ...], Field(min_length=1)] = "a photo of a {}."
    """The sentence, a list of them, `openai-7` or `openai-80`. Their words are the prompt."""
    descriptions: Annotated[Descriptions, BeforeValidator(as_pairs)] = ()
    """More sentences for some or all classes, as `{name: [sentence, ...]}`. They are not tuned."""
    random_prompt: bool = False
    """Start from seeded normal vectors (σ = 0.02) in place of the template's words."""
    checkpoint: Annotated[str | None, Maybe] = None
    """Start from the prompt in this CoOp, CoCoOp or MaPLe file."""


class ConditioningOptions(Options):
    """Conditioning on the image"""

    injection: Literal["scalar", "vector", "none"] = "scalar"
    """Add to each token a `scalar` (Eq. 7, which does nothing on CLIP), a `vector`, or `none`."""
    image_layer: Count = 1
    """The image block, or ResNet stage, whose output Eq. 5 reads."""
    text_layer: Count = 1
    """The text block to whose output Eq. 7 adds."""
    tune_mapper: bool = False
    """Update the mapper of Eq. 22 in the same step as the prompt."""


class UncertaintyOptions(Options):
    """Each view's uncertainty"""

    uncertainties: Annotated[tuple[Uncertainty, ...], Many, Field(min_length=1)] = get_args(
        Uncertainty
    )
    """Which terms enter Eq. 14."""
    noise_samples: Annotated[int, Field(ge=1, le=1024)] = 5
    """How many noisy copies K of each view's feature enter Eq. 12."""
    sigma: Size = 0.01
    """The standard deviation σ of that noise, in Eq. 10."""
    scale_noisy_logits: bool = True
    """Use the model's logit scale in Eq. 11; false is the equation as printed."""
    jacobian: Literal["hutchinson", "exact"] = "hutchinson"
    """`hutchinson` estimates its squared norm (Eq. 36); `exact` is the norm itself (Eq. 13)."""
    jacobian_of: Literal["probabilities", "logits"] = "probabilities"
    """Differentiate the `probabilities`, or the `logits` as Lemma H.3 does."""
    probes: Count = 1
    """How many random sign vectors Eq. 36 averages over."""
    jacobian_mass: Share = 0.999
    """Eq. 36 runs over each view's fewest classes that hold this much probability."""
    jacobian_classes: Annotated[Count | None, Maybe] = None
    """If given, Eq. 36 runs over this many classes instead (Appendix D)."""
    fusion: Literal["sum", "weighted", "rank", "per-component"] = "sum"
    """Add the terms as they are (`sum`), `weighted`, by `rank`, or normalised `per-component`."""
    fusion_weights: Annotated[tuple[Size, Size, Size], Many] = (0.6, 0.2, 0.2)
    """The weights of align, variance and jacobian in weighted fusion."""


class GateOptions(Options):
    """The gate"""

    normalisation: Literal["min-max", "z-score", "running"] = "min-max"
    """`min-max` (Eq. 30) or `z-score` over the views, or a `running` min-max over the images."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.9
    """The share of the running minimum and maximum that is kept from one image to the next."""
    gate: GateName | Function = "sigmoid"
    """`sigmoid` (Eq. 17), `tanh`, `inverse-square`, `exponential`, `none`, or a function."""
    k0: Size = 10.0
    """How steeply the gate falls as uncertainty rises."""
    u0: Number = 0.01
    """The normalised uncertainty at which the sigmoid gate is one half."""


class LossOptions(Options):
    """The loss"""

    select: Share = 1.0
    """The share of views, lowest entropy first, in the objective or the vote."""
    objective: ObjectiveName | Function = "target"
    """`target` (Eq. 18), each view's `entropy`, TPT's `marginal`, `soc`, `none`, or a function."""
    nu: Size = 0.1
    """The constant ν inside the logarithm of Eq. 15; 0 gives Shannon's entropy."""
    detach_target: bool = False
    """Stop the gradient through the entropy target φ."""
    regularisers: Annotated[tuple[RegulariserName | Function, ...], Many] = ("topology",)
    """`dispersion`, `orthogonality`, `angular`, `angular-released`, `topology`, or functions."""
    reg_weight: Annotated[tuple[Number, ...], Many] = ()
    """λ: one for all, or one each. By default each regulariser's own, and 1 for a function."""
    soc_weight: Annotated[Number | None, Maybe] = None
    """SoC's λ. By default its own, or `reg_weight` where no regulariser takes that."""
    natural_shift: bool = False
    """Use the smaller default λ that the papers give for ImageNet's variants."""
    pairs: Literal["views", "active", "all"] = "views"
    """Take Eq. 20 over pairs of `views`, of the `active` classes that views name, or of `all`."""
    pair_reduction: Literal["mean", "sum"] = "mean"
    """Take the `mean` over those pairs, or the `sum` as Eq. 20 and 48 print it."""


class StepOptions(Options):
    """The step and the prediction"""

    steps: Annotated[int, Field(ge=0)] = 1
    """How many AdamW steps to take for each image."""
    tuned_tokens: Annotated[Count | None, Maybe] = None
    """How many tokens of each template the step may move, from the first. By default all."""
    lr: Size = 5e-3
    """AdamW's learning rate."""
    weight_decay: Size = 0.01
    """AdamW's weight decay."""
    prediction: PredictionName | Function = "plain"
    """`plain`, `ensemble`, `vote`, `rescaled`, `cots`, `e-cots`, `mta`, `tps`, `tda`, or yours."""

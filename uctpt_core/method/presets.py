"""The methods, each as its departures from the default settings."""

from typing import Any

from uctpt_core.errors import unknown
from uctpt_core.method.settings import Settings, make_settings

_PLAIN: dict[str, Any] = {"gate": "none", "injection": "none", "regularisers": ()}
_TPT = {**_PLAIN, "objective": "marginal", "select": 0.1}
_NO_OBJECTIVE = {**_PLAIN, "objective": "none"}

METHODS: dict[str, dict[str, Any]] = {
    "zero-shot": _NO_OBJECTIVE,
    "tpt": _TPT,
    "r-tpt": {**_TPT, "objective": "entropy", "nu": 0, "prediction": "ensemble"},
    "c-tpt": {**_TPT, "regularisers": "dispersion"},
    "o-tpt": {**_TPT, "regularisers": "orthogonality"},
    "a-tpt": {**_TPT, "regularisers": "angular"},
    "uc-tpt": {},
    "uc-tpt-literal": {"scale_noisy_logits": False, "pair_reduction": "sum"},
    "uc-tpt-detached": {"detach_target": True, "reg_weight": 0},
    "uc-tpt-tuned-mapper": {"injection": "vector", "tune_mapper": True},
    "a-tpt-released": {**_TPT, "regularisers": "angular-released"},
    "zero": {**_NO_OBJECTIVE, "select": 0.3, "prediction": "vote", "augmix": False},
    "tpt-sals": {**_TPT, "prediction": "rescaled"},
    "regulariser-only": {**_NO_OBJECTIVE, "regularisers": "orthogonality"},
    "soc": {**_TPT, "objective": "soc"},
    "cots": {**_TPT, "prediction": "cots"},
    "e-cots": {**_TPT, "prediction": "e-cots"},
    "uc-tpt-cots": {"prediction": "cots"},
    "mta": {**_NO_OBJECTIVE, "prediction": "mta", "augmix": False},
    "tps": {**_NO_OBJECTIVE, "prediction": "tps", "select": 0.1},
    "tda": {**_NO_OBJECTIVE, "prediction": "tda"},
}
# The rows of the paper's Table 1.
PAPER_METHODS = ("zero-shot", "tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt")
# All that zero-shot reads. It ignores any other option that a run gives to all of its methods.
ZERO_SHOT_READS = ("template", "descriptions", "random_prompt", "checkpoint")


def preset(method: str, /, **options: Any) -> Settings:
    """The settings of a named method, with ``options`` laid over them."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return make_settings({**METHODS[method], **options})

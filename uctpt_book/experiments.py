"""Every experiment of the book. ``uctpt record`` runs this list, and the notebooks read it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from uctpt_core.data.catalogue import BIOMEDICAL, DOMAINNET, NATURAL_SHIFTS, PACS, REMOTE_SENSING
from uctpt_core.method.presets import PAPER_METHODS

PROFILES = ("cpu", "colab", "paper")
CONFIDENT = 0.8  # Table 6 looks at errors that begin above this confidence.
Variant = dict[str, Any]  # {"method": name, **options}


def variant(method: str = "uc-tpt", **options: Any) -> Variant:
    """A method with some options changed."""
    return {"method": method, **options}


def key_of(chosen: Variant) -> str:
    """A variant's name in the records, such as ``uc-tpt k0=5``."""
    changes = [f"{name}={value}" for name, value in chosen.items() if name != "method"]
    return " ".join([chosen["method"], *changes])


@dataclass(frozen=True)
class Experiment:
    """Rows of a table, and where each profile runs them."""

    rows: dict[str, Variant]
    cpu: dict[str, int | None]  # dataset: how many images ViT-B/16 takes there; None for all
    gpu: tuple[str, ...]  # datasets of the colab and paper profiles
    colab: int = 100  # images a dataset there; the paper profile takes all
    models: tuple[str, ...] = ("ViT-B-16",)
    seeds: tuple[int, ...] = (0,)
    precisions: tuple[str | None, ...] = (None,)
    keep: tuple[str, ...] = ()
    folder: str = ""  # experiments that share a folder share their records
    # Under the cpu profile, the entries of REPRODUCTION that have its rows: "entry" or "entry/set".
    stored_in: tuple[str, ...] = ()
    paper_only: tuple[str, ...] = ()  # datasets too large to fetch on Colab
    paper: int | None = None
    # dataset: how many images SigLIP takes under the cpu profile; None for all
    siglip: dict[str, int | None] = field(default_factory=dict)
    siglip_rows: dict[str, Variant] | None = None  # in place of ``rows`` there, to save time
    confident_errors: bool = False  # whether to run only on zero-shot's confident errors
    gpu_rows: dict[str, Variant] = field(default_factory=dict)  # rows of the GPU profiles alone

    @property
    def every_row(self) -> dict[str, Variant]:
        """The rows that any model or profile runs."""
        return self.rows | self.gpu_rows


def _methods(names: Iterable[str]) -> dict[str, Variant]:
    return {name: variant(name) for name in names}


def _sweep(symbol: str, option: str, values: Iterable[Any], default: Any) -> dict[str, Variant]:
    return {
        f"{symbol} = {value}": variant(**({} if value == default else {option: value}))
        for value in values
    }


_LATER = _methods(("soc", "cots", "e-cots", "uc-tpt-cots"))
_VARIANTS = ("uc-tpt-literal", "a-tpt-released")
_CONTROLS = ("tpt-sals", "regulariser-only")
_ALL = _methods((*PAPER_METHODS, *_VARIANTS, *_CONTROLS))
# These have the regulariser of the paper's appendix, over all pairs of classes.
ALL_PAIRS = {
    f"{name}, appendix": variant(name, pairs="all") for name in ("uc-tpt", "uc-tpt-literal")
}
# ZERO needs crops of its own, without AugMix, which doubles the time of a run on a CPU.
_ZERO = _methods(["zero"])
# Table 1, SoC, and the rivals that cost no further pass of a tower.
_TABLE_1_AND_LATER = _methods((*PAPER_METHODS, "tpt-sals")) | _LATER
# The regulariser is zero where an image's views all agree. This row shows how often that is.
_NO_REGULARISER = {"uc-tpt, no regulariser": variant(reg_weight=0)}
_SIX = ("dtd", "pets", "caltech101", "ucf101", "flowers102", "aircraft")
_NINE = (*_SIX, "eurosat", "cars", "food101-published")
_FIVE = ("dtd", "flowers102", "pets", "eurosat", "cars")
_BOTH = ("ViT-B-16", "RN50")
_WITH_SIGLIP = ("ViT-B-16", "siglip")
_TERMS = ("align", "variance", "jacobian")
_RIVALS = {"c-tpt": "dispersion", "o-tpt": "orthogonality", "a-tpt": "angular"}
_STARTS: dict[str, dict[str, Any]] = {
    "manual": {},
    "random": {"random_prompt": True},
    "cool": {"template": "the photo of the cool {}."},
}
CHECKPOINTS = {"CoOp": "coop.pt", "CoCoOp": "cocoop.pt", "MaPLe": "maple.pt"}


def _ablation(rows: dict[str, Variant], gpu: tuple[str, ...] = _SIX, **more: Any) -> Experiment:
    more |= {"keep": ("geometry", "signs"), "folder": "ablations", "stored_in": ("clip-ablations",)}
    return Experiment(rows, cpu={}, gpu=gpu, colab=50, **more)


def _without_regulariser(rows: dict[str, Variant]) -> dict[str, Variant]:
    return {label: row | {"reg_weight": 0} for label, row in rows.items()}


_ON_SIGLIP: dict[str, Any] = {"siglip": {"eurosat": 100}}  # for the ablations that it has time for
_TABLE_4 = {
    " + ".join(terms): variant(uncertainties=",".join(terms)) if count < 3 else variant()
    for count in (1, 2, 3)
    for terms in combinations(_TERMS, count)
}
_TABLE_5 = {
    "traditional": variant(objective="entropy", gate="none"),
    "shape only": variant(gate="none"),
    "uncertainty only": variant(objective="entropy"),
    "full": variant(),
}
_READINGS = {
    "uc-tpt": variant(),
    "uc-tpt-literal": variant("uc-tpt-literal"),
    "Eq. 11 as printed": variant(scale_noisy_logits=False),
    "Eq. 20 summed": variant(pair_reduction="sum"),
    "distinct classes": variant(pairs="active"),
    "all classes": variant(pairs="all"),
    "target detached": variant(detach_target=True),
    "Jacobian of logits": variant(jacobian_of="logits"),
    "top 3 classes": variant(jacobian_classes=3),
}
# To hold against the paper's Table 6 and Appendix F: our readings of its text, and three
# changes of our own.
_TABLE_6 = {
    **_methods(("zero-shot", "o-tpt", "a-tpt", "uc-tpt", "uc-tpt-literal")),
    "vector injection": variant(injection="vector"),
    "vector, mapper tuned": variant(injection="vector", tune_mapper=True),
    "Jacobian of logits": variant(jacobian_of="logits"),
    "Jacobian of all logits": variant(jacobian_of="logits", jacobian_mass=1),
    "all classes": variant(pairs="all"),
    "all classes, as printed": variant("uc-tpt-literal", pairs="all"),
    "distinct classes": variant(pairs="active"),
    "running normalisation": variant(normalisation="running"),
    "confident tenth of views": variant(select=0.1),
    "target detached": variant(detach_target=True),
    "target detached, no regulariser": variant(detach_target=True, reg_weight=0),
    "no regulariser": variant(reg_weight=0),
}
# The paper credits the gate with Table 6, so we also take that away.
_NO_GATE = {
    "no gate": variant(gate="none"),
    "no gate, no regulariser": variant(gate="none", reg_weight=0),
}
_NOT_ON_SIGLIP = ("all classes, as printed", "distinct classes")


EXPERIMENTS: dict[str, Experiment] = {
    "zero-shot": Experiment(
        _methods(["zero-shot"]),
        cpu={"eurosat": None},
        gpu=("eurosat",),
        colab=1000,
        models=_WITH_SIGLIP,
        siglip=dict.fromkeys(
            ("eurosat", "pets", "caltech101", "flowers102", "cifar10", *PACS, "busi", "retina")
        ),
    ),
    "eurosat": Experiment(
        _ALL | _LATER,
        cpu={},
        gpu=("eurosat",),
        models=("siglip",),
        keep=("geometry",),
        folder="main",
        gpu_rows=_ZERO,
        siglip={"eurosat": 500},
    ),
    "confident-errors": Experiment(
        _TABLE_6 | _NO_GATE,
        cpu={},
        gpu=("eurosat",),
        models=_WITH_SIGLIP,
        siglip={"eurosat": None},
        siglip_rows={name: row for name, row in _TABLE_6.items() if name not in _NOT_ON_SIGLIP},
        stored_in=("table-6",),
        confident_errors=True,
    ),
    # Appendix F's figures come from the full Jacobian, which takes a backward pass for each view.
    "full-jacobian": Experiment(
        {
            "zero-shot": variant("zero-shot"),
            "uc-tpt": variant(),
            "full Jacobian": variant(jacobian="exact"),
            "full Jacobian of logits": variant(jacobian="exact", jacobian_of="logits"),
        },
        cpu={"eurosat": 4},
        gpu=("eurosat",),
        colab=20,
        models=_WITH_SIGLIP,
        siglip={"eurosat": 4},
        confident_errors=True,
    ),
    "main": Experiment(
        _ALL | ALL_PAIRS | _LATER,
        cpu={},
        gpu=("imagenet", *_NINE),
        models=(*_BOTH, "siglip"),
        keep=("geometry",),
        gpu_rows=_ZERO,
        paper_only=("sun397",),
        siglip={"eurosat": 500, "cifar10": 100, "pets": 37},
        # A mean over sets has only the rows that every set has, and the book draws on these two.
        siglip_rows=_TABLE_1_AND_LATER | _methods(("regulariser-only", "a-tpt-released")),
        stored_in=("table-1/flowers102", "table-1/caltech101", "table-1-libjpeg-9", "table-10"),
    ),
    # The paper draws its figures of geometry on Pets, of which we have only training images.
    "pets": Experiment(
        _methods(PAPER_METHODS),
        cpu={},
        gpu=("pets",),
        keep=("geometry",),
        folder="main",
        stored_in=("clip-ablations/pets",),
    ),
    "domain-shift": Experiment(
        _ALL | _LATER | _NO_REGULARISER,
        cpu={},
        gpu=(*PACS, *DOMAINNET),
        stored_in=("further-sets/pacs",),
        gpu_rows=_ZERO,
        siglip=dict.fromkeys(PACS, 28),
        siglip_rows=_TABLE_1_AND_LATER | _NO_REGULARISER,
    ),
    "natural-shift": Experiment(
        _ALL | _LATER, cpu={}, gpu=NATURAL_SHIFTS, models=_BOTH, gpu_rows=_ZERO
    ),
    "biomedical": Experiment(
        _ALL | _LATER,
        cpu={},
        gpu=BIOMEDICAL,
        models=("biomedclip",),
        gpu_rows=_ZERO,
        siglip={"busi": 60, "retina": 60},
        siglip_rows=_TABLE_1_AND_LATER,
    ),
    "agreeing-views": Experiment(
        _methods(("zero-shot", "uc-tpt")) | _NO_REGULARISER,
        cpu={},
        gpu=("busi",),
        models=("biomedclip",),
        siglip={"busi": 15},
    ),
    "remote-sensing": Experiment(
        _ALL | _LATER, cpu={}, gpu=REMOTE_SENSING, models=("remoteclip",), gpu_rows=_ZERO
    ),
    "learned-prompts": Experiment(
        {
            f"{trainer} + {method}": variant(method, checkpoint=file)
            for trainer, file in CHECKPOINTS.items()
            for method in PAPER_METHODS
            if method != "r-tpt"
        },
        {},
        _NINE,
        colab=30,
        paper_only=("sun397",),
    ),
    "seeds": Experiment(
        _methods(PAPER_METHODS),
        {},
        ("dtd", "flowers102", "food101-published", "caltech101", "cars"),
        seeds=(0, 1, 2),
        stored_in=("table-1/flowers102", "table-14"),
    ),
    "jacobian": Experiment(
        {"exact": variant(jacobian="exact"), **_sweep("probes", "probes", (1, 4, 16, 64), 1)},
        {"eurosat": 6},
        ("eurosat",),
        colab=20,
        paper=20,
        keep=("signs", "views"),
    ),
    # The regulariser decides most of the step, so only without it can a poor estimate show.
    "jacobian-alone": Experiment(
        _without_regulariser(
            {
                "exact": variant(jacobian="exact"),
                "one probe": variant(),
                "no Jacobian term": variant(uncertainties="align,variance"),
            }
        ),
        {"eurosat": 12},
        ("eurosat",),
        colab=20,
        paper=20,
        keep=("signs",),
    ),
    "precision": Experiment(
        {name: variant(name, views=8) for name in ("zero-shot", "tpt", "o-tpt", "uc-tpt")},
        {"eurosat": 10},
        ("pets",),
        precisions=("float32", "float16", "bfloat16"),
        keep=("signs",),
        paper=500,
    ),
    "components": _ablation(
        {
            "entropy alone": variant(objective="entropy", gate="none", reg_weight=0),
            "+ gate": variant(objective="entropy", reg_weight=0),
            "+ target": variant(reg_weight=0),
            "+ regulariser (uc-tpt)": variant(),
            "+ vector conditioning": variant(injection="vector"),
            "regulariser alone": variant("regulariser-only", regularisers="topology"),
        },
        _NINE,
        **_ON_SIGLIP,
    ),
    "uncertainty-terms": _ablation(_TABLE_4, _NINE, **_ON_SIGLIP),
    "uncertainty-terms-alone": _ablation(_without_regulariser(_TABLE_4), _NINE, **_ON_SIGLIP),
    "loss-shape": _ablation(_TABLE_5, **_ON_SIGLIP),
    "loss-shape-alone": _ablation(_without_regulariser(_TABLE_5), **_ON_SIGLIP),
    "conditioning": _ablation(
        {
            "none": variant(injection="none"),
            "scalar, as printed": variant(injection="scalar"),
            "vector": variant(injection="vector"),
            "vector, mapper tuned": variant(injection="vector", tune_mapper=True),
            **{
                f"image layer {n}": variant(injection="vector", image_layer=n)
                for n in (2, 4, 8, 11)
            },
            **{f"text layer {n}": variant(injection="vector", text_layer=n) for n in (3, 5)},
        },
        ("caltech101",),
    ),
    "fusion": _ablation(
        {
            "additive": variant(),
            "weighted 0.6:0.2:0.2": variant(fusion="weighted"),
            "weighted 0.2:0.6:0.2": variant(fusion="weighted", fusion_weights="0.2,0.6,0.2"),
            "rank": variant(fusion="rank"),
            "per-component": variant(fusion="per-component"),
            "z-score": variant(normalisation="z-score"),
        },
        _NINE,
    ),
    "gates": _ablation(
        _sweep(
            "gate", "gate", ("sigmoid", "tanh", "inverse-square", "exponential", "none"), "sigmoid"
        )
    ),
    "k0": _ablation(_sweep("k₀", "k0", (1, 5, 10, 20), 10), _FIVE),
    "u0": _ablation(_sweep("u₀", "u0", (0, 0.01, 0.1, 0.5), 0.01), _FIVE),
    "lambda": _ablation(_sweep("λ", "reg_weight", (0, 10, 40, 80, 160), 80), _FIVE),
    "noise-samples": _ablation(_sweep("K", "noise_samples", (2, 5, 10), 5), _FIVE),
    "with-uncertainty": _ablation(
        {
            **_methods(("tpt", "r-tpt", *_RIVALS)),
            "r-tpt + uncertainty": variant(regularisers="none", prediction="ensemble"),
            **{f"{name} + uncertainty": variant(regularisers=r) for name, r in _RIVALS.items()},
        },
        _NINE,
    ),
    "combined": _ablation(
        {
            "uc-tpt": variant(),
            **{f"+ {name}": variant(regularisers=f"topology,{r}") for name, r in _RIVALS.items()},
        }
    ),
    "initial-prompts": _ablation(
        {
            f"{start}: {method}": variant(method, **options)
            for start, options in _STARTS.items()
            for method in ("zero-shot", "o-tpt", "a-tpt", "uc-tpt")
        },
        models=_BOTH,
    ),
    "views": _ablation(
        {
            "N = 1, running": variant(views=1, normalisation="running"),
            **_sweep("N", "views", (4, 16, 32, 64), 64),
            "o-tpt, N = 4": variant("o-tpt", views=4),
        }
    ),
    "steps": _ablation(
        _sweep("steps", "steps", range(1, 6), 1), ("imagenet-v2",), models=("RN50",)
    ),
    "later-rivals": _ablation(
        _methods(("tpt", "uc-tpt", *_CONTROLS, "mta", "tps")) | _ZERO | _LATER, ("eurosat", "pets")
    ),
    "readings": _ablation(_READINGS, ("eurosat", "pets"), **_ON_SIGLIP),
}

# The "cost" experiment, on ViT-B-16:random: series, case, classes, images, method options.
CostCase = tuple[str, str, int, int, dict[str, Any]]
COSTS: list[CostCase] = []
COSTS += [("targets", case, 300, 2, {}) for case in ("baseline", "tpt", "cached-tpt", "six")]
COSTS += [("imagenet", case, 1000, 2, {}) for case in ("baseline", "tpt", "uc-tpt")]
COSTS += [("imagenet", case, 1000, 1, {}) for case in ("o-tpt", "a-tpt")]
COSTS += [("classes", "cached-uc-tpt", count, 2, {}) for count in (30, 100, 300, 1000)]
COSTS += [("classes", "cached-uc-tpt", 10_000, 1, {})]
COSTS += [("views", "uc-tpt", 30, 1, {"views": count}) for count in (8, 24, 64)]
COSTS += [("probes", "cached-uc-tpt", 100, 3, {"probes": count}) for count in (1, 4, 16)]
COSTS += [("noise", "cached-uc-tpt", 100, 3, {"noise_samples": count}) for count in (5, 50, 500)]
COSTS += [("exact", "cached-uc-tpt", 30, 1, {"jacobian": "exact"})]
COSTS += [("images", "run", 30, count, {"views": 4}) for count in (4, 40)]

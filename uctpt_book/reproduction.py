"""The paper's own models on its complete test sets: what is recorded, most important first.

Every run has 64 views and the paper's settings, and nothing is tuned on these labels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from uctpt_book.experiments import ALL_PAIRS, EXPERIMENTS, Variant, variant
from uctpt_book.precision import EXACT, RESEEDED
from uctpt_core.data.catalogue import PACS
from uctpt_core.method.presets import PAPER_METHODS, preset

FIXED_PROMPTS, PRECISION_CHECK = "fixed-prompts", "mixed-precision"
LIBJPEG_9 = "libjpeg-9"  # the JPEG decoder that the paper probably used; see book/from_tpt.md
TABLE_1_ON_LIBJPEG_9 = "table-1-libjpeg-9"
COMPLETE_SETS = ("flowers102", "caltech101", "eurosat")
# Of these we have Pets' training images, and ImageNet's first thousand of the validation set.
ONLY_IN_PART = {"pets": 296, "imagenet": 1000}
ABLATION_IMAGES = {"eurosat": 300, "flowers102": 200, "pets": ONLY_IN_PART["pets"]}


@dataclass(frozen=True)
class Recording:
    """Some rows on one dataset: on all of its images, or on a seeded, balanced subset."""

    model: str
    dataset: str
    rows: list[Variant]
    images: int | None = None
    precision: str = "mixed"
    seed: int = 0
    keep: tuple[str, ...] = ()
    confident_errors: bool = False  # whether to run only on zero-shot's confident errors
    with_strangers: bool = False  # whether to run on the task of everyday.py


def is_on_libjpeg_9(folder: Path) -> bool:
    """Whether a stored run has the pixels of libjpeg 9, and not those of pip's JPEG decoder."""
    return folder.parent.name in (LIBJPEG_9, TABLE_1_ON_LIBJPEG_9)


def _named(*methods: str) -> list[Variant]:
    return [variant(method) for method in methods]


def _rows_of(experiments: Iterable[str]) -> list[Variant]:
    return [row for name in experiments for row in EXPERIMENTS[name].every_row.values()]


def _has_memory(row: Variant) -> bool:
    options = dict(row)
    return preset(options.pop("method"), **options).depends_on_order


_TABLE_1 = _named(*PAPER_METHODS)
_ROWS = {"RN50": _TABLE_1 + _named("a-tpt-released", "regulariser-only")}
_ROWS["ViT-B-16"] = _ROWS["RN50"] + _named("uc-tpt-literal", "cots", "tpt-sals")
_MAIN_ROWS = [*_ROWS["ViT-B-16"], *ALL_PAIRS.values()]
# One step on a regulariser alone, which gives every image the same prompt and needs one view.
_FIXED = [
    *_named("zero-shot", "regulariser-only"),
    variant("regulariser-only", regularisers="dispersion"),
    variant("regulariser-only", regularisers="angular"),
    variant("regulariser-only", regularisers="angular-released"),
    variant("regulariser-only", regularisers="topology", pairs="all"),
]
_EVERY_ABLATION = _named("tda") + _rows_of(
    ["main", *(name for name, one in EXPERIMENTS.items() if one.folder == "ablations")]
)
# A method with memory can be neither sharded nor given more images later, so these run apart.
_REMEMBERING = [row for row in _EVERY_ABLATION if _has_memory(row)]
_ABLATIONS = [row for row in _EVERY_ABLATION if not _has_memory(row)]
_FEW_VIEWS = _named("zero-shot") + [
    variant(method, views=20) for method in ("tpt", "o-tpt", "uc-tpt", "cots")
]
_ACTIVE_CLASSES = [variant(method, pairs="active") for method in ("uc-tpt", "uc-tpt-literal")]
_ACTIVE_CLASSES += _named("zero-shot", "uc-tpt")
_WITH_TDA = _named("zero-shot", "tda")
_COTS_TABLE = _named("tpt", "c-tpt", "o-tpt", "a-tpt", "tpt-sals", "soc", "cots")

REPRODUCTION: dict[str, list[Recording]] = {
    FIXED_PROMPTS: [Recording("ViT-B-16", name, _FIXED, None, "float32") for name in COMPLETE_SETS],
    # Mixed precision must move a result less than another seed does, or it is not used below.
    # These are compared with the first images of table-1 and table-10.
    PRECISION_CHECK: [
        Recording(model, name, _ROWS[model], 100, precision, seed)
        for model in ("ViT-B-16", "RN50")
        for name in ("flowers102", "eurosat")
        for precision, seed in (EXACT, RESEEDED)
    ],
    "table-1": [
        Recording("ViT-B-16", name, _MAIN_ROWS, images, keep=("geometry",))
        for name, images in {"flowers102": None, "caltech101": None, "eurosat": 150}.items()
    ],
    # On EuroSAT the decoder moves a comparison by more than a seed does, so the book's Table 1
    # takes that set from here. The 150 images above serve the checks of precision and seeds.
    TABLE_1_ON_LIBJPEG_9: [Recording("ViT-B-16", "eurosat", _MAIN_ROWS, keep=("geometry",))],
    "clip-ablations": [
        Recording("ViT-B-16", name, _ABLATIONS, images, keep=("geometry", "signs"))
        for name, images in ABLATION_IMAGES.items()
    ],
    "ablation-streams": [
        Recording("ViT-B-16", name, _named("zero-shot") + _REMEMBERING, images)
        for name, images in ABLATION_IMAGES.items()
    ],
    "table-6": [
        Recording("ViT-B-16", "eurosat", _rows_of(["confident-errors"]), confident_errors=True)
    ],
    # Seed 0 on these images is in table-1.
    "table-14": [Recording("ViT-B-16", "flowers102", _TABLE_1, 200, seed=seed) for seed in (1, 2)],
    "table-10": [Recording("RN50", name, _ROWS["RN50"]) for name in COMPLETE_SETS],
    "further-sets": [
        Recording("ViT-B-16", name, _TABLE_1, images)
        for name, images in {"imagenet": 500, **dict.fromkeys(PACS, 100)}.items()
    ],
    # Lemma H.5 has a third form of the regulariser, over the classes that an image's views name.
    "active-classes": [Recording("ViT-B-16", "flowers102", _ACTIVE_CLASSES, 408)],
    # With few views, as someone without a GPU would run it.
    "strangers": [Recording("ViT-B-16", "caltech101", _FEW_VIEWS, 120, with_strangers=True)],
    # TDA needs one view. Each seed is another order of the images.
    "tda": [
        Recording("ViT-B-16", name, _named("tda") if seed else _WITH_TDA, None, "float32", seed)
        for name in COMPLETE_SETS
        for seed in (0, 1, 2)
    ],
    # The mean of TDA's and zero-shot's probabilities was picked on the runs above. These test it.
    "unseen": [
        *(
            Recording("ViT-B-16", name, _WITH_TDA, images, "float32")
            for name, images in ONLY_IN_PART.items()
        ),
        *(Recording("ViT-B-16", name, _WITH_TDA, 350, "float32") for name in PACS),
        *(Recording("RN50", name, _WITH_TDA, None, "float32") for name in COMPLETE_SETS),
    ],
    # CoTS's code tunes four of SigLIP's six tokens, which may be why its table differs from ours.
    "tuned-tokens": [
        Recording(
            "siglip",
            "eurosat",
            _named("zero-shot") + _COTS_TABLE + [row | {"tuned_tokens": 4} for row in _COTS_TABLE],
            images=60,
        )
    ],
}

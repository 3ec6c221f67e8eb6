"""The GPU profiles at tiny scale: random weights, generated images and generated checkpoints.

A rehearsal shows that every branch runs. Its numbers mean nothing.
"""

import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor

from uctpt_book.bench.cases import measure, picture
from uctpt_book.bench.suite import Result
from uctpt_book.bench.workload import Workload
from uctpt_book.experiments import CHECKPOINTS, Variant
from uctpt_book.jobs import Job
from uctpt_book.recording import Recorder
from uctpt_book.shelf import Shelf
from uctpt_core.data.dataset import Dataset, Item
from uctpt_core.models.loading import load_model
from uctpt_core.models.model import Model

CLASSES = ("cat", "sea lion", "barn_owl")


def write_random_clip(folder: Path, vision: dict[str, Any], text: dict[str, Any]) -> str:
    """Save a narrow CLIP with seeded random weights, and return its name for ``load_model``."""
    config = {
        "embed_dim": 32,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8, **vision},
        "text_cfg": {"width": 32, "heads": 2, "layers": 3, **text},
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = open_clip.CLIP(**config, init_logit_scale=math.log(30))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(network.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"


def trainer_state(
    trainer: str, width: int, channels: int, image_width: int, size: int
) -> dict[str, Tensor]:
    """Random half-precision tensors under the keys that CoOp, CoCoOp or MaPLe saves."""
    shapes = {
        "ctx": [size, width],
        "token_prefix": [7, 1, width],
        "token_suffix": [7, 76 - size, width],
    }
    layers = {}
    if trainer == "CoCoOp":
        hidden = channels // 16
        layers = {"meta_net.linear1": [hidden, channels], "meta_net.linear2": [width, hidden]}
    if trainer == "MaPLe":
        shapes |= {f"compound_prompts_text.{index}": [size, width] for index in range(2)}
        names = ["proj", "compound_prompt_projections.0", "compound_prompt_projections.1"]
        layers = {name: [image_width, width] for name in names}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    if trainer == "MaPLe":  # Its file holds the whole model.
        shapes = {f"prompt_learner.{key}": shape for key, shape in shapes.items()}
        shapes |= {"logit_scale": [], "image_encoder.proj": [image_width, channels]}
    random = torch.Generator().manual_seed(0)
    return {
        key: (0.05 * torch.randn(shape, generator=random)).half() for key, shape in shapes.items()
    }


class Rehearsal(Recorder):
    """A recorder that needs no download, and a few seconds for each run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.limit, self.progress, self.checkpoints = len(CLASSES), False, self.out / "made"
        self.tiny = write_random_clip(
            self.checkpoints, {"layers": 12, "patch_size": 16}, {"layers": 6}
        )
        for trainer, file in CHECKPOINTS.items():
            torch.save(
                {"state_dict": trainer_state(trainer, 32, 32, 64, 2)}, self.checkpoints / file
            )
        for label in range(len(CLASSES)):
            image = picture(label).resize((48, 40), Image.Resampling.NEAREST)
            image.save(self.checkpoints / f"{label}.png")

    def model(self, name: str, precision: str | None = None) -> Model:
        if precision not in self.loaded:
            self.loaded[precision] = load_model(self.tiny, self.device, precision)
        return replace(
            self.loaded[precision], name=name, label=f"stand-in for {name} (random weights)"
        )

    def dataset(self, name: str) -> Dataset:
        items = tuple(Item(f"{label}.png", label) for label in range(len(CLASSES)))
        return Dataset(name, self.out / "made", CLASSES, items)

    def time(self, work: Workload, case: str, scratch: Path) -> Result:
        classes, images = 2 + work.classes // 50, min(work.images, 8)
        work = replace(work, model=self.tiny, classes=classes, images=images)
        with warnings.catch_warnings(action="ignore"):
            result = measure(work, case, scratch)
        facts = {"case": case, "model": "stand-in:random", "classes": classes, "images": images}
        return {"extrapolated": "", **result, **facts, "options": work.options}

    def _jobs_of(self, name: str) -> list[Job]:
        """Each experiment's last dataset, and the two that the chapters single out."""
        jobs = super()._jobs_of(name)
        return [job for job in jobs if job.dataset in (jobs[-1].dataset, "pets", "eurosat")]

    def _confident_errors(self, job: Job) -> list[str]:
        """Random weights may make none, so every image stands in."""
        return [item.path for item in self.dataset(job.dataset).items]

    def _run(self, job: Job, dataset: Dataset, methods: dict[str, Variant]) -> None:
        few = {key: row | {"views": min(4, row.get("views", 4))} for key, row in methods.items()}
        super()._run(job, dataset, few)


def stand_in(folder: str) -> None:
    """Make every ``Study`` in this process rehearse in ``folder``, in place of recording."""
    real_start = Shelf.__init__

    def start(study: Shelf, profile: str = "cpu", cpu_model: str = "") -> None:
        real_start(study, profile)
        study.recorder = rehearsal = Rehearsal(profile, Path(folder))
        study.model_name = rehearsal.tiny

    Shelf.__init__ = start  # type: ignore[method-assign, assignment]

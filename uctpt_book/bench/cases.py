"""One case of the benchmark. Run as a module, it prints its result as JSON."""

import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch
from open_clip import CLIP, IMAGENET_CLASSNAMES
from PIL import Image

from uctpt_book.bench.baseline import Baseline
from uctpt_book.bench.meters import Launches, Paced, Timed, operations, peak_memory, seconds
from uctpt_book.bench.workload import SIX, Workload
from uctpt_core.classifier import Panel, settings_for
from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.dataset import Dataset, Item
from uctpt_core.data.views import ViewSettings, view_batches
from uctpt_core.errors import InputError
from uctpt_core.evaluation.runner import run
from uctpt_core.features import encode_image, view_settings
from uctpt_core.models.hardware import GB, choose_hardware, chunk_sizes
from uctpt_core.models.loading import create_network, load_model
from uctpt_core.seeds import stream

BASELINE_WIDTHS = 17  # Floats that autograd keeps for a token in a block, over the width.


def class_names(count: int) -> list[str]:
    """ImageNet's names, evenly spaced, or repeated past 1,000, so that lengths are real."""
    return [IMAGENET_CLASSNAMES[index * 1000 // count] for index in range(count)]


def picture(index: int) -> Image.Image:
    """Smooth noise at ImageNet's usual size."""
    coarse = stream("bench", index).integers(256, size=(12, 16, 3), dtype="uint8")
    return Image.fromarray(coarse).resize((500, 375), Image.Resampling.BICUBIC)


def tuned(work: Workload, case: str, scratch: Path) -> dict[str, Any]:
    """A method or all ``six`` on new images, or with their features ``cached-``."""
    model = load_model(work.model, work.device, work.precision)
    hardware, method = model.hardware, case.removeprefix("cached-")
    names = SIX if method == "six" else [method]
    settings = {name: settings_for(model, name, **work.options) for name in names}
    cache = FeatureCache(scratch) if case != method else None
    panel = Panel(model, class_names(work.classes), settings, cache=cache)
    views = view_settings(model, panel.views_needed(names[0]), settings[names[0]].augmix)
    # One crop as well, as mixed precision rounds its weights on the first.
    blank = torch.zeros(2, 3, model.size, model.size)
    result: dict[str, Any] = {"first_call_seconds": seconds(panel.predict_views, blank)}
    if cache:
        encode_image(model, picture(0), views, cache)
    elif hardware.device.type == "cuda":
        panel(picture(work.images))  # Kernels are chosen on first use of each shape.
    splits, paced = [], Paced(model.image, hardware, onednn=hardware.device.type == "cpu")
    panel.model = replace(model, image=paced)
    for image in (picture(0 if cache else index) for index in range(work.images)):
        in_tower, pacing = paced.tower.seconds, paced.product.seconds
        total = seconds(panel, image) - (paced.product.seconds - pacing)
        batches = view_batches(image, views, hardware.device, 2 * hardware.view_chunk)
        making = 0 if cache else seconds(max, map(len, batches))
        splits.append((total, making, paced.tower.seconds - in_tower))
    result |= _split(splits) | peak_memory(hardware.device)
    if paced.products:
        each = operations(lambda: model.encode_views([blank[:1]])) / 1e9
        achieved = each * paced.views / paced.seconds
        result |= {"matmul_gflops": paced.rate, "image_share": achieved / paced.rate}
    return result


def whole_run(work: Workload, scratch: Path) -> dict[str, Any]:
    """UC-TPT through ``uctpt run``, files and records included."""
    model = load_model(work.model, work.device, work.precision)
    items = tuple(Item(f"{index}.jpg", 0) for index in range(work.images))
    for index, item in enumerate(items):
        picture(index).save(scratch / item.path)
    dataset = Dataset("bench", scratch, tuple(class_names(work.classes)), items)
    out, flags = scratch / f"run-{stream(repr(work)).random()}", {"cache": False, "progress": False}
    total = seconds(lambda: run(model, dataset, out, ["uc-tpt"], **flags, **work.options))  # type: ignore[arg-type]
    return {"seconds": total / work.images, **peak_memory(model.hardware.device)}


def launches(work: Workload) -> dict[str, Any]:
    """UC-TPT's tensor operations for one image, with the chunks that an 80 GB card would take."""
    model = load_model(work.model, work.device, work.precision)
    hardware = model.hardware
    if hardware.device.type == "cpu":
        hardware.view_chunk, hardware.token_chunk, graph_bytes = chunk_sizes(80 * GB, on_gpu=True)
        hardware.graph_bytes = min(graph_bytes, psutil.virtual_memory().available // 3)
    settings = {"uc-tpt": settings_for(model, "uc-tpt", **work.options)}
    panel = Panel(model, class_names(work.classes), settings)
    panel.predict_views(torch.zeros(1, 3, model.size, model.size))  # Prepares the class list.
    with Launches() as counter:
        panel(picture(0))
    return {"operations": counter.counts.total()}


def baseline(work: Workload, methods: tuple[str, ...]) -> dict[str, Any]:
    """The plain recipe, once for each method; or how many classes would fit, if these do not."""
    hardware = choose_hardware(work.device, work.precision)
    network: Any = None
    if work.model != "small":
        network, tokenizer = create_network(work.model)
    if type(network) is CLIP:
        sentence_floats = network.positional_embedding.numel() * len(network.transformer.resblocks)
        size = max(torch.as_tensor(network.visual.image_size).flatten().tolist())
    elif hasattr(network, "text_model"):
        text = network.config.text_config
        sentence_floats = text.max_position_embeddings * text.hidden_size * text.num_hidden_layers
        size = network.config.vision_config.image_size
    else:
        raise InputError(f"The baseline needs a CLIP or a SigLIP; leave it out for {work.model}.")
    device = hardware.device
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    class_bytes = 4 * BASELINE_WIDTHS * sentence_floats
    if work.classes > (fitting := int(0.7 * free / class_bytes)):
        return {"fitting_classes": fitting}
    plain = Baseline(network.to(device), tokenizer, class_names(work.classes))
    plain.image = tower = Timed(plain.image)  # type: ignore[method-assign, assignment]
    views = ViewSettings(int(work.options.get("views", 64)), size=size)
    make = Timed(lambda: torch.cat(list(view_batches(picture(0), views, device))))

    def once() -> None:
        with hardware.autocast():
            for method in methods:
                plain(make(), method)

    torch.optim.AdamW([torch.zeros(1)])  # The first optimiser imports for a second or two.
    if on_gpu:
        once()
    make.seconds = tower.seconds = 0
    return _split([(seconds(once), make.seconds, tower.seconds)]) | peak_memory(device)


def _split(splits: list[tuple[float, float, float]]) -> dict[str, float]:
    """Medians over the images, from each one's seconds in all, for views and in the image tower.

    What remains is put down to the text tower, so its share includes the losses and the step.
    """
    return {
        "seconds": median(total for total, _, _ in splits),
        "views_seconds": median(views for _, views, _ in splits),
        "image_seconds": median(image for _, _, image in splits),
        "text_seconds": median(total - views - image for total, views, image in splits),
    }


def measure(work: Workload, case: str, scratch: Path) -> dict[str, Any]:
    """The figures of one case, and the hardware behind them."""
    hardware = choose_hardware(work.device, work.precision)
    if hardware.device.type == "cuda":  # The timers wait for the current device.
        torch.cuda.set_device(hardware.device)
    if case.startswith("baseline"):
        result = baseline(work, SIX if case == "baseline-six" else ("tpt",))
    elif case == "operations":
        result = launches(work)
    elif case == "run":
        result = whole_run(work, scratch)
    else:
        result = tuned(work, case, scratch)
    return result | {"hardware": hardware.describe(), "precision": hardware.precision}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Duplicate class names")
    try:
        print(
            json.dumps(measure(Workload(**json.loads(sys.argv[1])), sys.argv[2], Path(sys.argv[3])))
        )
    except InputError as error:
        print(json.dumps({"error": str(error)}))

"""Reduced precision, device placement, bounded memory and running out of it."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES, picture
from uctpt_book.bench.cases import class_names
from uctpt_core.data.views import ViewSettings, make_views, view_batches
from uctpt_core.engine.adapt import adapt
from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.point import Sample
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.features import encode_image, view_settings
from uctpt_core.method.uncertainty import RunningRange
from uctpt_core.models import hardware

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["tpt", "o-tpt", "uc-tpt"])
@pytest.mark.parametrize(("precision", "epsilon"), [("float16", 2**-10), ("bfloat16", 2**-7)])
def test_reduced_precision_stays_near_float32(
    tiny, tiny_name, views, precision, epsilon, method, device
):
    full, half = (
        uctpt.Classifier(model, CLASSES, method).predict_views(views)
        for model in (tiny, uctpt.load_model(tiny_name, device, precision))
    )
    gradient = half.steps[0].gradient.cpu()
    assert {half.prompt.dtype, half.logits.dtype, gradient.dtype} == {torch.float32}
    assert 0 < (half.logits_before - full.logits_before).abs().max() < 2 * tiny.scale * epsilon
    assert (gradient.sign() == full.steps[0].gradient.sign()).float().mean() > 0.9


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e9])
def test_loss_scaling_keeps_small_and_large_gradients(size):
    weight = torch.full((1, 1), 200.0).half()  # overflows at the first scale

    def pulled(half):
        tower = Linearised([lambda x: (x.half() @ weight).float()], [torch.ones(1, 1)], 1, half)
        return float(tower.pull(torch.full((1, 1), size))[0])

    assert pulled(half=True) == pytest.approx(200 * size, rel=1e-3, abs=0)
    assert pulled(half=False) == {1e-12: 0, 1.0: 200, 1e9: float("inf")}[size]


OPTIONS = [
    *({"method": name} for name in uctpt.METHODS),
    {"injection": "vector", "tune_mapper": True, "steps": 2, "random_prompt": True},
    {"jacobian": "exact", "fusion": "rank", "normalisation": "running", "pairs": "all"},
    {"jacobian_classes": 2, "normalisation": "z-score"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_whole_path_stays_on_the_device_without_asking_it(tiny_name, options):
    """Meta tensors hold no values, so reading one on the host, or mixing devices, raises."""
    model = uctpt.load_model(tiny_name, "meta")
    settings = uctpt.settings_for(model, options.pop("method", "uc-tpt"), **options)
    sample = Sample("", *encode_image(model, picture(0), view_settings(model, 5)))
    towers = PromptedModel(model, CLASSES, random_seed=0 if settings.random_prompt else None)
    outcome = adapt(towers, sample, settings, 0, RunningRange())
    assert (outcome.logits.device.type, outcome.logits.shape) == ("meta", (6,))


def test_memory_held_between_images_is_within_the_budget(tiny, monkeypatch):
    monkeypatch.setattr(tiny.hardware, "graph_bytes", 5_000_000)
    monkeypatch.setattr(tiny.hardware, "token_chunk", 200)
    towers, held = PromptedModel(tiny, class_names(500)), {}
    parts, graphs = towers.text_parts(1)

    def note(tensor):
        held[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        text = Linearised(parts, [towers.prompt], graphs)
    assert 0 < sum(output.requires_grad for output in text.outputs) < len(parts)
    assert sum(tensor.untyped_storage().nbytes() for tensor in held.values()) < 5_000_000


def test_out_of_memory_retries_with_smaller_chunks(tiny, tiny_name, views):
    def crowded(chunk):
        if len(chunk) > 2:
            raise torch.OutOfMemoryError
        return roomy.image(chunk)

    roomy = uctpt.load_model(tiny_name, "cpu")
    result = uctpt.Classifier(replace(roomy, image=crowded), CLASSES).predict_views(views)
    expected = uctpt.Classifier(tiny, CLASSES).predict_views(views)
    assert roomy.hardware.view_chunk == 2
    torch.testing.assert_close(result.probabilities, expected.probabilities, atol=1e-4, rtol=0)


def test_retrying_ends_and_passes_other_errors_on():
    machine = hardware.choose_hardware("cpu", None)
    with pytest.raises(RuntimeError, match="size"):
        machine.retrying(lambda: torch.ones(2) @ torch.ones(3), lambda: None)
    with pytest.raises(MemoryError, match="smallest chunk"):
        machine.retrying(lambda: torch.empty(2**58), lambda: None)
    assert machine.view_chunk > 1 and machine.token_chunk > 64


@pytest.mark.parametrize(
    ("free", "views", "tokens", "graph_gb"),
    [(15, 64, 3072, 1.5), (80, 320, 15360, 7.5), (1, 16, 768, 0.25)],
)
def test_choices_on_a_pretend_gpu(monkeypatch, free, views, tokens, graph_gb):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 2**30, 0))
    monkeypatch.setenv("LOCAL_RANK", "1")
    chosen = hardware.choose_hardware(None, None)
    assert (str(chosen.device), chosen.precision, chosen.view_chunk) == ("cuda:1", "float16", views)
    assert (chosen.token_chunk, chosen.graph_bytes) == (tokens, graph_gb * 2**30)


@pytest.mark.parametrize(("free", "graph_gb"), [(2, 0.5), (8, 1), (128, 1)])
def test_a_cpu_keeps_at_most_a_gigabyte_of_activations(free, graph_gb):
    assert hardware.chunk_sizes(free * 2**30, on_gpu=False) == (8, 1536, graph_gb * 2**30)


@pytest.mark.gpu
def test_views_on_a_gpu_are_the_cpus():
    on_gpu = torch.cat(list(view_batches(picture(0), ViewSettings(), torch.device("cuda"))))
    assert (on_gpu.cpu() - make_views(picture(0), ViewSettings())).abs().mean() < 1 / 255


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Duplicate")
def test_uc_tpt_at_1000_classes_fits_4_gb_of_a_gpu():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    result = uctpt.Classifier(uctpt.load_model("ViT-B-16:random"), class_names(1000))(picture(0))
    assert result.logits.isfinite().all()
    assert torch.cuda.max_memory_allocated() < 4e9


@pytest.mark.parametrize("method", ["uc-tpt", "o-tpt"])
def test_a_dropped_classifier_frees_its_graph_without_the_garbage_collector(tiny, method):
    classify = uctpt.Classifier(tiny, CLASSES, method, views=4)
    result = classify(picture(0))
    graph = weakref.ref(classify.panel.towers[method].kept.text_tower)
    gc.disable()
    try:
        del classify
        assert graph() is None and result.label in CLASSES
    finally:
        gc.enable()

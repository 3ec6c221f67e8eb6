"""Mixed precision: what it rounds, what it leaves, and that every processor rounds alike."""

import pytest
import torch
from torch import nn

import uctpt_core as uctpt
from tiny import CLASSES, check_mixed, picture
from uctpt_book.precision import precision_check
from uctpt_core.evaluation import runner
from uctpt_core.models import mixed

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def layers():
    torch.manual_seed(0)
    return [
        (nn.Linear(64, 48).requires_grad_(False), torch.randn(3, 20, 64)),
        (nn.Linear(64, 48, bias=False).requires_grad_(False), torch.randn(3, 20, 64)[:, 0]),
        (nn.Conv2d(8, 16, 3, 2, 1).requires_grad_(False), torch.randn(2, 8, 9, 9)),
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_a_layer_is_the_rounded_product_of_rounded_numbers(layers, device):
    """This holds a processor's own instructions, or their stand-in, to one definition."""
    for layer, x in layers:
        with mixed.InBfloat16():
            found = layer.to(device)(x.to(device)).cpu()
        expected = layer.cpu().bfloat16().double()(x.bfloat16().double()).bfloat16()
        assert found.dtype == torch.bfloat16
        # A sum in float32 may land on the other side of a rounding boundary, but rarely.
        torch.testing.assert_close(found, expected, atol=2**-8, rtol=2**-7)
        assert device == "cuda" or (found == expected).float().mean() > 0.98


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_weights_are_reordered_once(layers, monkeypatch):
    """In float32, which oneDNN multiplies on any processor."""
    monkeypatch.setattr(mixed, "NARROW", torch.float32)
    monkeypatch.setattr(mixed, "has_bfloat16", lambda device: True)
    mode = mixed.InBfloat16()
    for layer, x in layers:
        with mode:
            first, held, fewer = layer(x), mode.rounded[layer.weight], layer(x[:1])
        assert mode.rounded[layer.weight] is held
        assert held.is_mkldnn == isinstance(layer, nn.Linear)
        torch.testing.assert_close((first, fewer), (layer(x), layer(x[:1])))


@pytest.mark.parametrize("device", DEVICES)
def test_only_the_crops_are_rounded(tiny_name, views, device):
    exact, found = (
        uctpt.Panel(
            model := uctpt.load_model(tiny_name, device, precision),
            CLASSES,
            {name: uctpt.settings_for(model, name) for name in uctpt.METHODS},
        )(picture(0))
        for precision in ("float32", "mixed")
    )
    for name in ("zero-shot", "regulariser-only"):
        assert torch.equal(found[name].logits, exact[name].logits)
    gaps = (found["tpt"].view_logits_before - exact["tpt"].view_logits_before).abs().amax(1)
    assert gaps[0] == 0 < gaps[1:].min() and gaps.max() < 2 * 30 * 2**-7


def test_ready_made_views_and_a_single_one(tiny, tiny_name, views):
    model = uctpt.load_model(tiny_name, "cpu", "mixed")
    for given in (views, views[:1]):
        features = model.encode_views([given])[0]
        assert len(features) == len(given)
        assert torch.equal(features[:1], tiny.encode_views([views[:1]])[0])


@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])  # Each has its own linear layers.
@pytest.mark.parametrize("name", ["small", "siglip"])
def test_other_families(name, capability, request, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    views = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    check_mixed(request.getfixturevalue(name), views)


@pytest.mark.parametrize(
    ("native", "precision", "method", "says"),
    [
        (True, "float32", "tpt", True),
        (False, "float32", "tpt", False),
        (True, "mixed", "tpt", False),
        (True, "float32", "regulariser-only", False),
    ],
)
def test_a_long_run_says_what_mixed_would_save(
    tiny_name, animals, tmp_path, monkeypatch, capsys, native, precision, method, says
):
    measure = runner.saved_by_mixed
    monkeypatch.setattr(runner, "LONG_RUN", 36)
    monkeypatch.setattr(runner, "has_bfloat16", lambda device: native)
    monkeypatch.setattr(runner, "saved_by_mixed", lambda model: 0 * measure(model) + 5)
    model = uctpt.load_model(tiny_name, "cpu", precision)
    uctpt.run(model, animals, tmp_path / "run", [method], views=4)
    assert ("mixed would save about 3 minutes" in capsys.readouterr().err) == says


def test_the_check_of_mixed_precision(tiny_name, animals, tmp_path):
    runs = []
    for precision, seed, limit in [("float32", 0, 6), ("mixed", 0, 8), ("mixed", 1, 4)]:
        model, out = uctpt.load_model(tiny_name, "cpu", precision), tmp_path / f"{precision}{seed}"
        options = {"seed": seed, "subset_seed": 0, "limit": limit, "views": 8, "progress": False}
        runs.append(uctpt.run(model, animals, out, ["zero-shot", "r-tpt"], **options))
    table = precision_check(runs)
    assert table.loc["zero-shot"].tolist() == [4, 0, 0, 6, 0, True]
    shared = set(runs[0].scores("r-tpt").paths)
    exact, rounded = (run.scores("r-tpt", shared) for run in runs[:2])
    row = table.loc["r-tpt"]
    assert row["drift in confidence"] == pytest.approx(
        100 * (rounded.confidence - exact.confidence).mean()
    )
    fewest = set(runs[2].scores("r-tpt").paths)
    exact, rounded = (run.scores("r-tpt", fewest).probabilities for run in runs[:2])
    assert row["move by mixed"] == pytest.approx(100 * abs(rounded - exact).max(1).mean())
    assert 0 < row["move by mixed"] < row["move by seed"]
    assert precision_check(runs[:2]).empty  # A dataset counts once it has all three.

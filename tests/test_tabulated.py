"""A stored Jacobian gives the plain tower's derivatives, and spares a run its backward passes."""

from unittest import mock

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import uctpt_core as uctpt
from tiny import CLASSES
from uctpt_book.bench.baseline import Baseline
from uctpt_book.recording import Recorder
from uctpt_core.cli import main
from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.tabulated import Tabulated, tabulate_start
from uctpt_core.evaluation.verify import verify
from uctpt_core.models.loading import create_clip


def counting(method):
    return mock.patch.object(
        Linearised, method, autospec=True, side_effect=getattr(Linearised, method)
    )


def test_it_has_the_derivatives_of_the_plain_tower(tiny, tiny_name):
    towers, plain = PromptedModel(tiny, CLASSES), Baseline(*create_clip(tiny_name), CLASSES)
    stored, generator = Tabulated(towers), torch.Generator().manual_seed(0)
    with sdpa_kernel(SDPBackend.MATH):
        jacobian = torch.autograd.functional.jacobian(plain.text, towers.prompt)
    cotangent = torch.randn(stored.value.shape, generator=generator)
    tangent = torch.randn(towers.prompt.shape, generator=generator)
    close = {"atol": 1e-4, "rtol": 1e-4}
    pulled = torch.einsum("cd,cdmw->mw", cotangent, jacobian)
    torch.testing.assert_close(stored.pull(cotangent), [pulled], **close)
    pushed = torch.einsum("cdmw,mw->cd", jacobian, tangent)
    torch.testing.assert_close(stored.push(tangent), pushed, **close)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"jacobian": "exact"},
        {"tuned_tokens": 2},
        {"template": ["a photo of a {}.", "art of the {}."]},
    ],
    ids=str,
)
def test_a_step_has_the_same_gate_and_gradient(tiny, views, options):
    """The step itself is no fair test: rounding flips the sign of a gradient near zero."""
    usual, stored = (uctpt.Classifier(tiny, CLASSES, **options) for _ in range(2))
    tabulate_start(stored.panel.towers["uc-tpt"], stored.settings)
    expected, found = (one.predict_views(views).steps[0] for one in (usual, stored))
    torch.testing.assert_close(found.weights.gate, expected.weights.gate, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.gradient, expected.gradient, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_all_methods_and_images_share_one_pass_for_each_channel(tiny, animals, tmp_path, mode):
    with counting("pull") as pull, counting("push") as push, mode():
        run = uctpt.run(tiny, animals, tmp_path / "run", views=20, limit=6, store_jacobian=True)
    assert (pull.call_count, push.call_count) == (tiny.channels, 0)
    assert verify(run, tiny, None, images=6).passed


@pytest.mark.parametrize(
    "row",
    [
        {"method": "zero-shot"},
        {"method": "regulariser-only"},
        {"method": "tpt", "injection": "vector"},
    ],
)
def test_nothing_is_stored_for_a_method_that_would_not_use_it(tiny, animals, tmp_path, row):
    with counting("pull") as pull:
        uctpt.run(tiny, animals, tmp_path / "run", {"row": row}, limit=1, store_jacobian=True)
    assert pull.call_count <= 1


def test_the_flag_stores_it_only_while_images_remain(tiny, tiny_name, animals, tmp_path):
    command = ["run", str(animals), "--model", tiny_name, "--methods", "tpt", "--limit", "2"]
    command += ["--out", str(tmp_path / "run"), "--store-jacobian"]
    with counting("pull") as first:
        assert main(command) == 0
    with counting("pull") as again:
        assert main(command) == 0
    assert first.call_count == tiny.channels
    assert again.call_count <= 2  # A run that resumes may check each stored image.


@pytest.mark.parametrize(
    ("profile", "name", "limit", "is_stored"),
    [
        ("cpu", "table-1", None, True),
        ("cpu", "table-1", 200, False),
        ("cpu", "clip-ablations", 200, True),  # as few images, but seven times the methods
        ("paper", "main", None, False),
    ],
)
def test_the_book_stores_it_for_a_long_run_on_a_cpu(tmp_path, profile, name, limit, is_stored):
    recorder = Recorder(profile, tmp_path, limit=limit)
    job = recorder.jobs([name])[0]
    with mock.patch.object(uctpt, "run") as run, mock.patch.object(uctpt, "load_model"):
        recorder._run(job, mock.Mock(items=[]), job.methods)
    assert run.call_args.kwargs["store_jacobian"] is is_stored

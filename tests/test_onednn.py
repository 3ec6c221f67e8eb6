"""oneDNN's linear layers against PyTorch's own, in float64."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import gelu

from uctpt_book.bench.meters import Launches, operations
from uctpt_core.engine.linearised import Linearised
from uctpt_core.models.onednn import LinearThenGelu, use_onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
KERNEL = "mkldnn._linear_pointwise.default"


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)


@pytest.fixture
def networks():
    ours = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3, bias=False))
    exact = copy.deepcopy(ours.requires_grad_(False)).double()
    use_onednn(ours)
    return ours, exact


@pytest.mark.parametrize("graphs", [0, 1])
def test_value_and_both_derivatives(networks, graphs):
    ours, exact = networks
    x, tangent = torch.randn(2, 5, 4, 6).permute(0, 3, 2, 1)  # Neither is contiguous.
    cotangent = torch.randn(3).expand(6, 4, 3)
    with Launches() as counter:
        at_x = Linearised([ours], [x], graphs)
        found = at_x.value, at_x.push(tangent), at_x.pull(cotangent)[0]
    value, pushed = torch.autograd.functional.jvp(exact, x.double(), tangent.double())
    pulled = torch.autograd.functional.vjp(exact, x.double(), cotangent.double())[1]
    torch.testing.assert_close(found, (value.float(), pushed.float(), pulled.float()))
    # A kept graph needs one product a layer for each of the three. Without, two run it again.
    assert counter.counts[KERNEL] == (6 if graphs else 10)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_pytorchs_own_forward_mode_and_second_derivatives(networks):
    ours, exact = networks
    x, tangent = torch.randn(2, 4, 5)
    expected = torch.autograd.functional.jvp(exact, x.double(), tangent.double())[1].float()
    torch.testing.assert_close(torch.func.jvp(ours, (x,), (tangent,))[1], expected)
    torch.testing.assert_close(torch.autograd.functional.jvp(ours, x, tangent)[1], expected)


def test_the_fused_gelu():
    layer, x = LinearThenGelu(5, 7).requires_grad_(False), 10 * torch.randn(2, 50, 5)
    exact = gelu(x.double() @ layer.weight.double().T + layer.bias, approximate="tanh")
    with Launches() as counter:
        torch.testing.assert_close(layer(x), exact.float())
    assert counter.counts[KERNEL] == 1
    assert layer(x.requires_grad_()).requires_grad


def test_the_benchmark_counts_its_arithmetic(networks):
    assert operations(lambda: networks[0](torch.ones(4, 5))) == 2 * 4 * (5 * 7 + 7 * 3)

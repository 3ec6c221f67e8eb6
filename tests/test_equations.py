"""Each equation on a case worked by hand."""

import math
from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import tensor
from torch.nn.functional import normalize

from uctpt_core.evaluation.diagnostics import geometry
from uctpt_core.method import gates, objectives, predictions, regularisers, uncertainty
from uctpt_core.method.conditioning import inject, mapper_weights
from uctpt_core.method.presets import preset
from uctpt_core.method.settings import GateName, RegulariserName

LOGITS = tensor([[0.9, 0.1], [0.5, 0.5]]).log()
# Three directions at 0, 60 and 180 degrees: cosines 1/2, -1 and -1/2.
FAN = tensor([[1.0, 0.0], [0.5, 3**0.5 / 2], [-1.0, 0.0]])
TERMS = {
    "align": tensor([0.0, 1.0, 2.0]),
    "variance": tensor([4.0, 0.0, 2.0]),
    "jacobian": tensor([10.0, 30.0, 0.0]),
}


def close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, tensor(expected).to(actual), atol=tolerance, rtol=0)


def test_entropy():
    close(objectives.entropy(LOGITS), [0.325083, 0.693147])
    # -(0.9 log 1.0 + 0.1 log 0.2) and -log 0.6
    close(objectives.entropy(LOGITS, nu=0.1), [0.160944, 0.510826])
    close(objectives.entropy(tensor([[200.0, 0.0]]), nu=0.1), [-math.log(1.1)])


def test_target_and_its_loss():
    close(objectives.entropy_target(LOGITS), [0.069315, 0.346574])
    expected = (0.5 * (0.160944 - 0.069315) ** 2 + 0.25 * (0.510826 - 0.346574) ** 2) / 2
    close(objectives.target_loss(LOGITS, tensor([0.5, 0.25]), 0.1), expected, 1e-7)


@pytest.mark.parametrize(("detach", "target_slope"), [(True, 0), (False, -math.log(2))])
def test_gradient_through_the_target(detach, target_slope):
    logits = LOGITS[:1].clone().requires_grad_()
    objectives.target_loss(logits, tensor([1.0]), 0.1, detach).backward()
    entropy_slope = -(math.log(1.0) + 0.9 / 1.0) + (math.log(0.2) + 0.1 / 0.2)  # dH/dp
    close(logits.grad[0, 0], 2 * 0.091629 * (entropy_slope - target_slope) * 0.9 * 0.1)


def test_marginal_entropy():
    close(objectives.marginal_entropy(LOGITS, tensor([1.0, 1.0])), 0.610864)  # H(0.7, 0.3)
    close(objectives.marginal_entropy(LOGITS, tensor([3.0, 1.0])), 0.500402)  # H(0.8, 0.2)


def test_gated_entropy_objective():
    value = objectives.objective(LOGITS, tensor([1.0, 0.5]), preset("uc-tpt", objective="entropy"))
    close(value, (0.160944 + 0.5 * 0.510826) / 2)


@pytest.mark.parametrize(("views", "share", "count"), [(64, 0.1, 6), (4, 0.1, 1), (100, 0.29, 29)])
def test_confident_views(views, share, count):
    logits = torch.stack([torch.linspace(0.1, 3, views), torch.zeros(views)], dim=1)
    order, chosen = objectives.by_confidence(logits, share)
    assert (order.tolist(), chosen) == (list(reversed(range(views))), count)


def test_rival_regularisers():
    close(regularisers.dispersion(torch.eye(2)), -(0.5**0.5))
    close(regularisers.orthogonality(torch.eye(3)), 0.0)
    close(regularisers.orthogonality(FAN), (1.5 + 1.5**0.5 + 1.5) / 3 - 1)
    close(regularisers.nearest_angle(FAN), math.radians((60 + 60 + 120) / 3))
    close(regularisers.angular(FAN), -math.radians(80))


def test_nearest_angle_across_search_blocks(monkeypatch):
    monkeypatch.setattr(regularisers, "SEARCH_ROWS", 2)
    close(regularisers.nearest_angle(FAN), math.radians(80))


def test_duplicate_classes_have_a_finite_angular_gradient():
    text = FAN[[0, 0, 1]].requires_grad_()
    regularisers.angular(text).backward()
    assert text.grad.isfinite().all()


@pytest.mark.parametrize(
    ("pairs", "total", "count"),
    [("views", 2 * 0.25, 3), ("active", 0.25, 1), ("all", 0.25 - 2 - 0.75, 3)],
)
def test_topology(pairs, total, count):
    labels = tensor([0, 1, 0])  # (1 - cos) cos is 1/4, -2 and -3/4 for the three class pairs.
    close(regularisers.topology(FAN, FAN, labels, pairs, "sum"), total)
    close(regularisers.topology(FAN, FAN, labels, pairs, "mean"), total / count)


def test_topology_takes_its_weights_from_the_manual_features():
    close(regularisers.topology(FAN[:2], torch.eye(2), tensor([0, 1])), 0.5)


@pytest.mark.parametrize("labels", [[1], [2, 2, 2, 2]])
def test_topology_is_zero_when_views_agree(labels):
    assert regularisers.topology(FAN, FAN, tensor(labels)) == 0


def test_default_weights():
    def weights(method, **options):
        return [penalty.weight for penalty in regularisers.penalties(preset(method, **options))]

    methods = ("c-tpt", "o-tpt", "a-tpt", "a-tpt-released", "uc-tpt")
    assert [weights(m) for m in methods] == [[50], [18], [80], [80], [80]]
    assert [weights(m, natural_shift=True) for m in methods] == [[50], [2], [10], [80], [10]]
    assert weights("uc-tpt", regularisers="topology,orthogonality") == [80, 18]
    assert weights("uc-tpt", regularisers="topology,orthogonality", reg_weight="1,2") == [1, 2]
    assert weights("uc-tpt", natural_shift=True, reg_weight=5) == [5]


def test_alignment_and_jacobian_terms():
    cosines = tensor([[0.3, 0.1], [-0.2, 0.25]])
    close(uncertainty.alignment_uncertainty(cosines), [0.7, 0.75])
    close(uncertainty.jacobian_uncertainty(cosines, tensor([[1.0, 2], [0, 4]])), [2.5, 3.0])


def test_variance_term():
    # The noise takes (1, 0) to (2, 0) and (0, 3): renormalised, p is (3/4, 1/4) or its mirror.
    noise = tensor([[[1.0, 0.0], [-1.0, 3.0]]])
    value = uncertainty.variance_uncertainty(tensor([[1.0, 0]]), torch.eye(2), noise, math.log(3))
    close(value, [2 * 0.25**2])


def test_softmax_tangent():
    close(uncertainty.softmax_tangent(tensor([0.9, 0.1]), tensor([1.0, 0.0])), [0.09, -0.09])


def test_likely_classes():
    p = tensor([[0.0005, 0.9, 0.0995], [0.5, 0.25, 0.25]])
    assert uncertainty.likely_classes(p, 0.999).tolist() == [[0, 1, 1], [1, 1, 1]]
    assert uncertainty.likely_classes(p, 0.75).tolist() == [[0, 1, 0], [1, 1, 0]]
    assert uncertainty.likely_classes(p, 0.999, count=1).tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [
        ("sum", [14, 31, 4]),
        ("weighted", [2.8, 6.6, 1.6]),
        ("rank", [0 + 2 + 1, 1 + 0 + 2, 2 + 1 + 0]),
        ("per-component", [0 + 1 + 1 / 3, 0.5 + 0 + 1, 1 + 0.5 + 0]),
    ],
)
def test_fusion(fusion, expected):
    close(uncertainty.fuse(TERMS, preset("uc-tpt", fusion=fusion)), expected)


def test_normalisations():
    close(uncertainty.rank(tensor([5.0, 1, 5, 7])), [1, 0, 1, 3])
    close(uncertainty.min_max(tensor([2.0, 6, 3])), [0, 1, 0.25])
    close(uncertainty.z_score(tensor([2.0, 6])), [-1, 1])
    close(uncertainty.min_max(tensor([2.0, 2])), [0, 0])
    close(uncertainty.z_score(tensor([2.0])), [0])


def test_running_range():
    running = uncertainty.RunningRange()
    close(running(tensor([1.0]), 0.9), [0])
    close(running(tensor([3.0]), 0.9), [1])  # the range is now 1.2 to 3
    close(running(tensor([2.0]), 0.9), [(2 - 1.28) / (2.9 - 1.28)])


def test_gates():
    u = tensor([0.0, 0.01, 0.11])
    close(gates.sigmoid_gate(u, 10, 0.01), [0.524979, 0.5, 0.268941])
    close(gates.tanh_gate(u, 10, 0.01), [0.549834, 0.5, 0.119203])
    close(gates.inverse_square_gate(u, 10, 0.01), [1 / 1.01, 1, 0.5])
    close(gates.exponential_gate(u, 10, 0.01), [1.105171, 1, 0.367879])
    close(gates.gate(u, preset("tpt")), [1, 1, 1])


def test_every_named_choice_has_a_function():
    assert {*gates.GATES, "none"} == set(get_args(GateName))
    assert set(regularisers.REGULARISERS) == set(get_args(RegulariserName))


def test_mapper():
    feature, first = tensor([1.0, -1.0]), torch.eye(2)  # GELU gives 0.841345 and -0.158655.
    scalars = inject(feature, first, tensor([[1.0, 0], [1, 1]]), torch.Size([2, 3]))
    close(scalars, [[0.841345] * 3, [0.682689] * 3])
    close(inject(feature, first, torch.eye(2), torch.Size([1, 2])), [[0.841345, -0.158655]])
    weights = mapper_weights(100, 400, 4, 0, torch.device("cpu"))
    assert [float(w.abs().max()) for w in weights] == approx([0.1, 0.05], rel=0.01)


def test_ensemble():
    image = tensor([[1.0, 0], [1, 0], [0.98, (1 - 0.98**2) ** 0.5]])  # r = 0.99, 0.99, 0.98
    weights = tensor([math.e, math.e, 1]) / (2 * math.e + 1)
    close(predictions.ensemble(torch.eye(3), image), weights.tolist(), 1e-4)


@pytest.mark.parametrize(
    ("labels", "votes"),
    [
        ([0, 0, 1, 1], [2, 0, 0]),
        ([0, 1, 2, 1], [1, 2, 0]),  # a tie; the third view names no tied class, the fourth does
        ([1, 0, 2, 2], [1, 2, 0]),  # none does, so the most confident view decides
    ],
)
def test_vote(labels, votes):
    logits = torch.eye(3)[labels] * tensor([[9.0], [7], [5], [3]])
    expected = (tensor(votes) + 1 / 3) / (sum(votes) + 1)
    close(predictions.vote(logits.flip(0), 0.5).exp(), expected.tolist())


def test_rescale():
    close(predictions.rescale(tensor([0.0, 10, 5]), tensor([3.0, 1, 2])), [1, 3, 2])
    assert predictions.rescale(tensor([2.0, 2]), tensor([3.0, 1])).isfinite().all()


@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 7))
def test_short_forms_equal_their_definitions(seed, views, classes):
    random = torch.Generator().manual_seed(seed)
    text, manual = normalize(torch.randn(2, classes, 5, generator=random), dim=-1)
    labels, gram = torch.randint(classes, (views,), generator=random).tolist(), text @ text.T
    pairs = [(a, b) for i, a in enumerate(labels) for b in labels[i + 1 :]]
    plain = sum(float((1 - manual[a] @ manual[b]) * gram[a, b]) for a, b in pairs)
    close(regularisers.topology(text, manual, tensor(labels), reduction="sum"), plain, 1e-4)
    close(regularisers.orthogonality(text), float((gram.norm(dim=1) - 1).mean()))
    measured, others = geometry(text, manual), gram[~torch.eye(classes, dtype=bool)]
    close(measured["similarity_mean"], float(others.mean()))
    close(measured["similarity_std"], float(others.std(correction=0)), 1e-3)
    close(measured["drift"], float((gram - manual @ manual.T).norm()), 1e-4)


@given(st.integers(0, 999), st.integers(1, 9), st.floats(0.01, 300))
def test_losses_are_finite_and_ignore_the_order_of_views(seed, views, scale):
    random = torch.Generator().manual_seed(seed)
    logits = (scale * torch.randn(views, 4, generator=random)).requires_grad_()
    gate = torch.rand(views, generator=random)
    for name in ("target", "entropy", "marginal"):
        settings = preset("uc-tpt", objective=name)
        loss = objectives.objective(logits, gate, settings)
        assert torch.autograd.grad(loss, logits)[0].isfinite().all()
        close(objectives.objective(logits.flip(0), gate.flip(0), settings), loss.item(), 1e-4)


def test_huber_similarity():
    # The cosines scale to 1, 0 and 1/3, so the knee is 0.4 of the way from 0 to 1/3.
    knee = 0.4 / 3
    close(
        regularisers.huber_similarity(FAN), (knee * (1 - knee / 2) + knee * (1 / 3 - knee / 2)) / 3
    )
    close(regularisers.huber_similarity(FAN[:2]), 0)


def test_cots_undoes_a_sharpening_of_the_confident_crops():
    before = tensor([[9.0, 0], [1, 0], [2, 0], [0.5, 0]])
    assert predictions.confident_crops(before).tolist() == [2]
    close(predictions.matching_temperature(1.5 * before[1:], before[1:]), 1.5, 0.05)
    close(predictions.mean_similarity(FAN), (0.5 - 1 - 0.5) / 3)

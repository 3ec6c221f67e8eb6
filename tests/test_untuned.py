"""MTA, TPS and TDA on cases worked by hand, or beside plain loops over the same definitions."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import uctpt_core as uctpt
from tiny import CLASSES
from uctpt_core.method.presets import preset
from uctpt_core.method.state import partial_state
from uctpt_core.method.untuned import Tda, mta_prediction, tps_prediction


def state_of(image, text, scale=10.0, **more):
    image, text = (normalize(torch.as_tensor(x, dtype=torch.float64)) for x in (image, text))
    return partial_state(image=image, text=text, scale=scale, logits=scale * image @ text.T, **more)


def test_mta_leaves_an_outlying_plain_view_for_the_crowd():
    """The plain view alone names class 0."""
    angles = [0.77, *np.linspace(0.82, 1.22, 9)]
    views = [[math.cos(angle), math.sin(angle)] for angle in angles]
    logits = mta_prediction(state_of(views, np.eye(2), scale=1000.0))
    assert 0.82 < math.atan2(logits[1], logits[0]) < 1.22
    assert logits.norm() == pytest.approx(1000)


def test_mta_equals_plain_loops():
    random = np.random.default_rng(0)
    state = state_of(1 + random.normal(size=(11, 5)), random.normal(size=(4, 5)))
    z, p = state.image.numpy(), state.logits.softmax(1).numpy()
    h = [np.mean(sorted(((a - b) ** 2).sum() for b in z)[1:4]) for a in z]
    mode, y = z[0], np.full(11, 1 / 11)
    for _ in range(5):
        k = [math.exp(-((z[i] - mode) ** 2).sum() / h[i]) for i in range(11)]
        for _ in range(5):
            y = np.exp(
                [
                    5 * (k[i] + 4 * sum(p[i] @ q * w for q, w in zip(p, y, strict=True)))
                    for i in range(11)
                ]
            )
            y /= y.sum()
        for _ in range(5):
            mode = sum(
                y[i] * math.exp(-((z[i] - mode) ** 2).sum() / h[i]) * z[i] for i in range(11)
            )
            mode /= np.linalg.norm(mode)
    np.testing.assert_allclose(mta_prediction(state), 10 * state.text.numpy() @ mode, atol=1e-9)


def test_tps_by_hand():
    """The view favours class 0, so that class turns towards it by lr, and the other away."""
    more = {"chosen": [0], "gate": torch.ones(1), "settings": preset("tps", lr=0.1)}
    logits = tps_prediction(state_of([[0.8, 0.6]], np.eye(2), **more))
    expected = np.array([0.8 + 0.1 * 0.6, 0.6 - 0.1 * 0.8]) * 10 / math.hypot(1, 0.1)
    np.testing.assert_allclose(logits, expected, atol=1e-6)


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_tps_takes_as_many_steps_as_it_is_told(steps):
    """Small steps hardly change the gradient, so each moves a class by lr, as in the case above."""
    more = {"chosen": [0], "gate": torch.ones(1), "settings": preset("tps", lr=1e-4, steps=steps)}
    logits = tps_prediction(state_of([[0.8, 0.6]], np.eye(2), **more))
    np.testing.assert_allclose(logits, [8 + steps * 6e-4, 6 - steps * 8e-4], atol=1e-5)


def seen_by(tda, feature, probabilities):
    """What TDA adds to the logits of one image."""
    logits = torch.tensor([probabilities], dtype=torch.float64).log()
    image = torch.tensor([feature], dtype=torch.float64)
    return (tda(partial_state(image=image, logits=logits)) - logits[0]).tolist()


def test_tda_by_hand():
    tda, sure, doubtful = Tda(), [0.99, 0.005, 0.005], [0.1, 0.88, 0.02]
    # An image enters before it is predicted, so it votes for itself.
    assert seen_by(tda, [1, 0], sure) == pytest.approx([2, 0, 0])
    # An entropy of 0.42 over log2(3) is 0.27, so it also votes against two classes.
    vote = 2 * math.exp(-5 * 0.4)
    assert seen_by(tda, [0.6, 0.8], doubtful) == pytest.approx([vote - 0.117, 2 - 0.117, 0])
    against = 0.117 * math.exp(-0.4)
    assert seen_by(tda, [1, 0], sure) == pytest.approx([4 - against, vote - against, 0])


def test_tda_keeps_the_three_surest_of_a_class():
    tda, far = Tda(), 2 * math.exp(-5)
    for top in (0.99, 0.98, 0.995):
        seen_by(tda, [1, 0], [top, 1 - top])
    assert seen_by(tda, [0, 1], [0.97, 0.03])[0] == pytest.approx(3 * far)
    assert seen_by(tda, [0, 1], [0.985, 0.015])[0] == pytest.approx(2 * far + 2)


def test_tuned_tokens_moves_only_the_first_ones(tiny, views):
    whole, part = (
        uctpt.Classifier(tiny, CLASSES, "tpt", tuned_tokens=count).predict_views(views)
        for count in (None, 3)
    )
    torch.testing.assert_close(part.steps[0].gradient, whole.steps[0].gradient[:3])
    towers = uctpt.Classifier(tiny, CLASSES).panel.towers["uc-tpt"]
    expected = towers.encode_text(torch.cat([whole.prompt[:3], towers.prompt[3:]]))
    torch.testing.assert_close(part.outcome.text, expected, atol=1e-5, rtol=0)
    assert not torch.allclose(part.logits, whole.logits, atol=1e-3)

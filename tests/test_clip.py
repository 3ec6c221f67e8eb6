"""OpenAI's ViT-B/16 with its real weights, against open_clip's own forward pass."""

import torch
from PIL import Image
from skimage import data

import uctpt_core as uctpt
from uctpt_core.data.views import make_views
from uctpt_core.features import view_settings
from uctpt_core.models.loading import create_network

CLASSES = ["tabby cat", "tiger cat", "Egyptian cat"]


def test_logits_gradient_and_one_tpt_step(clip):
    network, tokenizer = create_network("ViT-B-16")
    tokens = tokenizer([f"a photo of a {name}." for name in CLASSES])
    views = make_views(Image.fromarray(data.chelsea()), view_settings(clip, 4))
    images = network.encode_image(views, normalize=True)
    prompt = network.token_embedding(tokens[0, 1:5]).requires_grad_()

    def put_prompt(module, inputs, words):
        return torch.cat([words[:, :1], prompt.expand(len(words), -1, -1), words[:, 5:]], dim=1)

    def their_logits():
        with network.token_embedding.register_forward_hook(put_prompt):
            text = network.encode_text(tokens, normalize=True)
        return network.logit_scale.exp() * images @ text.T

    optimiser, before = torch.optim.AdamW([prompt], lr=5e-3), their_logits()
    p = before.softmax(-1)
    chosen = torch.special.entr(p).sum(-1).argsort()[:2]
    torch.special.entr(p[chosen].mean(0)).sum().backward()
    optimiser.step()
    after = their_logits()[0].softmax(0)

    plain = uctpt.Classifier(clip, CLASSES, "zero-shot").predict_views(views[:1])
    torch.testing.assert_close(plain.logits, before[0], atol=1e-4, rtol=0)
    ours = uctpt.Classifier(clip, CLASSES, "tpt", select=0.5).predict_views(views)
    assert (ours.steps[0].gradient - prompt.grad).norm() < 1e-3 * prompt.grad.norm()
    torch.testing.assert_close(ours.probabilities, after, atol=1e-3, rtol=0)
    assert (after - p[0]).abs().max() > 1e-2, "the step must matter for this to test it"

"""SigLIP with its real weights, against transformers' own processor and forward pass."""

import io
from pathlib import Path

import pytest
import torch
from PIL import Image
from skimage import data

import uctpt_core as uctpt
from uctpt_core.data.dataset import balanced_order
from uctpt_core.data.views import make_views
from uctpt_core.features import view_settings
from uctpt_core.models.loading import create_network
from uctpt_core.models.prompts import MANUAL, Sentences

CLASSES = ["tabby cat", "Egyptian_Mau", "St. Bernard (dog)"]
SENTENCES = [MANUAL.format(name.replace("_", " ")) for name in CLASSES]
PHOTO = Image.fromarray(data.chelsea())


@pytest.fixture(scope="module")
def theirs(siglip):
    return create_network("siglip")


def their_logits(theirs, pixels, prompt=None):
    network, processor = theirs
    ids = processor(text=SENTENCES, padding="max_length", return_tensors="pt").input_ids

    def put_prompt(module, inputs, words):
        if prompt is not None:
            return torch.cat([prompt.expand(len(words), -1, -1), words[:, 6:]], dim=1)

    with network.text_model.embeddings.token_embedding.register_forward_hook(put_prompt):
        return network(input_ids=ids, pixel_values=pixels).logits_per_image - network.logit_bias


@pytest.mark.parametrize(
    ("template", "tuned"),
    [(MANUAL, "a photo of a"), ("{} in a photo.", "in a photo"), ("one {}, a pet.", "one a pet")],
)
def test_tokens_and_tuned_words(siglip, theirs, template, tuned):
    tokenizer, ours = theirs[1].tokenizer, Sentences(siglip.text, CLASSES, template)
    for name, sentence in zip(CLASSES, ours.sentences, strict=True):
        text = template.format(name.replace("_", " "))
        assert list(sentence.ids) == tokenizer(text, padding="max_length").input_ids
        in_slots = [token for token, slot in zip(sentence.ids, sentence.slots, strict=True) if slot]
        assert tokenizer.decode(in_slots) == tuned
        assert torch.equal(ours.prompt, siglip.text.words[in_slots])


def test_pixels_and_logits(siglip, theirs):
    pixels = theirs[1](images=PHOTO, return_tensors="pt").pixel_values
    # transformers resizes with torchvision, which rounds a few pixels the other way from Pillow.
    gaps = (make_views(PHOTO, view_settings(siglip, 1)) - pixels).abs() * 127.5
    assert gaps.max() < 2.01 and gaps.mean() < 0.01
    classify = uctpt.Classifier(siglip, CLASSES, "zero-shot")
    expected = their_logits(theirs, pixels)[0]
    torch.testing.assert_close(classify.predict_views(pixels).logits, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        classify(PHOTO).probabilities, expected.softmax(0), atol=1e-3, rtol=0
    )


def test_gradient_and_one_tpt_step(siglip, theirs):
    views = make_views(PHOTO, view_settings(siglip, 4))
    prompt = Sentences(siglip.text, CLASSES, MANUAL).prompt.clone().requires_grad_()
    optimiser = torch.optim.AdamW([prompt], lr=5e-3)
    p = their_logits(theirs, views, prompt).softmax(-1)
    chosen = torch.special.entr(p).sum(-1).argsort()[:2]
    torch.special.entr(p[chosen].mean(0)).sum().backward()
    optimiser.step()
    expected = their_logits(theirs, views[:1], prompt.detach())[0].softmax(0)

    ours = uctpt.Classifier(siglip, CLASSES, "tpt", select=0.5).predict_views(views)
    assert (ours.steps[0].gradient - prompt.grad).norm() < 1e-3 * prompt.grad.norm()
    torch.testing.assert_close(ours.probabilities, expected, atol=1e-3, rtol=0)
    assert (expected - p[0]).abs().max() > 1e-2, "the step must matter for this to test it"


def test_the_low_accuracy_on_cifar_10_is_not_ours(theirs, shared):
    """transformers' own pipeline gives the stored predictions on our JPEG copies."""
    run = uctpt.load_run(
        Path(__file__).parents[1] / "results/measured/cpu/zero-shot/siglip_cifar10"
    )
    folder, stored = uctpt.load_dataset("cifar10", shared / "data").folder, run.scores("zero-shot")
    images = [Image.open(folder / path).convert("RGB") for path in stored.paths[::50]]
    sentences = [MANUAL.format(name) for name in run.classes]
    inputs = theirs[1](text=sentences, images=images, padding="max_length", return_tensors="pt")
    logits = theirs[0](**inputs).logits_per_image
    assert logits.argmax(1).tolist() == stored.logits[::50].argmax(1).tolist()
    assert 0 < stored.correct[::50].sum() < 20


def test_cifar_10s_compression_costs_as_much_on_other_images(siglip, shared):
    """Caltech101 at 32 pixels, as it is and through the JPEG tables of our CIFAR-10 copies."""
    cifar, caltech = (uctpt.load_dataset(n, shared / "data") for n in ("cifar10", "caltech101"))
    tables = Image.open(cifar.folder / cifar.items[0].path).quantization
    classify, lost = uctpt.Classifier(siglip, caltech.classes, "zero-shot"), 0
    for item in balanced_order(caltech.items, 0)[:30]:
        picture = Image.open(caltech.folder / item.path).convert("RGB")
        small = picture.resize((32, 32), Image.Resampling.LANCZOS)
        small.save(jpeg := io.BytesIO(), "JPEG", qtables=tables, subsampling="4:2:0")
        clean, compressed = (classify(one).logits.argmax() for one in (small, Image.open(jpeg)))
        lost += int(clean == item.label) - int(compressed == item.label)
    assert lost / 30 >= 0.2

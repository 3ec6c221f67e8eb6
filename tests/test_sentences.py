"""Several templates or descriptions for a class, and class lists as dictionaries."""

import json

import open_clip
import pytest
import torch
from torch.nn.functional import normalize

import uctpt_core as uctpt
from tiny import CLASSES
from uctpt_core.cli import main
from uctpt_core.models.loading import create_clip

TEMPLATES = ["a photo of a {}.", "{} in the wild."]
DESCRIBED = {"cat": ["a small feline", "it purrs"], "dog": [], "owl": ["a bird of the night"]}


@pytest.fixture(scope="module")
def theirs(tiny_name):
    return create_clip(tiny_name)


def mean_feature(theirs, sentences):
    network, tokenizer = theirs
    return normalize(network.encode_text(tokenizer(sentences), normalize=True).mean(0), dim=0)


@pytest.mark.parametrize(
    ("name", "templates"),
    [
        ("openai-7", open_clip.SIMPLE_IMAGENET_TEMPLATES),
        ("openai-80", open_clip.OPENAI_IMAGENET_TEMPLATES),
    ],
)
def test_named_templates_equal_open_clips_classifier(tiny, theirs, views, name, templates):
    expected = open_clip.build_zero_shot_classifier(*theirs, list(DESCRIBED), templates)
    result = uctpt.Classifier(tiny, list(DESCRIBED), "zero-shot", template=name).predict_views(
        views
    )
    torch.testing.assert_close(result.outcome.text, expected.T, atol=2e-6, rtol=0)


@pytest.mark.parametrize("token_chunk", [1536, 16])
def test_descriptions_join_the_templates(tiny, theirs, views, monkeypatch, token_chunk):
    monkeypatch.setattr(tiny.hardware, "token_chunk", token_chunk)
    result = uctpt.Classifier(tiny, DESCRIBED, "zero-shot", template=TEMPLATES).predict_views(views)
    for feature, (name, more) in zip(result.outcome.text, DESCRIBED.items(), strict=True):
        sentences = [template.format(name) for template in TEMPLATES] + more
        torch.testing.assert_close(feature, mean_feature(theirs, sentences), atol=2e-6, rtol=0)


def test_every_templates_words_are_tuned_and_no_descriptions(tiny, theirs, views):
    network, tokenizer = theirs
    result = uctpt.Classifier(
        tiny, DESCRIBED, "uc-tpt", template=TEMPLATES, jacobian="exact"
    ).predict_views(views)
    start = network.token_embedding.weight[tokenizer.encode("a photo of a in the wild")]
    assert (result.prompt - start).abs().flatten().tolist() == pytest.approx(
        [5e-3] * 7 * 32, rel=0.1
    )

    def put_prompts(table, inputs, words):
        words[0, 1:5], words[1, 2:5] = result.prompt[:4], result.prompt[4:]

    with network.token_embedding.register_forward_hook(put_prompts):
        expected = mean_feature(
            theirs, ["a photo of a cat.", "cat in the wild.", *DESCRIBED["cat"]]
        )
    torch.testing.assert_close(result.outcome.text[0], expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize(
    "classes", [{1: "dog", 0: "cat"}, {"0": "cat", "1": "dog"}, {"dog": 1, "cat": 0}]
)
def test_dictionaries_of_indices(tiny, classes):
    assert uctpt.Classifier(tiny, classes).classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        ([["cat", "kitten"], ["dog"]], {}, "must be text"),
        ({"n01": "cat", "n02": "dog"}, {}, "Is 'n01' the class name"),
        ({"0": ["n01440764", "tench"], "1": ["n01443537", "goldfish"]}, {}, "must be text"),
        ({1: "cat", 2: "dog"}, {}, "0 to 1"),
        ({"cat": ["purr " * 80], "dog": []}, {}, "description.*too long"),
        ({"cat": [" "], "dog": []}, {}, "is empty"),
        (CLASSES, {"descriptions": {"cats": ["x"]}}, "Did you mean 'cat'"),
        (CLASSES, {"template": "openai-8"}, "openai-7 and openai-80"),
    ],
)
def test_doubtful_class_lists_are_refused(tiny, classes, options, message):
    with pytest.raises(uctpt.InputError, match=message):
        uctpt.Classifier(tiny, classes, **options)


def test_a_json_file_of_descriptions_reaches_a_run(tiny, tiny_name, animals, tmp_path):
    (tmp_path / "classes.json").write_text(json.dumps(DESCRIBED))
    flags = ["run", animals, "--model", tiny_name, "--methods", "tpt", "--views", 4, "--limit", 1]
    flags += ["--template", TEMPLATES[0], "--template", TEMPLATES[1]]
    ways = [
        ["--classes-file", tmp_path / "classes.json"],
        ["--set", f"descriptions={tmp_path}/classes.json"],
    ]
    for index, way in enumerate(ways):
        assert main([str(part) for part in [*flags, *way, "--out", tmp_path / str(index)]]) == 0
        row = uctpt.load_run(tmp_path / str(index)).records().iloc[0]
        expected = uctpt.Classifier(tiny, DESCRIBED, "tpt", views=4, template=TEMPLATES)(
            animals / row.path
        )
        assert row.logits.tolist() == pytest.approx(expected.logits.tolist(), abs=1e-5)
        assert main(["verify", str(tmp_path / str(index))]) == 0

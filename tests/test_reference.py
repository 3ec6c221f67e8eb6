"""The expected outputs of the authors' code, and of a separate reading of UC-TPT."""

import json

import numpy as np
import pytest
import torch

import uctpt_core as uctpt
from conftest import SHARED

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def read_cases(name):
    file = SHARED / "reference" / f"{name}.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else [None]


@pytest.fixture(scope="module", params=DEVICES)
def model(shared, request):
    return uctpt.load_model(f"local-dir:{shared}/reference/tiny-clip", request.param, "float32")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("case", read_cases("cases"), ids=lambda case: case and case["method"])
def test_case(shared, model, case, chunked, monkeypatch):
    if chunked:
        monkeypatch.setattr(model.hardware, "token_chunk", 100)
        monkeypatch.setattr(model.hardware, "graph_bytes", 0)
    views = torch.from_numpy(np.load(shared / "reference" / case["views"]))
    classify = uctpt.Classifier(model, case["classes"], case["method"], **case["options"])
    result = classify.predict_views(views)
    np.testing.assert_allclose(result.logits, case["logits"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(result.prompt, case["prompt"], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "case", read_cases("later-cases"), ids=lambda case: case and case["method"]
)
def test_later_rivals(shared, model, case):
    views = torch.from_numpy(np.load(shared / "reference" / case["views"]))
    classify = uctpt.Classifier(model, case["classes"], case["method"], **case["options"])
    probabilities = classify.predict_views(views).probabilities
    np.testing.assert_allclose(probabilities, case["probabilities"], rtol=0, atol=1e-4)

"""Zero-shot accuracy with OpenAI's ViT-B/16 against the paper's Table 1."""

from pathlib import Path

import pytest

import uctpt_core as uctpt
from uctpt_book.published import figure, published

IMAGES = 400


@pytest.mark.parametrize("name", ["eurosat", "caltech101", "flowers102"])
def test_zero_shot_accuracy(shared, clip, tmp_path, name):
    table = published("uc-tpt-table-01", Path(__file__).parents[1] / "results/published")
    expected = figure(table, method="zero-shot", dataset=name, metric="accuracy")
    dataset = uctpt.load_dataset(name, shared / "data")
    run = uctpt.run(clip, dataset, tmp_path / "run", ["zero-shot"], limit=IMAGES)
    # Three standard errors, and two points because our subsets are class-balanced and theirs not.
    margin = 3 * (expected * (100 - expected) / IMAGES) ** 0.5 + 2
    assert uctpt.summarise(run).accuracy[0] == pytest.approx(expected, abs=margin)

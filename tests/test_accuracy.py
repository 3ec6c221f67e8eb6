"""Zero-shot accuracy with OpenAI's ViT-B/16 against the paper's Table 1, in two steps.

The stored runs on the complete test sets have the paper's accuracy, and today's code gives those
runs' answers. A fresh run on a subset could show the accuracy only to within its sampling error.
"""

from pathlib import Path

import numpy as np
import pytest

import uctpt_core as uctpt
from uctpt_book.published import figure, published
from uctpt_book.reproduction import COMPLETE_SETS

RESULTS = Path(__file__).parents[1] / "results"


@pytest.fixture(params=COMPLETE_SETS)
def stored(request):
    return uctpt.load_run(RESULTS / "measured/cpu/fixed-prompts" / f"ViT-B-16_{request.param}")


def test_the_complete_sets_have_the_published_accuracy(stored):
    dataset, scores = stored.manifest["dataset"], stored.scores("zero-shot")
    table = published("uc-tpt-table-01", RESULTS / "published")
    expected = figure(table, method="zero-shot", dataset=dataset["name"], metric="accuracy")
    assert len(scores.paths) == dataset["size"]
    # The images are the paper's, but another JPEG decoder moves the accuracy by up to a point.
    assert 100 * scores.correct.mean() == pytest.approx(expected, abs=1)


def test_a_fresh_run_gives_the_stored_answers(shared, clip, stored, tmp_path):
    dataset = uctpt.load_dataset(stored.manifest["dataset"]["name"], shared / "data")
    run = uctpt.run(clip, dataset, tmp_path / "run", ["zero-shot"], limit=30)
    fresh = run.scores("zero-shot")
    expected = stored.scores("zero-shot", fresh.paths)
    assert len(fresh.paths) == 30 and np.array_equal(fresh.labels, expected.labels)
    np.testing.assert_allclose(fresh.probabilities, expected.probabilities, rtol=0, atol=1e-4)

"""The rounded, append-only files in which the book's largest runs are committed."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uctpt_core as uctpt
from conftest import write_images, write_split
from uctpt_book.recording import Recorder
from uctpt_book.sealing import rounded_logits, seal
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.evaluation.records import part_files
from uctpt_core.evaluation.verify import verify


@pytest.mark.parametrize("classes", [10, 100, 1000])
@pytest.mark.parametrize(
    ("precision", "most_probability", "most_ece"), [("float32", 5e-5, 1e-3), ("mixed", 2e-3, 2e-2)]
)
def test_rounding_moves_no_accuracy_and_no_ece(classes, precision, most_probability, most_ece):
    random = np.random.default_rng(0)
    logits = (20 + 3 * random.standard_normal((2000, classes))).astype(np.float32)
    logits[0, :2] = 40, np.nextafter(np.float32(40), np.float32(41))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    exact = Scores(logits, labels)
    rounded = Scores(rounded_logits(logits, labels, precision), labels)
    assert (rounded.logits != logits).mean() > 0.9
    assert np.array_equal(rounded.logits.argmax(1), logits.argmax(1))
    assert np.abs(rounded.probabilities - exact.probabilities).max() < most_probability
    assert measure(rounded, "ece") == pytest.approx(measure(exact, "ece"), abs=most_ece)
    assert measure(rounded, "nll") == pytest.approx(measure(exact, "nll"), abs=1e-3)


def test_a_sealed_run_grows_by_new_files_alone(tiny, animals, tmp_path):
    def go(out, limit):
        options = {"views": 4, "keep": ["signs", "geometry"], "progress": False}
        return uctpt.run(
            tiny, animals, tmp_path / out, ["zero-shot", "uc-tpt"], limit=limit, **options
        )

    seal(go("run", 5).folder)
    (first,) = part_files(tmp_path / "run")
    content, run = first.read_bytes(), go("run", 12)
    seal(run.folder)
    seal(run.folder)
    assert first.read_bytes() == content and len(part_files(run.folder)) == 2
    exact = go("exact", 12).records()
    pd.testing.assert_frame_equal(
        run.records().drop(columns="logits"), exact.drop(columns="logits"), rtol=2**-14, atol=0
    )
    assert max(verify(run, tiny, None, images=12).gaps.values()) < 2e-5


@pytest.fixture
def recorder(tmp_path):
    """A recorder whose copy of EuroSAT has just two JPEGs."""
    write_images(tmp_path / "eurosat/2750", ["a/0.jpg", "b/0.jpg"])
    rows = [["a/0.jpg", 0, "a"], ["b/0.jpg", 1, "b"]]
    write_split(tmp_path / "eurosat/split_zhou_EuroSAT.json", rows)
    return Recorder("cpu", tmp_path / "out", tmp_path)


@pytest.mark.filterwarnings("ignore:.*should have")
def test_a_complete_run_is_not_begun_on_part_of_its_set(recorder, tmp_path):
    assert "has 2 of eurosat's 8,100 test images" in recorder.record(["table-1"])[-1]
    assert recorder.status(["table-1"]).wanted.tolist() == [2463, 2465, 150]
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:.*should have")
def test_the_run_on_libjpeg_9s_pixels_is_not_begun_on_jpegs(recorder, tmp_path):
    name = ["table-1-libjpeg-9"]
    assert "needs their decoded copy" in recorder.record(name)[0]
    for file in tmp_path.rglob("*.jpg"):
        Image.open(file).copy().save(file, "PNG")
    assert "has 2 of eurosat's 8,100 test images" in recorder.record(name)[0]
    assert recorder.status(name).wanted.tolist() == [8100]
    assert not (tmp_path / "out").exists()

"""The list of experiments, recording it, and comparing its results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uctpt_core as uctpt
from conftest import write_images
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.evaluation.records import find_runs
from uctpt_core.method.presets import PAPER_METHODS, preset
from uctpt_core.report.results import Results
from uctpt_core.report.tables import mean_text
from uctpt_core.study.book import Study
from uctpt_core.study.claims import CLAIMS, Claim
from uctpt_core.study.costs import slope
from uctpt_core.study.experiments import EXPERIMENTS, PROFILES
from uctpt_core.study.plots import pareto_front
from uctpt_core.study.recording import Recorder

MEASURED = Path(__file__).parents[1] / "results" / "measured"


@pytest.mark.parametrize("profile", PROFILES)
def test_every_job_names_a_real_dataset_and_valid_settings(profile):
    from uctpt_core.data.catalogue import DATASETS

    jobs = Recorder(profile, MEASURED).jobs()
    assert len({job.folder for job in jobs}) == len(jobs) > 10
    for job in jobs:
        assert job.dataset in DATASETS
        for row in job.methods.values():
            preset(row["method"], **{key: value for key, value in row.items() if key != "method"})


def test_stored_records_have_the_settings_that_the_list_names():
    jobs = {job.folder: job for job in Recorder("cpu", MEASURED).jobs()}
    runs = find_runs(MEASURED / "cpu")
    assert {run.folder for run in runs} == set(jobs)
    for run in runs:
        assert set(run.methods) == set(jobs[run.folder].methods)
        for key, row in jobs[run.folder].methods.items():
            options = {"injection": "none"} | {k: v for k, v in row.items() if k != "method"}
            stored = run.manifest["methods"][key]["settings"]
            assert uctpt.Settings(**stored) == preset(row["method"], **options)
    assert sum(file.stat().st_size for file in MEASURED.rglob("*") if file.is_file()) < 25e6


def test_stored_records_are_complete(shared):
    status = Recorder("cpu", MEASURED, shared / "data").status()
    assert status[status.recorded != status.wanted].empty


def test_the_readme_repeats_the_records(monkeypatch):
    monkeypatch.chdir(MEASURED)
    main, readme = Study().results("main")[0], (MEASURED.parents[1] / "README.md").read_text()
    assert f"{sum(map(len, main.paths)):,} images" in readme
    for row in (*PAPER_METHODS[1:], "regulariser-only"):
        cells = [main.text(row, metric, "zero-shot") for metric in ("accuracy", "ece", "nll")]
        assert f"| `{row}` | {' | '.join(cells)} |" in readme


def test_every_claim_names_rows_of_its_experiment():
    for claim in CLAIMS:
        assert {claim.row, claim.against} <= set(EXPERIMENTS[claim.experiment].rows), claim


@pytest.mark.filterwarnings("ignore:.*should have")
def test_recording_resumes_and_reports_what_is_missing(tiny, tmp_path):
    write_images(tmp_path / "pacs/art_painting", [f"{c}/{i}.png" for c in "ab" for i in range(3)])
    recorder = Recorder("cpu", tmp_path / "out", tmp_path, limit=2, progress=False)
    recorder.loaded["small", None] = tiny
    (left_out,) = recorder.record(["k0", "seeds"])
    assert "cifar10 is not in" in left_out
    recorder.limit = 4
    assert recorder.status(["seeds"])[["recorded", "wanted"]].values.tolist() == [[2, 4]] * 3
    first, *others = (run.records("uc-tpt") for run in find_runs(tmp_path / "out/cpu/seeds"))
    for other in others:
        assert first.path.equals(other.path) and not first.u_mean.equals(other.u_mean)


@pytest.fixture
def results(tiny, animals, tmp_path):
    """Two runs of different sizes, where one method's step is the other's reverse."""
    variants = {name: {"method": name} for name in ("zero-shot", "tpt")}
    variants |= {str(w): {"method": "regulariser-only", "reg_weight": w} for w in (1, 5, -1)}
    dataset, options = (
        uctpt.load_dataset(animals),
        {"keep": ["signs"], "views": 4, "progress": False},
    )
    runs = [
        uctpt.run(
            tiny, replace(dataset, name=f"set{n}"), tmp_path / str(n), variants, limit=n, **options
        )
        for n in (3, 12)
    ]
    return Results(runs, {name: name for name in variants})


def test_results_average_over_datasets_not_over_images(results):
    each = [
        measure(run.scores("tpt"), "nll") - measure(run.scores("zero-shot"), "nll")
        for run in results.runs
    ]
    assert results.estimate("tpt", "nll", "zero-shot")["delta_nll"] == pytest.approx(np.mean(each))
    assert "set3 (3 of 12 images), set12 (12 images)" in results.source


def test_runs_on_one_dataset_are_compared_on_the_images_they_share(results):
    for run in results.runs:
        run.manifest["dataset"]["name"] = "same"
    assert [len(scores) for scores in results.scores("tpt")] == [3, 3]


def test_sign_agreement(results):
    assert results.same_signs("1", "5").tolist() == [100] * 15
    assert results.same_signs("1", "-1").tolist() == [0] * 15
    assert mean_text(results.same_signs("1", "zero-shot")) == "–"


def test_a_mean_has_the_binomial_interval():
    """0.5 ± 1.96 · 0.5 / √100 is 0.4 to 0.6."""
    assert mean_text([0, 1, np.nan] * 50, digits=1) == "0.5 [0.4, 0.6]"


def test_verdicts_follow_the_interval(results):
    def verdict(row, against, expected):
        return Claim("", "", row, against, "confidence", expected).judge(results)

    def scores(row):
        """Twelve images a set: all at 60%, all at 70%, or half at 51% and half at 69%."""
        top = np.resize({"tpt": [0.7], "-1": [0.51, 0.69]}.get(row, [0.6]), 12)
        return [Scores(np.log([top, 1 - top]).T, np.zeros(12, int))] * 2

    results.scores = scores
    assert verdict("tpt", "zero-shot", "higher").startswith("**Holds**")
    assert "Δ Confidence +10.0 [+10.0, +10.0]" in verdict("tpt", "zero-shot", "higher")
    assert verdict("zero-shot", "tpt", "higher").startswith("**Reversed**")
    assert verdict("1", "zero-shot", "lower").startswith("**No effect**")
    assert verdict("-1", "zero-shot", "lower").startswith("**Not resolved**")


def test_pareto_front_and_slopes():
    points = pd.DataFrame({"accuracy": [60, 70, 65, 70], "ece": [2, 9, 9, 10]}, index=list("abcd"))
    assert pareto_front(points) == ["a", "b"]
    x = pd.Series([1.0, 2, 4])
    assert slope(x, 3 * x) == pytest.approx((3, 1)) and slope(x, x**2)[1] == pytest.approx(2)

"""The list of experiments, recording it, and which records a profile reads."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import uctpt_core as uctpt
from uctpt_book.compat.book import Study as OldStudy
from uctpt_book.experiments import PROFILES
from uctpt_book.recording import Recorder
from uctpt_book.reproduction import REPRODUCTION
from uctpt_book.study import Study
from uctpt_core.cli import main
from uctpt_core.evaluation.records import find_runs
from uctpt_core.method.presets import preset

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
    assert {run.folder for run in runs} <= set(jobs)
    for run in runs:
        job = jobs[run.folder]
        assert set(run.methods) <= set(job.methods)
        for key in run.methods:
            method, stored = job.methods[key]["method"], run.manifest["methods"][key]["settings"]
            options = {name: value for name, value in job.methods[key].items() if name != "method"}
            if job.dataset == "imagenet":  # TPT's protocol has no AugMix there.
                options["augmix"] = False
            assert uctpt.Settings(**stored) == preset(method, **options)
    assert sum(file.stat().st_size for file in MEASURED.rglob("*") if file.is_file()) < 45e6


def test_stored_records_are_complete_or_the_readme_says_that_they_are_not(shared):
    status = Recorder("cpu", MEASURED, shared / "data").status()
    unfinished = status[status.recorded != status.wanted].run
    assert [run for run in unfinished if run.parent.name not in REPRODUCTION] == []
    says_so = "are not recorded yet" in " ".join(
        (MEASURED.parents[1] / "README.md").read_text().split()
    )
    assert says_so == (len(unfinished) > 0)


def test_the_larger_of_two_profiles_runs_counts(tiny, animals, tmp_path, monkeypatch):
    monkeypatch.chdir(MEASURED)
    study = Study()
    study.measured_folder = tmp_path
    for profile, limit in [("colab", 6), ("paper", 1)]:
        job = Recorder(profile, tmp_path).jobs(["zero-shot"])[0]
        uctpt.run(tiny, animals, job.folder, job.methods, limit=limit, progress=False)
    assert [len(paths) for paths in study.results("zero-shot")[0].paths] == [6]


def test_a_gpus_runs_replace_the_stored_ones_in_tables_and_not_under_the_prose(
    tiny, animals, tmp_path, monkeypatch
):
    monkeypatch.chdir(MEASURED)
    study = Study()
    study.measured_folder = tmp_path

    def record(profile, limit):
        job = Recorder(profile, tmp_path).jobs(["precision"])[0]
        uctpt.run(tiny, animals, job.folder, job.methods, limit=limit, progress=False)

    record("cpu", 3)  # on EuroSAT
    assert study.only_stored
    record("colab", 2)  # on Pets
    assert not study.only_stored and study.stored.only_stored
    assert [shelf.results("precision")[0].images for shelf in (study, study.stored)] == [2, 3]


def test_the_cpu_profile_keeps_off_a_gpu(monkeypatch):
    monkeypatch.chdir(MEASURED)
    monkeypatch.setattr(uctpt, "load_model", lambda name, device: device)
    assert (Study("cpu").model, Study("colab").model) == ("cpu", None)


@pytest.mark.filterwarnings("ignore:.*should have")
def test_a_model_that_cannot_be_had_is_tried_once_and_the_rest_go_on(tiny, animals, tmp_path):
    recorder, asked = Recorder("colab", tmp_path, limit=1, progress=False), []

    def model(name, precision):
        asked.append(name)
        return uctpt.load_model(f"hf:{animals}") if name == "biomedclip" else tiny

    recorder.dataset, recorder.model = lambda name: uctpt.load_dataset(animals), model
    (left_out,) = recorder.record(["biomedical", "zero-shot"])
    assert left_out.startswith("Could not download or load") and "--model" not in left_out
    assert asked == ["biomedclip", "ViT-B-16", "siglip"] and len(find_runs(tmp_path)) == 2


def test_confident_errors_are_not_finished_before_zero_shot_is(
    tiny, animals, tmp_path, monkeypatch
):
    monkeypatch.setattr("uctpt_core.data.download.download_size", lambda name: 0)
    trial, whole = Recorder("paper", tmp_path, limit=2), Recorder("paper", tmp_path)
    for name in ("zero-shot", "full-jacobian"):
        job = trial.jobs([name])[0]
        uctpt.run(tiny, animals, job.folder, job.methods, limit=2, views=2, progress=False)
    assert trial._is_finished(trial.jobs(["full-jacobian"])[0])
    assert not whole._is_finished(whole.jobs(["full-jacobian"])[0])
    # Zero-shot comes first, on 8,100 images for each of two models, less the two that are there.
    assert "They make 16,198 predictions" in whole.plan(whole.jobs(["full-jacobian"]))


def test_the_stored_runs_on_confident_errors_are_finished_without_any_data(tmp_path):
    assert Recorder("cpu", MEASURED, tmp_path).record(["full-jacobian", "confident-errors"]) == []


def test_a_finished_run_fetches_nothing_and_an_old_one_keeps_its_precision(
    tiny_name, animals, tmp_path, monkeypatch, capsys
):
    fetched = []

    def recorder(limit, precision=None):
        made = Recorder("colab", tmp_path, tmp_path / "no data", limit=limit, precision=precision)
        made.dataset = lambda name: fetched.append(name) or uctpt.load_dataset(animals)
        made.model = lambda name, precision: uctpt.load_model(tiny_name, "cpu", precision)
        return made

    monkeypatch.setattr("uctpt_core.data.download.download_size", lambda name: 9e7)
    recorder(2, "bfloat16").record(["zero-shot"])
    assert (
        "need 1 more datasets: 0.1 GB to download. They make 4 predictions"
        in capsys.readouterr().err
    )
    recorder(2).record(["zero-shot"])
    assert len(fetched) == 2
    recorder(3).record(["zero-shot"])
    assert [(run.manifest["precision"], len(run.records())) for run in find_runs(tmp_path)] == [
        ("bfloat16", 3)
    ] * 2


def test_the_list_shows_a_run_that_only_some_methods_have_begun(tiny, animals, tmp_path):
    recorder = Recorder("cpu", tmp_path / "out", tmp_path)
    job = recorder.jobs(["table-1"])[0]
    uctpt.run(tiny, animals, job.folder, ["zero-shot"], limit=5, progress=False)
    status = recorder.status(["table-1"])
    assert status[["recorded", "begun"]].values.tolist() == [[0, 5], [0, 0], [0, 0]]


@pytest.mark.filterwarnings("ignore:.*should have")
def test_recording_resumes_and_reports_what_is_missing(tiny, animals, tmp_path):
    recorder = Recorder("cpu", tmp_path / "out", tmp_path, limit=2, progress=False)
    (left_out,) = recorder.record(["seeds"])
    assert "flowers102 is not in" in left_out
    recorder.dataset = lambda name: uctpt.load_dataset(animals)
    recorder.model = lambda name, precision: tiny
    assert recorder.record(["seeds"]) == []
    recorder.limit = 4
    assert recorder.status(["seeds"])[["recorded", "wanted"]].values.tolist() == [[2, 4]] * 3
    first, *others = (run.records("uc-tpt") for run in find_runs(tmp_path / "out/cpu"))
    assert len(others) == 2
    for other in others:
        assert first.path.equals(other.path) and not first.u_mean.equals(other.u_mean)


@pytest.mark.filterwarnings("ignore:.*should have")
def test_a_run_that_was_begun_on_other_images_does_not_stop_the_rest(tiny, animals, tmp_path):
    # The stored runs on Pets have training images, which the real test split does not list.
    recorder = Recorder("cpu", tmp_path / "out", tmp_path, limit=2, progress=False)
    here = uctpt.load_dataset(animals)
    recorder.dataset, recorder.model = lambda name: here, lambda name, precision: tiny
    first = recorder.jobs(["seeds"])[0]
    uctpt.run(tiny, here, first.folder, ["zero-shot"], only=["cat/0.png"], progress=False)
    here = replace(here, items=here.items[1:])
    (left_out,) = recorder.record(["seeds"])
    assert "begun on other images: 1 of its 1" in left_out and "cat/0.png" in left_out
    assert [len(run.records("zero-shot")) for run in find_runs(tmp_path / "out")] == [1, 2, 2]


@pytest.mark.filterwarnings("ignore:.*should have")
@pytest.mark.parametrize(("flags", "is_cached"), [([], True), (["--no-cache"], False)])
def test_record_can_do_without_the_feature_cache(
    flags, is_cached, tiny, animals, tmp_path, monkeypatch
):
    monkeypatch.setattr(Recorder, "dataset", lambda *_: uctpt.load_dataset(animals))
    monkeypatch.setattr(Recorder, "model", lambda *_: tiny)
    assert main(["record", "seeds", "--limit", "1", "--out", str(tmp_path / "out"), *flags]) == 0
    assert len(find_runs(tmp_path / "out")) == 3
    assert (uctpt.FeatureCache().info()["entries"] > 0) == is_cached


def test_a_finished_stream_stays_finished_beside_the_whole_of_its_set(monkeypatch):
    whole = SimpleNamespace(items=range(50_000))
    monkeypatch.setattr("uctpt_book.recording.load_dataset", lambda name, root: whole)
    status = Recorder("cpu", MEASURED).status(["unseen", "ablation-streams", "tda"])
    assert status.recorded.tolist() == status.wanted.tolist()


def test_checkpoints_are_looked_for_beside_the_records(tmp_path, monkeypatch):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/coop.pt").touch()
    recorder, started = Recorder("colab", tmp_path / "measured", progress=False), {}
    monkeypatch.setattr(recorder, "dataset", lambda name: None)
    monkeypatch.setattr(recorder, "_run", lambda job, dataset, methods: started.update(methods))
    left_out = recorder.record(["learned-prompts"])
    assert {row["checkpoint"] for row in started.values()} == {f"{tmp_path}/checkpoints/coop.pt"}
    assert f"dtd: there is no checkpoint {tmp_path}/checkpoints/maple.pt" in left_out


def test_only_record_starts_an_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(MEASURED)
    monkeypatch.setenv("UCTPT_RESULTS", str(tmp_path))
    started = []
    monkeypatch.setattr(Recorder, "record", lambda _, names: started.extend(names) or [])
    study = Study("colab")
    assert study.results("jacobian") and not study.costs() and started == []
    study.record("jacobian")
    assert started == ["jacobian"] and study.results("jacobian") == []
    assert study.stored.clip("jacobian").model_name == "ViT-B-16"
    assert study.clip("jacobian").runs == study.stored.clip("jacobian").runs  # None was made.
    assert OldStudy("colab").results("seeds") == [] and started == ["jacobian", "seeds"]

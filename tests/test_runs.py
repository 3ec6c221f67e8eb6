"""Runs: what they store, what they reuse and what they refuse."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as parquet
import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES, picture, write_tiny_clip
from uctpt_core.evaluation import runner
from uctpt_core.evaluation.records import part_files
from uctpt_core.evaluation.verify import Verdict, same_result, verify
from uctpt_core.method.objectives import OBJECTIVES
from uctpt_core.report.text import report_text

RUNNING = {"running": {"method": "uc-tpt", "views": 1, "normalisation": "running"}}


@pytest.fixture
def go(tiny, animals, tmp_path):
    def go(out="run", methods=("zero-shot", "uc-tpt"), model=tiny, dataset=None, **options):
        dataset = dataset or uctpt.load_dataset(animals)
        options = {"views": 4, "progress": False} | options
        return uctpt.run(model, dataset, tmp_path / out, methods, **options)

    return go


def test_records_open_in_pandas_and_equal_the_classifier(go, tiny, animals):
    run = go(keep=["signs", "prompt", "views", "geometry"])
    frame = pd.read_parquet(run.folder / "records").set_index(["method", "path"])
    row = frame.loc["uc-tpt", "dog/2.png"]
    result = uctpt.Classifier(tiny, run.classes, views=4)(animals / "dog/2.png")
    step = result.steps[0]
    assert (len(frame), row.label) == (24, 1)
    assert np.array_equal(row.logits, result.logits) and np.array_equal(row.gate, step.weights.gate)
    assert np.array_equal(row.prompt, result.prompt.flatten())
    assert np.array_equal(np.unpackbits(bytearray(row.signs)), step.gradient.flatten() > 0)
    assert row.confidence_before == pytest.approx(result.confidence_before)
    assert row.mean_gate == pytest.approx(float(step.weights.gate.mean()))
    assert frame.drift["zero-shot"].max() < 1e-3 < frame.drift["uc-tpt"].min()
    manifest = json.loads((run.folder / "run.json").read_text())
    assert (manifest["format"], manifest["model"]["fingerprint"]) == (1, tiny.fingerprint)
    assert set(manifest["methods"]["uc-tpt"]["settings"]) == set(uctpt.Settings.model_fields)
    assert "torch" in manifest["environments"][0]["versions"]


def test_more_images_or_methods_compute_only_what_is_missing(go, monkeypatch):
    whole, computed, rows = go("whole", cache=False).records(), [], runner._rows
    assert go(methods=["uc-tpt"], limit=6).records().label.value_counts().tolist() == [2, 2, 2]
    monkeypatch.setattr(
        runner, "_rows", lambda *given: computed.extend(made := rows(*given)) or made
    )
    pd.testing.assert_frame_equal(go().records(), whole, check_exact=True)
    go()
    assert len(computed) == 24 - 6


def test_the_dataset_sets_the_protocol_and_an_option_overrides_it(go, animals):
    shifted = replace(uctpt.load_dataset(animals), augmix=False, natural_shift=True)
    for out, options, expected in [("a", {}, False), ("b", {"augmix": True}, True)]:
        stored = go(out, dataset=shifted, limit=1, **options).manifest["methods"]["uc-tpt"]
        assert (stored["settings"]["augmix"], stored["settings"]["natural_shift"]) == (
            expected,
            True,
        )


def test_other_settings_are_refused_by_name_and_change_nothing(go, animals, tmp_path):
    run = go(limit=3)
    before = {file: file.read_bytes() for file in run.folder.rglob("*.*") if file.name != ".lock"}
    other = uctpt.load_model(write_tiny_clip(tmp_path / "other", text_cfg={"layers": 2}), "cpu")
    reordered = uctpt.load_dataset(animals, classes=["dog", "cat", "owl"])
    for change, message in [
        ({"views": 8}, "views of .* was 4, now 8"),
        ({"seed": 1}, "seed was 0, now 1"),
        ({"model": other}, "model was .*now .*other"),
        ({"dataset": reordered}, "class 0 was 'cat', now 'dog'"),
        ({"gate": lambda u: u}, "gate of .*now 'function <lambda>"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            go(**change)
    picture(99, (64, 64)).save(animals / run.records().path[0])
    with pytest.raises(uctpt.InputError, match="has changed"):
        go()
    assert all(file.read_bytes() == content for file, content in before.items())


def test_unreadable_files_are_named_counted_and_tried_again(go, animals, capsys):
    (animals / "cat/0.png").write_bytes((animals / "cat/0.png").read_bytes()[:200])
    run = go()
    assert "Skipped cat/0.png" in capsys.readouterr().err
    assert "Skipped 1 unreadable:\n  cat/0.png" in report_text(run)
    assert uctpt.summarise(run)[["n", "skipped", "subset"]].values.tolist() == [[11, 1, False]] * 2
    picture(0).save(animals / "cat/0.png")
    assert uctpt.summarise(go())[["n", "skipped"]].values.tolist() == [[12, 0]] * 2


def test_a_kill_during_the_merge_leaves_no_duplicates(go):
    run = go()
    expected, (part,) = run.records(), part_files(run.folder)
    shutil.copy(part, part.with_name("part-left-over.parquet"))
    part.with_name(".torn.partial").write_bytes(b"PAR1")
    pd.testing.assert_frame_equal(run.records(), expected)
    assert len(pd.read_parquet(go().folder / "records")) == len(expected)


def test_damaged_or_newer_records_are_named(go):
    run = go()
    (part,) = part_files(run.folder)
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(uctpt.InputError, match=f"{part.name} is damaged"):
        run.records()
    (run.folder / "run.json").write_text('{"format": 2}')
    with pytest.raises(uctpt.InputError, match="format 2"):
        uctpt.load_run(run.folder)


def test_summary_pairs_on_the_common_images_and_labels_its_rows(go):
    go(methods=["zero-shot"])
    run = go(methods={"same": {"method": "zero-shot"}, "uc-tpt": {"injection": "vector"}}, limit=6)
    summary = uctpt.summarise(run).set_index("method")
    rows = run.records("zero-shot")
    right = np.stack(rows.logits).argmax(1) == rows.label
    assert summary.accuracy["zero-shot"] == pytest.approx(100 * right.mean())
    assert summary.loc["same", ["n", "subset", "delta_nll", "delta_nll_high"]].tolist() == [
        6,
        True,
        0,
        0,
    ]
    assert summary.label["uc-tpt"] == "uc-tpt (random mapper)"


def test_verify_passes_and_notices_a_changed_record(go, tiny):
    run = go(methods={"uc-tpt": {}, **RUNNING})
    assert max(verify(run, tiny, None, images=12).gaps.values()) < 1e-6
    (part,) = part_files(run.folder)
    table = parquet.read_table(part)
    rows = table.to_pylist()
    rows[0]["logits"] = [-logit for logit in rows[0]["logits"]]
    parquet.write_table(table.from_pylist(rows, table.schema), part)
    assert not verify(run, tiny, None, images=12).passed


@pytest.mark.parametrize(
    ("wrong", "steps", "passes"), [(1, 1, True), (12, 1, False), (12, 2, True)]
)
def test_in_mixed_precision_right_methods_cannot_outvote_a_wrong_one(
    go, tiny_name, wrong, steps, passes
):
    """One image that is far off may be chance, and with more steps so may all of them."""
    model = uctpt.load_model(tiny_name, "cpu", "mixed")
    run = go(model=model, methods=["zero-shot", "tpt", "uc-tpt"], steps=steps)
    order = [path for name, path in verify(run, model, None, images=12).gaps if name == "uc-tpt"]
    (part,) = part_files(run.folder)
    table = parquet.read_table(part)
    rows = table.to_pylist()
    for row in rows:
        if row["method"] == "uc-tpt" and row["path"] in order[:wrong]:
            row["logits"] = [100.0 * (logit == min(row["logits"])) for logit in row["logits"]]
    parquet.write_table(table.from_pylist(rows, table.schema), part)
    verdict = verify(run, model, None, images=1)
    assert verdict.passed == passes != str(verdict).endswith("far off on most images: uc-tpt")
    tried = [name for name, _ in verdict.gaps]
    assert tried.count("tpt") == 1 and tried.count("uc-tpt") == (3 if steps == 1 else 1)


def test_what_counts_as_the_same_result():
    assert same_result(np.r_[np.full(95, 1e-4), np.full(5, 2e-2)])
    assert not same_result(np.r_[np.zeros(94), np.full(6, 2e-4)])
    assert not same_result(np.r_[np.zeros(99), 3e-2])
    assert same_result(np.array([0, 2e-2, 0.2]), "bfloat16")
    assert not same_result(np.array([0, 3e-2, 0.2]), "bfloat16")


def test_a_verdict_quotes_the_limit_of_its_own_precision():
    gaps = {("tpt", "a.jpg"): 4e-4}
    assert str(Verdict(gaps, "mixed")).startswith("ok: 1 of 1 rows within 0.02;")
    assert str(Verdict(gaps, "float32")).startswith("MISMATCH: 0 of 1 rows within 0.0001;")


def test_verify_leaves_out_methods_with_functions(go, tiny):
    run = go(methods={"tpt": {}, "uc-tpt": {"gate": lambda u: 1 - u}}, limit=1)
    with pytest.warns(UserWarning, match="Not verifying uc-tpt"):
        assert [method for method, _ in verify(run, tiny, None).gaps] == ["tpt"]


def test_a_namesake_folder_is_refused_and_a_moved_one_accepted(go, animals, tmp_path):
    go(limit=3)
    copy = uctpt.load_dataset(shutil.copytree(animals, tmp_path / "other/animals"))
    with pytest.raises(uctpt.InputError, match="was made from"):
        go(dataset=copy)
    shutil.rmtree(animals)
    assert len(go(dataset=copy).records()) == 24


def test_an_image_that_overflows_is_skipped_and_forgotten_once_deleted(go, tiny, animals):
    first = uctpt.Classifier(tiny, CLASSES, "zero-shot")(animals / "dog/1.png").image_features[0]

    def overflowing(state):
        return state.logits[0] * (np.nan if state.image[0] @ first > 0.99999 else 1)

    run = go(methods={"uc-tpt": {"prediction": overflowing}})
    ((path, reason),) = run.manifest["skipped"].items()
    assert "not finite" in reason and len(run.records()) == 11
    (animals / path).unlink()
    assert go(methods=["zero-shot"]).manifest["skipped"] == {}


def test_a_run_names_only_the_machines_that_computed_it(tiny, animals, tmp_path, monkeypatch):
    dataset = uctpt.load_dataset(animals)
    for machine, limit in [("first", 2), ("idle", 2), ("second", 3)]:
        monkeypatch.setattr(type(tiny.hardware), "describe", lambda _, name=machine: name)
        run = uctpt.run(tiny, dataset, tmp_path / "run", ["zero-shot"], limit=limit)
    assert [one["hardware"] for one in run.manifest["environments"]] == ["first", "second"]


def test_other_preprocessing_is_refused(go, tiny):
    go(limit=2)
    for change in ({"mean": (0.5,) * 3}, {"std": (1,) * 3}, {"resize_mode": "squash"}):
        with pytest.raises(uctpt.InputError, match=f"{next(iter(change))} was"):
            go(model=replace(tiny, **change))


def as_the_last_release_stored_it(folder):
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["preprocessing"], manifest["stamped"]
    manifest["dataset"] = {k: manifest["dataset"][k] for k in ("name", "source", "size", "classes")}
    for entry in manifest["methods"].values():
        del entry["settings"]["descriptions"]
    (folder / "run.json").write_text(json.dumps(manifest))
    for part in part_files(folder):
        parquet.write_table(parquet.read_table(part).replace_schema_metadata(), part)


def test_a_run_of_the_last_release_resumes_and_verifies(go, tiny):
    as_the_last_release_stored_it(go(limit=4).folder)
    with pytest.raises(uctpt.InputError, match="no longer recompute"):
        go(model=replace(tiny, mean=(0, 0, 0)))
    resumed = go()
    pd.testing.assert_frame_equal(resumed.records(), go("whole").records())
    assert verify(resumed, tiny, None).passed


def test_an_edited_method_is_noticed_and_a_harmless_rewrite_is_not(go, monkeypatch):
    before = go(methods=["zero-shot", "tpt"], limit=6).records()
    original = OBJECTIVES["marginal"]
    monkeypatch.setitem(OBJECTIVES, "marginal", lambda state: -original(state))
    with pytest.raises(uctpt.InputError, match=r"no longer recompute for tpt \("):
        go(methods=["zero-shot", "tpt"], limit=6)
    pd.testing.assert_frame_equal(go(methods=["zero-shot"], limit=6).records(), before)
    monkeypatch.setitem(OBJECTIVES, "marginal", lambda state: original(state) / 3 * 3)
    assert len(go(methods=["zero-shot", "tpt"]).records()) == 24


@pytest.mark.parametrize("change", [{"lr": 0.1}, {"seed": 1}, {"methods": ["tpt"]}], ids=str)
def test_a_file_from_another_run_is_refused(go, change):
    run, (foreign,) = go(limit=3), part_files(go("other", **change).folder)
    shutil.copy(foreign, run.folder / "records")
    for use in (run.records, go):
        with pytest.raises(uctpt.InputError, match=f"{foreign.name} does not belong"):
            use()
    (run.folder / "records" / foreign.name).unlink()
    assert len(run.records()) == 6


def test_a_file_from_a_twin_run_is_welcome(go):
    run = go(limit=3)
    shutil.copy(*part_files(go("twin").folder), run.folder / "records")
    assert len(run.records()) == 24


def test_stray_files_in_an_older_run_are_named(go):
    run = go(limit=3)
    as_the_last_release_stored_it(run.folder)
    stray, table = run.folder / "records/stray.parquet", parquet.read_table(*part_files(run.folder))
    wider = [row | {"path": "x", "logits": [0] * 5} for row in table.to_pylist()]
    for content, cause in [
        (table.select(["path"]), "no column"),
        (table.from_pylist(wider, table.schema), "3 classes"),
    ]:
        parquet.write_table(content, stray)
        with pytest.raises(uctpt.InputError, match=f"stray.parquet.*{cause}"):
            report_text(uctpt.load_run(run.folder))


@pytest.mark.parametrize("key", ["dataset", "methods", "skipped", "environments"])
def test_a_manifest_with_a_missing_key_is_named(go, key):
    file = go(methods=["zero-shot"], limit=1).folder / "run.json"
    file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != key}))
    with pytest.raises(uctpt.InputError, match=f"damaged at {key}"):
        uctpt.load_run(file.parent)


def test_verify_finds_images_that_have_moved(go, tiny, animals, tmp_path):
    run = go(limit=3)
    moved = shutil.move(animals, tmp_path / "elsewhere" / "animals")
    with pytest.raises(uctpt.InputError, match="has gone"):
        verify(run, tiny, None)
    assert verify(run, tiny, tmp_path / "elsewhere").passed
    assert verify(run, tiny, None, dataset=shutil.move(moved, tmp_path / "renamed")).passed


def test_verify_asks_for_a_dataset_that_was_built_in_python(go, tiny, animals):
    built = replace(uctpt.load_dataset(animals), name="chosen", source=None)
    run = go(dataset=built, limit=2)
    with pytest.raises(uctpt.InputError, match="built in Python"):
        verify(run, tiny, None)
    assert verify(run, tiny, None, dataset=built).passed


def test_zero_shot_stays_zero_shot_beside_an_own_method(go):
    run = go(methods=["zero-shot", "tpt"], objective=lambda state: state.logits.var(), limit=2)
    plain = go("plain", ["zero-shot"], limit=2)
    assert np.array_equal(run.scores("zero-shot").logits, plain.scores("zero-shot").logits)


def test_an_edit_to_what_an_own_function_calls_is_noticed(go):
    class Options:
        sign = 1

    methods = {"tpt": {"objective": lambda state: Options.sign * state.logits.var(1).mean()}}
    go(methods=methods, limit=4)
    Options.sign = -1
    with pytest.raises(uctpt.InputError, match="now computes something else"):
        go(methods=methods)


def test_a_method_that_draws_random_numbers_still_resumes(go):
    methods = {"tpt": {"prediction": lambda state: 3 * torch.randn(3)}}
    go(methods=methods, limit=4)
    state = torch.get_rng_state()
    resumed = go(methods=methods).records()
    assert torch.equal(state, torch.get_rng_state()) and resumed.logits.map(tuple).nunique() == 12
    torch.manual_seed(5)
    pd.testing.assert_frame_equal(resumed, go("whole", methods).records())


def test_a_sweep_over_an_own_functions_parameter(go):
    def spread(state, power):
        return state.logits.var(1).pow(power).mean()

    sweep = {"objective": [partial(spread, power=power) for power in (1, 2)]}
    names = go(methods=["tpt"], sweep=sweep, limit=1).methods
    assert names == ["tpt objective=spread(power=1)", "tpt objective=spread(power=2)"]
    with pytest.raises(uctpt.InputError, match="also swept"):
        go(methods={"tpt": {"lr": 1}}, sweep={"lr": [2]})


def test_columns_may_name_the_keys_and_a_misspelt_one_is_named(go):
    run = go()
    chosen = run.records(columns=["path", "label", "method", "label"])
    pd.testing.assert_frame_equal(chosen, run.records()[["method", "path", "label"]])
    with pytest.raises(uctpt.InputError, match="lable"):
        run.records(columns=["lable"])


def test_what_a_method_states_overrides_the_datasets_default(go, tiny, animals):
    run = go(methods=["tpt", "zero"], views=16, limit=2)
    stored = {name: entry["settings"]["augmix"] for name, entry in run.manifest["methods"].items()}
    assert stored == {"tpt": True, "zero": False}
    path = run.records("zero").path[0]
    plain_crops = uctpt.Classifier(tiny, run.classes, "zero", views=16, augmix=False)
    assert np.array_equal(run.records("zero").logits[0], plain_crops(animals / path).logits)
    asked = go("asked", ["zero"], augmix=True, limit=1)
    assert asked.manifest["methods"]["zero"]["settings"]["augmix"]


def test_part_of_a_set_verifies_a_run_on_all_of_it(go, tiny, animals):
    run, dataset = go(limit=6), uctpt.load_dataset(animals)
    stored = set(run.records().path)
    others = tuple(item for item in dataset.items if item.path not in stored)
    one = next(item for item in dataset.items if item.path in stored)
    verdict = verify(run, tiny, None, dataset=replace(dataset, items=(one, *others)))
    assert verdict.passed and {path for _, path in verdict.gaps} == {one.path}
    with pytest.raises(uctpt.InputError, match="None of the images"):
        verify(run, tiny, None, dataset=replace(dataset, items=others))

"""Comparing an experiment's results, and judging the paper's claims by them."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uctpt_core as uctpt
from uctpt_book.blocks import claim_table
from uctpt_book.claims import CLAIMS, Claim
from uctpt_book.compat.agreement import PublishedFigures
from uctpt_book.compat.claims import judge
from uctpt_book.compat.findings import effect, overconfidence, sample
from uctpt_book.costs import slope
from uctpt_book.everyday import everyday, known_and_strangers
from uctpt_book.experiments import EXPERIMENTS
from uctpt_book.means import ece_terms, mean_text, seed_deviation, unpaired_difference
from uctpt_book.names import WRITTEN, written
from uctpt_book.plots import pareto_front
from uctpt_book.published import published, results_folder
from uctpt_book.results import Results
from uctpt_book.verdicts import SEED_MARGIN, Printed
from uctpt_core.data.dataset import UNLABELLED, Item
from uctpt_core.evaluation.metrics import Scores, measure

MEASURED = Path(__file__).parents[1] / "results" / "measured"


def test_every_claim_names_rows_of_its_experiment():
    for claim in CLAIMS:
        assert {claim.row, claim.against} <= set(EXPERIMENTS[claim.experiment].rows), claim


def test_published_differences_are_those_that_the_paper_states():
    def printed(item, against):
        (claim,) = [
            one for one in CLAIMS if (one.item, one.against) == (item, against) and one.printed
        ]
        return claim.printed.difference(MEASURED.parent / "published", claim.metric)

    assert printed("Table 1", "o-tpt") == (pytest.approx(-1.27), "ViT-B-16")
    assert printed("Table 2", "o-tpt") == (pytest.approx(-1.13), "RN50")
    assert printed("Table 3", "o-tpt") == (pytest.approx(4.63 - 5.06), "ViT-B-16")
    assert printed("Table 6", "zero-shot") == (pytest.approx(-30), "ViT-B-16")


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


def test_the_complete_sets_can_be_taken_alone(results):
    assert list(results.on_complete_sets().each()) == ["set12"]
    assert results.each()["set3"].on_complete_sets() is None


def test_runs_on_one_dataset_are_compared_on_the_images_they_share(results):
    for run in results.runs:
        run.manifest["dataset"]["name"] = "same"
    assert [len(scores) for scores in results.scores("tpt")] == [3, 3]


def test_sign_agreement(results):
    assert results.same_signs("1", "5").tolist() == [100] * 15
    assert results.same_signs("1", "-1").tolist() == [0] * 15
    assert mean_text(results.same_signs("1", "zero-shot")) == "–"


def test_a_mean_has_the_binomial_interval():
    """Near 0.5 ± 1.96 · 0.5 / √100, which is 0.4 to 0.6."""
    assert mean_text([0, 1, np.nan] * 50, digits=1) == "0.5 [0.4, 0.6]"


def test_an_interval_stops_at_what_is_possible_and_a_constant_has_none():
    assert mean_text([100, 100, 100, 96], digits=0, most=100).endswith(", 100]")
    assert mean_text([0, 0, 0, 4], digits=0, least=0).startswith("1 [0, ")
    assert mean_text([0.0] * 50) == "0.00"
    # No hit in 50 tries still allows a share of 1 - 0.025 ** (1 / 50).
    assert mean_text([False] * 50) == "0.00 [0.00, 0.07]"


def test_a_few_seeds_on_a_sample_give_the_spread_of_a_whole_sets_accuracy():
    random = np.random.default_rng(0)
    chance = random.beta(0.2, 0.1, 4000)  # of being right, for each image
    correct = (random.random((500, len(chance))) < chance).astype(float)  # [seeds, images]
    found = seed_deviation(correct[:3, :2000], len(chance))
    assert found == pytest.approx(correct.mean(1).std(), rel=0.15)
    # One image in four changes by 2, so each has a variance of 1/2, and a mean of 50 has 1/100.
    assert seed_deviation(np.array([[2, 5, 5, 7], [0, 5, 5, 7]]), 50) == pytest.approx(0.1)


def test_a_few_seeds_on_a_sample_give_the_spread_of_a_whole_sets_ece():
    random = np.random.default_rng(0)
    margins = random.normal(0, 3, 6000)
    # Too unsure where the margin is small, and too sure where it is large.
    is_right = random.random(len(margins)) < np.where(abs(margins) < 1.5, 0.95, 0.75)
    labels = ((margins > 0) == is_right).astype(int)

    def with_a_new_seed(images):
        moved = margins[:images] + random.normal(0, 0.3, images)
        return Scores(np.stack([np.zeros(images), moved], axis=1), labels[:images])

    wholes = [with_a_new_seed(len(margins)) for _ in range(200)]
    eces = [measure(one, "ece") for one in wholes]
    assert 100 * ece_terms(wholes[0], wholes[0]).mean() == pytest.approx(eces[0])
    terms = np.array([ece_terms(with_a_new_seed(2000), wholes[0]) for _ in range(3)])
    assert seed_deviation(100 * terms, len(margins)) == pytest.approx(np.std(eces), rel=0.15)


def test_a_caption_says_that_the_stored_pets_are_training_images(tmp_path):
    folder, rows = MEASURED / "cpu/unseen/ViT-B-16_pets", {"zero-shot": "zero-shot"}
    assert "Pets (296 training images)" in Results([uctpt.load_run(folder)], rows).source
    own = shutil.copytree(folder, tmp_path / "measured/colab/unseen/ViT-B-16_pets")
    assert "Pets (296 of 3,669 images)" in Results([uctpt.load_run(own)], rows).source


def made_up_scores(row, images=12):
    """Two sets, all right: all at 60%, all at 70%, or half at 51% and half at 69%."""
    top = np.resize({"tpt": [0.7], "-1": [0.51, 0.69]}.get(row, [0.6]), images)
    return [Scores(np.log([top, 1 - top]).T, np.zeros(images, int))] * 2


def test_a_findings_words_follow_the_interval(results):
    results.scores = partial(made_up_scores, images=400)
    assert sample(results).endswith("on 15 images of set3 and set12")
    rise = effect(results, "tpt", "confidence", "zero-shot")
    assert rise == "raises confidence (+10.0 [+10.0, +10.0] points)"
    assert effect(results, "zero-shot", "confidence", "tpt").startswith("lowers confidence (-10.0")
    assert effect(results, "-1", "confidence", "zero-shot").startswith("makes no clear change")
    words = (
        "**zero-shot is less overconfident than TPT, "
        "and is not clearly more or less overconfident than `-1`.**"
    )
    assert words in overconfidence(results, ["-1", "tpt"], "zero-shot")


def test_a_block_gives_the_published_figures_for_our_sets(results):
    """Table 1 has 11.50 and 4.54 on average, and 21.73 and 7.51 on EuroSAT."""
    claim, folder = CLAIMS[0], results_folder() / "published"
    assert claim_table(claim, None, folder).values.tolist() == [["11.50", "4.54", "+6.96"]]
    results.runs[0].manifest["dataset"]["name"] = "eurosat"
    table = claim_table(claim, Results(results.runs[:1], results.rows), folder)
    assert list(table) == ["TPT", "Zero-shot", "Difference"]
    assert table.iloc[0].tolist() == ["21.73", "7.51", "+14.22"]
    assert list(table.index[1:]) == ["Confidence, ours", "NLL, ours"]  # Three images give no ECE.


@pytest.mark.parametrize(
    ("difference", "run", "images", "verdict"),
    [
        (-10.5, 1, 12, "Reproduces"),
        (-10.7, 1, 12, "Does not reproduce"),  # It is the whole set, so the size must match too.
        (-10.7, 0, 12, "Too few images to tell"),
        (-10.7, 0, 4000, "Reproduces"),
    ],
)
def test_a_complete_set_is_judged_by_the_figures_and_a_subset_by_its_interval(
    results, tmp_path, monkeypatch, difference, run, images, verdict
):
    """Ours are all right, so zero-shot at 60% has an ECE of 40, and TPT at 70% one of 30."""
    ours = Results([results.runs[run]], results.rows)
    cell = f"{ours.model_name},,{ours.columns[0]},ece"
    lines = f"tpt,{cell},{20 + difference}\nzero-shot,{cell},20"
    (tmp_path / "table.csv").write_text(f"method,model,setting,dataset,metric,value\n{lines}")
    monkeypatch.setattr(Results, "scores", lambda _, row: made_up_scores(row, images)[:1])
    printed = Printed("table", {"method": "tpt"}, {"method": "zero-shot"})
    assert Claim("", "", "tpt", "zero-shot", printed=printed).outcome(ours, tmp_path) == verdict


def test_a_published_loss_that_our_interval_rules_out_does_not_reproduce(results):
    (claim,) = [one for one in CLAIMS if (one.item, one.metric) == ("Table 5", "accuracy")]
    results.scores = partial(made_up_scores, images=100)  # Every row gets every image right.
    assert claim.outcome(results, MEASURED.parent / "published") == "Does not reproduce"
    assert replace(claim, printed=None).outcome(results, MEASURED) == "Too few images to tell"


def test_confidence_in_errors_is_taken_on_each_methods_own_errors(results):
    frames = {
        "zero-shot": ([0.9, 0.9, 0.9, 0.9, 0.9], [False, False, True, True, True]),
        "uc-tpt": ([0.9, 0.3, 0.4, 0.5, 0.9], [True, False, False, False, True]),
        "a-tpt": ([0.6, 0.8, 0.9, 0.9, 0.9], [False, False, True, True, True]),
        "never wrong": ([0.9] * 5, [True] * 5),
    }
    results.frame = lambda row: pd.DataFrame(
        dict(zip(["confidence", "correct"], frames[row], strict=True))
    )
    claim = Claim("", "", "uc-tpt", "a-tpt", metric="errors")
    assert [claim.level(results, row) for row in ("uc-tpt", "a-tpt")] == pytest.approx([40, 70])
    assert claim.difference(results).value == pytest.approx(-30)
    assert claim.direction(results) == "unresolved"
    assert replace(claim, against="never wrong").images(results) == 0


def test_an_unpaired_difference_has_a_little_more_than_welchs_interval():
    """Our intervals of a mean leave room for extreme images that the sample has missed."""
    random = np.random.default_rng(0)
    first, second = random.normal(60, 20, 4000), random.normal(65, 5, 1000)
    found = unpaired_difference(first, second)
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert found.low < welch.low < welch.high < found.high
    assert found.high - found.low < 1.05 * (welch.high - welch.low)


def test_the_margin_is_twice_the_papers_largest_spread_over_seeds():
    spreads = published("uc-tpt-table-14", MEASURED.parent / "published").value
    assert pytest.approx(2 * spreads.max(), abs=0.01) == SEED_MARGIN


def test_names_are_written_as_the_papers_write_them():
    assert written("random: o-tpt, eurosat") == "random: O-TPT, EuroSAT"
    assert written("uc-tpt-literal") == "UC-TPT as printed"
    assert all(written(name) == name for name in WRITTEN.values())
    assert written("ViT-B-16:random (random weights)") == "ViT-B-16:random (random weights)"


def test_strangers_have_no_label_and_are_half_of_the_images():
    classes = ("ant", "cup", "mandolin", "dalmatian", "tick")
    items = tuple(Item(f"{name}/{i}", c) for c, name in enumerate(classes) for i in range(3))
    caltech = uctpt.Dataset("caltech101", Path(), classes, items)
    task, paths = everyday(caltech), known_and_strangers(caltech, 4)
    assert sorted(path.split("/")[0] for path in paths) == ["ant", "cup", "dalmatian", "tick"]
    labels = dict(task.items)
    assert task.classes[labels["dalmatian/0"]] == "dog" and labels["tick/0"] == UNLABELLED


def test_published_figures_outside_our_intervals_are_named(results, tmp_path, monkeypatch):
    """Ours are all right, so zero-shot at 60% has an ECE of 40, and TPT at 70% one of 30."""
    (tmp_path / "cots-table-12.csv").write_text(
        "method,dataset,metric,value\n"
        "zero-shot,set3,accuracy,99.5\nzero-shot,set3,ece,40\n"
        "tpt,set3,accuracy,99.5\ntpt,set3,ece,0\nsoc,set3,ece,1\ntpt,set12,ece,1\n"
    )
    ours = Results(results.runs[:1], {name: name for name in ("zero-shot", "tpt", "1")})
    monkeypatch.setattr(Results, "scores", lambda _, row: made_up_scores(row, 400)[:1])

    levels = PublishedFigures("siglip", tmp_path)
    assert levels.agreement(ours) == (
        "Of the 4 published figures, 3 lie within our intervals. Outside them: the ECE of `tpt`."
    )
    changes = PublishedFigures("siglip", tmp_path, against="zero-shot")
    assert changes.within(ours) == {("tpt", "accuracy"): True, ("tpt", "ece"): False}
    table = changes.beside(ours)
    assert list(table.index) == ["tpt", "1"] and table["Δ ECE, published"].isna()["1"]
    assert table["Δ ECE, published"]["tpt"] == -40 and table["Δ ECE, ours"]["tpt"][:5] == "-10.0"
    implied = PublishedFigures("siglip", tmp_path, metrics=("confidence",))
    assert implied.beside(ours)["Confidence, implied"].tolist()[:2] == [99.5 + 40, 99.5 + 0]
    assert implied.implied("soc", "set3", "confidence") is None  # It has an ECE alone.
    assert changes.figure("tpt", "set12", "ece") is None  # It has no zero-shot figure there.
    two_sets = Results(results.runs, {name: name for name in ("zero-shot", "tpt")})
    assert levels.beside(two_sets)["ECE, published"]["tpt, set12"] == 1


def test_verdicts_follow_the_interval(results):
    def verdict(row, against, expected):
        return judge(Claim("", "", row, against, "confidence", expected), results)

    results.scores = made_up_scores
    assert verdict("tpt", "zero-shot", "higher").startswith("**Holds**")
    assert "Δ Confidence +10.0 [+10.0, +10.0]" in verdict("tpt", "zero-shot", "higher")
    assert verdict("zero-shot", "tpt", "higher").startswith("**Reversed**")
    assert verdict("1", "zero-shot", "lower").startswith("**No effect**")
    assert verdict("-1", "zero-shot", "lower").startswith("**Not resolved**")
    unresolved = Claim("", "", "-1", "zero-shot", "confidence")
    margin = unresolved.difference(results).below.width
    assert unresolved.verdict(results, 2 * margin) == "Smaller than published"


def test_pareto_front_and_slopes():
    points = pd.DataFrame({"accuracy": [60, 70, 65, 70], "ece": [2, 9, 9, 10]}, index=list("abcd"))
    assert pareto_front(points) == ["a", "b"]
    x = pd.Series([1.0, 2, 4])
    assert slope(x, 3 * x) == pytest.approx((3, 1)) and slope(x, x**2)[1] == pytest.approx(2)

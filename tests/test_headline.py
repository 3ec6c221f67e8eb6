"""Our figures are held against the paper's on the same datasets, whichever those are."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import uctpt_core as uctpt
from uctpt_book.agreement import PublishedFigures
from uctpt_book.claims import CLAIMS
from uctpt_book.experiments import EXPERIMENTS
from uctpt_book.headline import ROWS, effects_figure, table_1
from uctpt_book.results import Results
from uctpt_book.study import Study
from uctpt_book.verdicts import FAILS, REPRODUCES, Claim


@pytest.fixture
def study_of(tiny, animals, tmp_path, monkeypatch):
    """A study whose runs bear the given datasets' names, each with that many of 12 images."""
    monkeypatch.chdir(Path(__file__).parent)
    rows = {row: EXPERIMENTS["main"].rows[row] for row in ROWS}

    def run(name, images):
        dataset = replace(uctpt.load_dataset(animals), name=name)
        made = uctpt.run(tiny, dataset, tmp_path / name, rows, limit=images, views=4)
        made.manifest["model"]["name"] = "ViT-B-16"
        return made

    def make(images):
        study = Study()
        results = Results([run(*one) for one in images.items()], {row: row for row in ROWS})
        study.results = lambda name: [results]
        return study

    return make


def test_the_papers_food101_is_matched_and_a_set_that_it_lacks_is_left_out(study_of):
    """Table 1 has TPT at 84.6 and 3.94 on Food101, at 42.5 and 21.73 on EuroSAT, and no SUN397."""
    study = study_of({"food101-published": 12, "eurosat": 12, "sun397": 12})
    table = table_1(study)
    (tpt,) = [line for line in table.splitlines() if line.startswith("| TPT")]
    assert re.findall(r"\((.+?)\)", tpt) == ["84.6", "3.9", "42.5", "21.7"]
    (scores,) = study.clip("main").each()["eurosat"].scores("tpt")
    assert f"| {100 * scores.correct.mean():.1f} (42.5) |" in tpt
    diamonds = [axis.lines[0].get_xdata()[1] for axis in effects_figure(study).axes]
    assert diamonds == pytest.approx([63.55, 12.835])
    assert "EuroSAT" in table and "sun397" not in table.lower()

    claim, folder = CLAIMS[0], study.published_folder
    (evidence,) = study.evidence(claim)
    assert claim.published(folder, evidence).first == pytest.approx(12.835)
    assert claim.has_the_papers_images(evidence, folder)
    assert not replace(claim, splits_are_known=False).has_the_papers_images(evidence, folder)
    beside = PublishedFigures("ViT-B-16", folder).beside(evidence)
    assert beside["ECE, published"]["tpt, food101-published"] == 3.94


def measure(monkeypatch, difference):
    """Make every claim's measured difference the given one."""
    monkeypatch.setattr(Claim, "difference", lambda *_: SimpleNamespace(value=difference))


@pytest.mark.parametrize(
    ("ours", "verdict", "warning"),
    [
        (14.0, REPRODUCES, ""),
        (15.0, FAILS, " (the direction does hold)"),
        (2.0, FAILS, " (the direction does hold)"),
        (0.3, FAILS, ""),  # The seed could reverse this one.
        (-2.0, FAILS, ""),
    ],
)
def test_a_claim_judged_by_its_size_says_so(study_of, monkeypatch, ours, verdict, warning):
    """Table 1's ECE on EuroSAT: TPT 21.73, zero-shot 7.51, which is 14.22 less."""
    study, claim = study_of({"eurosat": 12}), CLAIMS[0]
    measure(monkeypatch, ours)
    assert study.outcome(claim) == verdict
    assert study.wording(claim) == f"{claim.text}, by the published amount{warning}"


def test_a_claim_on_a_subset_is_not_about_its_size(study_of):
    assert study_of({"eurosat": 6}).wording(CLAIMS[0]) == "TPT has a higher ECE than zero-shot"


@pytest.mark.parametrize(
    ("caltech", "metric", "judged_on"),
    [
        (12, "ece", ["flowers102", "caltech101"]),
        (6, "ece", ["flowers102", "caltech101", "eurosat"]),  # One complete set is too few.
        (12, "nll", ["flowers102", "caltech101", "eurosat"]),  # The margin is not for an NLL.
    ],
)
def test_two_complete_sets_decide_a_claim_without_the_subsets(study_of, caltech, metric, judged_on):
    study = study_of({"flowers102": 12, "caltech101": caltech, "eurosat": 6})
    claim = next(one for one in CLAIMS if (one.experiment, one.metric) == ("main", metric))
    (evidence,) = study.evidence(claim)
    assert list(evidence.each()) == judged_on


def test_a_claim_that_the_paper_reverses_on_our_sets_says_so(study_of, monkeypatch):
    """Table 1's ECE on Flowers102: UC-TPT 3.97, O-TPT 3.87. On average UC-TPT's is lower."""
    (claim,) = [one for one in CLAIMS if (one.item, one.against) == ("Table 1", "o-tpt")]
    study = study_of({"flowers102": 12})
    measure(monkeypatch, 0.2)
    assert study.wording(claim) == (
        "UC-TPT has a higher ECE than O-TPT, as the paper reports for our sets, "
        "by the published amount, which is too small to tell from a tie"
    )
    unworded = study.wording(replace(claim, reverse=""))
    assert unworded.startswith("The reverse of “UC-TPT has a lower ECE than O-TPT”, as the paper")


def test_subsets_alone_give_their_overconfidence_in_place_of_an_ece(study_of):
    study = study_of({"eurosat": 6})
    heading, _, _, tpt, *_ = table_1(study).splitlines()
    (scores,) = study.clip("main").scores("tpt")
    assert heading.endswith("| ECE, paper | Overconfidence, ours |")
    assert tpt.endswith(f"| 21.7 | {100 * (scores.confidence - scores.correct).mean():.1f} |")
    published, ours = effects_figure(study).axes
    assert published.lines[0].get_xdata() == pytest.approx([21.73 - 7.51])
    assert ours.get_title() == "Ours, on 6 images"

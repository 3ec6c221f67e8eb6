"""Our figures are held against the paper's on the same datasets, whichever those are."""

from dataclasses import replace
from pathlib import Path

import pytest

import uctpt_core as uctpt
from uctpt_book.agreement import PublishedFigures
from uctpt_book.claims import CLAIMS
from uctpt_book.experiments import EXPERIMENTS
from uctpt_book.headline import ROWS, effects_figure, table_1
from uctpt_book.results import Results
from uctpt_book.study import Study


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
    (tpt,) = [line.split(" | ") for line in table.splitlines() if line.startswith("| TPT")]
    assert [float(tpt[1]), float(tpt[3])] == pytest.approx([63.55, 12.835], abs=0.051)
    assert "EuroSAT" in table and "sun397" not in table.lower()

    claim, folder = CLAIMS[0], study.published_folder
    (evidence,) = study.evidence(claim)
    assert claim.published(folder, evidence).first == pytest.approx(12.835)
    assert claim.has_the_papers_images(evidence, folder)
    assert not replace(claim, splits_are_known=False).has_the_papers_images(evidence, folder)
    beside = PublishedFigures("ViT-B-16", folder).beside(evidence)
    assert beside["ECE, published"]["tpt, food101-published"] == 3.94


@pytest.mark.parametrize(("images", "ending"), [(12, ", by the published amount"), (6, "")])
def test_a_claim_that_is_judged_by_its_size_says_so(study_of, images, ending):
    """Otherwise an effect that is larger than published would read as if it were absent."""
    study = study_of({"eurosat": images})
    assert study.wording(CLAIMS[0]) == f"TPT has a higher ECE than zero-shot{ending}"


def test_a_claim_that_the_paper_reverses_on_our_sets_says_so(study_of):
    """Table 1's ECE on Flowers102: UC-TPT 3.97, O-TPT 3.87. On average UC-TPT's is lower."""
    (claim,) = [one for one in CLAIMS if (one.item, one.against) == ("Table 1", "o-tpt")]
    study = study_of({"flowers102": 12})
    assert study.wording(claim) == (
        "The reverse of “UC-TPT has a lower ECE than O-TPT”, as the paper itself has it on our "
        "sets, by the published amount, which is too small to tell from a tie"
    )


def test_subsets_alone_give_their_overconfidence_in_place_of_an_ece(study_of):
    study = study_of({"eurosat": 6})
    heading, _, _, tpt, *_ = table_1(study).splitlines()
    (scores,) = study.clip("main").scores("tpt")
    assert heading.endswith("| ECE, paper | Overconfidence, ours |")
    assert tpt.endswith(f"| 21.7 | {100 * (scores.confidence - scores.correct).mean():.1f} |")
    published, ours = effects_figure(study).axes
    assert published.lines[0].get_xdata() == pytest.approx([21.73 - 7.51])
    assert ours.get_title() == "Ours, on 6 images"

# %% [markdown]
# # Findings
#
# CLIP classifies an image from nothing but the names of the classes, in a prompt such as "a photo of a cat".
# *Test-time prompt tuning* (TPT) takes one gradient step on that prompt for each image, to make CLIP surer about 64
# random crops of it. That often leaves CLIP overconfident. R-TPT, C-TPT, O-TPT and A-TPT are variants of TPT. The last three add to its loss
# a *regulariser*, which is a penalty that pushes the classes apart.
#
# *Uncertainty-calibrated* TPT (UC-TPT) has a *gate*, which gives an uncertain crop less weight. It also stops short of making CLIP fully sure, and has a regulariser of its own.
# A method is *calibrated* if, of the answers that it gives with a confidence of 70%, about 70% are right.
# The expected calibration error (ECE) measures how far it falls short of that. The paper claims that UC-TPT has the lowest ECE of these methods, as a mean over ten test sets.
#
# UC-TPT has no public code, so we built it from the paper, and ran it with the same CLIP ViT-B/16. Of those ten sets,
# we ran three in full: Flowers102, Caltech101 and EuroSAT.
# **As a mean over these three, we do not find the lead that the paper reports. UC-TPT's ECE is about level with O-TPT's, and plain CLIP's is lower than either.**
#
# The paper defines UC-TPT's regulariser twice, and does not say which its tables used. The main text's acts on the classes that the crops predict, and the appendix's on all classes.
# We also suspect two slips in its equations. Both definitions take a sum where we expect a mean, which makes the regulariser swamp the rest of the loss. And one of the gate's inputs lacks a scale factor.
# So we compare four versions: main text or appendix, each *as printed* or with both slips *repaired*. "UC-TPT" alone means main text, repaired.
# We chose that version by reading the paper, and not by its results.
#
# **What does not reproduce**
#
# - **UC-TPT's lead in ECE, as a mean over the three sets.** The paper has 5.1% for UC-TPT, 6.3% for A-TPT, 7.4% for O-TPT and 5.2% for plain CLIP.
#   In that order, [we measure](09_main_results.ipynb#the-main-claim) 6.8%, 6.2%, 7.1% and 5.1%, with A-TPT as its released script runs it. Most of our miss comes from Flowers102, where we have 7.8% and the paper 4.0%.
#   With the appendix's regulariser, UC-TPT has about half of its published lead over O-TPT, but still trails plain CLIP. We ran one seed.
# - The paper has UC-TPT a little more accurate than plain CLIP on each set. We find it less accurate on each: by 2.8 points on Flowers102, 0.5 on Caltech101 and 2.9 on EuroSAT.
#   With the appendix's regulariser, it is about as accurate as plain CLIP on average.
# - The paper says that UC-TPT has a better [log-likelihood](09_main_results.ipynb#table-7) than O-TPT on each set. We find it better on EuroSAT, but worse on the other two and on average.
# - The paper shows UC-TPT as less overconfident than O-TPT. We find it [slightly more so](09_main_results.ipynb#figure-8) as a mean over our three sets. It is much more so on Flowers102, but less so on EuroSAT.
# - The paper says that removing the gate costs 20 points of accuracy, as a mean over six sets. We find that removing it
#   [raises the accuracy by 4 points](12_ablating_the_loss.ipynb#table-5) (95% interval: 1.8 to 5.9). We used 796 images from three sets, two of which are among those six.
# - UC-TPT also tries to fit the prompt to the image, by adding a constant to each word's vector. CLIP's normalisation layers
#   [subtract that constant again](05_conditioning.ipynb), so it has no effect.
#
# **What reproduces**
#
# - **UC-TPT's low ECE on Caltech101.** [We measure 3.2%](09_main_results.ipynb#the-tuned-methods) against the paper's 3.0%, and no rival's is as low, in our run or in the paper.
#   But plain CLIP is too *unsure* of itself on that set, so this does not show that UC-TPT cures overconfidence.
# - **The direction, but not the size, of UC-TPT's lead over O-TPT on EuroSAT.** Its ECE is 4.1 points lower, where the paper's is 5.4 lower.
#   It is also 4.5 points less accurate than O-TPT there; in the paper, 0.9.
# - **UC-TPT's ECE on two of the sets, with the appendix's regulariser as printed.** It is within half a point of the paper's on Flowers102 and Caltech101, and 1.8 points too high on EuroSAT.
#   That is no evidence that the gate helps: this version gives the same ECE, and the same answer for all but one image, when we drop everything but its regulariser.
#   And the authors may not have run it: their account of the running time [fits the main text's regulariser](15_what_holds.ipynb#a-third-form-of-the-regulariser).
# - The other methods' ECEs, with A-TPT as its released script runs it. On all three sets, each is within half a point of the published one, except that TPT's is 0.7 lower on EuroSAT.
# - As a mean over our three sets, UC-TPT is less overconfident than TPT. Both are more overconfident than plain CLIP, but UC-TPT adds [about a third as much](09_main_results.ipynb#section-4) as TPT.
# - UC-TPT softens confident errors, though by less than published. Where plain CLIP is wrong but over 80% sure about EuroSAT's satellite images, it
#   [lowers the mean confidence](09_main_results.ipynb#table-6) from 88% to 68%. The paper reaches 57%.
#
# **What we could not settle**
#
# - Whether UC-TPT has the [lowest ECE on average](09_main_results.ipynb#table-1) over all ten sets, which is the paper's main claim.
#   If the seven sets that we did not run are as published, that claim [still holds](09_main_results.ipynb#the-main-claim), with about half of its published lead.
# - Whether these findings hold with RN50, the paper's second CLIP model. We ran the tuned methods with it on [only 264 images](09_main_results.ipynb#table-10).
# - Most of the other claims also need more images, or datasets and weights that we lack.

# %% tags=["hide-cell"]
# On Colab, this fetches the project and installs it beside Colab's own packages.
import os
import subprocess
import sys
import warnings
from importlib.util import find_spec

warnings.filterwarnings("ignore", "IProgress not found")  # Text bars do as well.
REPOSITORY = ""
if "google.colab" in sys.modules and "/content/uctpt" not in sys.path:
    address = REPOSITORY or input("The address of this project's git repository: ").strip()
    if address:
        subprocess.run(["git", "clone", "--depth=1", address, "/content/uctpt"], check=False)
    if not os.access("/content/uctpt/tools/colab.py", os.R_OK):
        sys.exit("Nothing was fetched. Run this cell again, and give the repository's address.")
    subprocess.run([sys.executable, "/content/uctpt/tools/colab.py"], check=True)
    sys.path.insert(0, "/content/uctpt")
    os.chdir("/content/uctpt/notebooks")
if not find_spec("uctpt_core"):
    sys.exit('Clone the project, run `pip install ".[notebooks]"` in it, and open this from there.')

# %% tags=["parameters"]
profile = "cpu"  # "colab" or "paper" records the experiments on a GPU

# %% tags=["hide-input"]
from uctpt_book.claims import CLAIMS, address
from uctpt_book.display import draw, say
from uctpt_book.headline import ALT, READINGS, effects_figure, side_by_side, table_1
from uctpt_book.shelf import NOT_YOUR_RUN
from uctpt_book.study import Study
from uctpt_book.verdicts import FAILS, NOT_TESTED, REPRODUCES, SEED_MARGIN, TOO_FEW

study = Study(profile)

# %% [markdown]
# The table compares our results with the paper's Table 1. *Zero-shot* is plain CLIP.
# A-TPT appears twice: as its authors describe it, and as their released script runs it, with the sign of its regulariser reversed. Only the script fits Table 1.
# The paper's accuracy for R-TPT is almost exactly plain CLIP's, so it is probably the untuned figure that R-TPT's script prints first.

# %% tags=["hide-input"]
if not study.only_stored:
    say(NOT_YOUR_RUN)
say(table_1(study))
draw(
    effects_figure(study),
    "As a mean over the three sets, only A-TPT as described and our four versions of UC-TPT miss the published ECE by more than 0.6 points."
    if study.only_stored
    else "The table's figures.",
    ALT,
)

# The words above must stay true of the stored records.
main, errors = study.stored.clip("main"), study.stored.clip("confident-errors")
rows = ("zero-shot", "no regulariser", "no gate", "uc-tpt")
sure = [errors.frame(row).confidence.mean() for row in rows]
assert [round(100 * value) for value in sure] == [88, 81, 73, 68]
sets = main.each()
assert main.is_complete and list(sets) == ["flowers102", "caltech101", "eurosat"]
mean = side_by_side(study.stored, main)
flowers, caltech, eurosat = (side_by_side(study.stored, one) for one in sets.values())
leaders = ["uc-tpt", "a-tpt-released", "o-tpt", "zero-shot"]
assert mean["ECE, paper"][leaders].round(2).tolist() == [5.1, 6.25, 7.44, 5.21]
assert mean["ECE, ours"][leaders].round(1).tolist() == [6.8, 6.2, 7.1, 5.1]
lead = mean.loc["o-tpt"] - mean.loc[READINGS]
assert abs(lead["ECE, ours"]["uc-tpt"]) < SEED_MARGIN
assert (lead["ECE, ours"] / lead["ECE, paper"])[READINGS[2:]].between(0.4, 0.6).all()
assert mean["ECE, ours"].idxmin() == "zero-shot"
assert (mean.loc[READINGS[2:]] - mean.loc["zero-shot"])["Accuracy, ours"].abs().max() < SEED_MARGIN
missed = mean.index[(mean["ECE, ours"] - mean["ECE, paper"]).abs() > SEED_MARGIN]
assert missed.tolist() == ["a-tpt", *READINGS]
for table, loss in ((flowers, 2.8), (caltech, 0.5), (eurosat, 2.9)):
    ours, theirs = table["Accuracy, ours"], table["Accuracy, paper"]
    assert round(ours["zero-shot"] - ours["uc-tpt"], 1) == loss
    assert theirs["uc-tpt"] > theirs["zero-shot"]
    off = (ours - theirs).abs()
    assert off["r-tpt"] > 1 and off["a-tpt-released"] < SEED_MARGIN < off["a-tpt"]
above = [table["ECE, ours"] - table["ECE, paper"] for table in (flowers, caltech, eurosat)]
rivals = [one.drop(["a-tpt", *READINGS]) for one in above]
assert [one[one.abs() >= 0.5].round(1).to_dict() for one in rivals] == [{}, {}, {"tpt": -0.7}]
assert above[0]["uc-tpt"] > above[1]["uc-tpt"] + above[2]["uc-tpt"]
assert max(abs(one[READINGS[-1]]) for one in above[:2]) < 0.5
assert round(above[2][READINGS[-1]], 1) == 1.8
assert [round(table["ECE, ours"]["uc-tpt"], 1) for table in (flowers, caltech)] == [7.8, 3.2]
assert set(caltech.drop(READINGS[1:]).filter(like="ECE").idxmin()) == {"uc-tpt"}
below = (eurosat.loc["o-tpt"] - eurosat.loc["uc-tpt"]).round(1)
assert below[["ECE, ours", "ECE, paper"]].tolist() == [4.1, 5.4]
assert below[["Accuracy, ours", "Accuracy, paper"]].tolist() == [4.5, 0.9]
assert sets["caltech101"].interval("zero-shot", "gap").high < 0
nll = [one.direction("uc-tpt", "nll", "o-tpt") for one in (*sets.values(), main)]
assert nll == ["higher", "higher", "lower", "higher"]
gap = {method: main.interval(method, "gap", "zero-shot").value for method in ("tpt", "uc-tpt")}
assert 0.3 < gap["uc-tpt"] / gap["tpt"] < 0.4 and main.direction("uc-tpt", "gap", "tpt") == "lower"
ungated = study.stored.clip("loss-shape")
added = ungated.interval("shape only", "accuracy", "full")
assert ungated.images == 796 and study.stored.clip("main", "RN50").images == 264
assert [round(x, 1) for x in (added.value, added.low, added.high)] == [3.7, 1.8, 5.9]
verdicts = {claim: study.stored.outcome(claim) for claim in CLAIMS}
on_ece = {(c.row, v) for c, v in verdicts.items() if (c.item, c.metric) == ("Table 1", "ece")}
assert on_ece == {("uc-tpt", FAILS), ("tpt", REPRODUCES)}
for claim, verdict in verdicts.items():
    if claim.item == "Table 1" and verdict == FAILS:
        printed = claim.published(study.stored.published_folder, main)
        assert (
            abs(claim.difference(main).value - (printed.first - printed.second)) > 2 * SEED_MARGIN
        )
failed = {(claim.item, claim.metric) for claim, verdict in verdicts.items() if verdict == FAILS}
assert failed == {
    ("Table 1", "ece"),
    ("Table 1", "accuracy"),
    ("Table 5", "accuracy"),
    ("Table 7", "nll"),
    ("Figure 8", "gap"),
}
assert SEED_MARGIN == 0.6

# %% [markdown]
# ## What the paper does not say
#
# - **Prompts that never see the image nearly match four methods' published ECEs.** The regularisers of C-TPT, O-TPT, A-TPT's script and UC-TPT's appendix
#   ignore the image, so one step on such a regulariser alone gives a *fixed prompt*. That is as fast as plain CLIP.
#   As a mean over the three sets, each prompt's ECE is within [about a point](09_main_results.ipynb#what-a-fixed-prompt-achieves) of its
#   method's published ECE. None is as low as plain CLIP's. A-TPT's fixed prompt also matches its published mean accuracy, though only because gains and losses cancel. The other three are up to 2.5 points less accurate than published, mostly on EuroSAT.
# - **The regulariser does more than the gate to soften EuroSAT's confident errors**, though the paper credits the gate.
#   Their mean confidence [falls from 88% to 81%](15_what_holds.ipynb#what-softens-the-confident-errors) with the gate alone,
#   to 73% with the regulariser alone, and to 68% with both.
# - **The paper seems to use two versions of A-TPT.** Its Table 1 [fits A-TPT's released script](15_what_holds.ipynb#the-sign-of-a-tpt),
#   which pulls the classes together. Its Table 13 fits A-TPT as described, which pushes them apart.
# - **Results on EuroSAT depend on the JPEG decoder.** The paper probably used libjpeg 9, as C-TPT's and O-TPT's code does. Switching to that from the one inside Pillow moves the accuracy gap
#   between a fixed prompt and plain CLIP by [up to 3 points](09_main_results.ipynb#does-the-decoder-cancel-out). Gaps in accuracy or ECE move by up to 0.8 points on Caltech101, and 0.4 on Flowers102.
#   The table's EuroSAT columns have libjpeg 9's pixels. The other two sets have Pillow's, as do the confident errors, the gate's removal and the figures for the four fixed prompts.
#
# ## How we judge a claim
#
# Most claims say that one method has a lower figure than another.
#
# - **On a complete test set** we have the paper's own images, so sampling them adds no error.
#   A claim about accuracy or ECE *reproduces* if our difference between the two methods is within 0.6 points of the published one, and otherwise *does not reproduce*. That margin
#   is twice the largest standard deviation over seeds in the paper's Table 14.
#   [Our own seeds](11_prompts_and_seeds.ipynb#finding) vary enough that another could turn a near miss into a pass, but no claim about Table 1 fails narrowly.
#   If we have two or more complete sets, we judge the claim on those, and leave out any samples.
# - **On a subset**, for any other measure, or where the paper does not say which images it used, we use the 95% interval of our difference. This mainly tests the direction: the claim *reproduces* if the interval lies on
#   the paper's side of zero. It *does not reproduce* if the interval lies on the other side, or includes zero
#   but not the published difference. Otherwise we have *too few images to tell*, which is no evidence
#   against it.
#
# Where the paper prints a figure for each of several datasets, we compare with its figures for the sets that we judge on. If it has UC-TPT ahead on average but behind on those sets,
# we test that it is behind, and word the claim so. The paper's ablations are means over several sets,
# and we judge them on our samples of EuroSAT, Flowers102 and Pets, even where the paper's mean leaves EuroSAT out.
# Our Pets images are from that set's training split.
# A claim about one particular dataset is *not tested* unless we ran it there.
#
# ## Claims about results
#
# We took the chief comparisons from each table and figure, so the counts below are of our selection.
# The verdicts are for UC-TPT with the main text's regulariser, repaired. Each claim links to its place in the book, with whatever figures the paper and we have.
# The claims use a few more terms:
#
# - *RN50* is the paper's second CLIP model.
# - A *view* is one of an image's 64 crops. UC-TPT sets its gate from three *uncertainties*, which measure how far to trust that view.
# - TPT pushes a view's prediction toward certainty. UC-TPT pushes it toward a chosen entropy, the *target*.
# - *Conditioning* is the paper's way of fitting the prompt to the image. The constant that it adds has no effect, so we test the claims about conditioning with a whole vector instead. No figure above uses that substitute.
#
# The claims about ViT-B/16's main results are judged on the mean of Flowers102, Caltech101 and EuroSAT, unless they name a set.
# *Overconfidence* is mean confidence minus accuracy, which a sample can resolve more often than an ECE.

# %% tags=["hide-input"]
if not study.only_stored:
    verdicts = {claim: study.outcome(claim) for claim in CLAIMS}
for heading in (REPRODUCES, FAILS, TOO_FEW, NOT_TESTED):
    lines = [
        f"- {study.wording(claim)} ([{claim.item}]({address(claim.item)}))"
        for claim, verdict in verdicts.items()
        if verdict == heading
    ]
    say("\n".join([f"**{heading} ({len(lines)})**", "", *lines]))

# %% [markdown]
# Some claims are of another kind. [Table 9](14_cost.ipynb#table-9) says that UC-TPT costs a third more than O-TPT, which
# fits our rough timings on a CPU. [Table 14](11_prompts_and_seeds.ipynb#table-14) says that its ECE varies least from seed to seed,
# which three seeds cannot settle. [Figure 5](08_topology.ipynb#figure-5) says that it hardly moves the mean
# similarity between classes, but we find that it moves that mean nearly as far as O-TPT does. Appendix J's weaker claim, that it changes the similarities less than O-TPT does, reproduces.
#
# [Where each table and figure is](../book/coverage.md) says what the untested claims need.
#
# ## Claims that mathematics settles
#
# These need no experiment.
#
# | Claim | Is it true? |
# | --- | --- |
# | Adding one number to each prompt token conditions the prompt on the image (Eq. 7) | **Not on CLIP**, whose LayerNorms remove it. It acts on models whose text encoder is a BERT ([Shallow conditioning](05_conditioning.ipynb)). |
# | A low gate makes the step more cautious (Section 5, Appendix I) | **No.** It can change the step's direction but not its size, because the first step of the optimiser, AdamW, has a fixed size ([The gate and the entropy target](07_gate.ipynb)). |
# | A weighted mean of noisy values varies least when each is weighted by one over its variance (Propositions 1, 2) | **Yes.** The paper only assumes that the gate is such a weight ([The gate and the entropy target](07_gate.ipynb)). |
# | The entropy target keeps uncertain views from growing confident (Eq. 16) | **Not in general.** With many classes, the loss can fall all the way to certainty ([The gate and the entropy target](07_gate.ipynb)). |
# | Hutchinson's random estimate of how strongly a view reacts to the prompt is unbiased (Eq. 35) | **Yes, for the square of that strength.** The uncertainty that it stands in for (Eq. 13) has no square ([The three uncertainties](06_uncertainty.ipynb)). |
# | The tanh gate is an alternative to the sigmoid (Eq. 53) | **No.** It is the same gate, at twice the slope ([The gate and the entropy target](07_gate.ipynb)). |
# | A penalty on angles keeps pushing on classes that nearly coincide (A-TPT's authors) | **Yes** ([The geometry of C-TPT, O-TPT and A-TPT](04_geometry.ipynb)). |
#
# ## Limits
#
# UC-TPT has no public code, so all of this tests our reading of the paper. No setting was tuned on
# these labels. The intervals are
# not corrected for the number of claims. Each complete set ran with one seed. Apart from Table 1's run on EuroSAT, our tuned methods ran with pip's JPEG decoder, which is probably not the paper's.
# That [matters on EuroSAT](09_main_results.ipynb#does-the-decoder-cancel-out), and so for Table 6, the ablations and RN50. On the other two sets it moves the fixed prompts' gaps from plain CLIP by less than a point. The published tables also differ from each other in places, which
# [Do the published tables agree?](16_published.ipynb) lists.

# %% [markdown]
# # Findings
#
# CLIP classifies an image from nothing but the names of the classes, in a prompt such as "a photo of a cat".
# *Test-time prompt tuning* (TPT) takes one gradient step on that prompt for each image, to make CLIP surer about 64
# random crops of it. That often leaves CLIP overconfident. R-TPT, C-TPT, O-TPT and A-TPT are variants of TPT. The last three add to its loss
# a *regulariser*, which is a penalty that pushes the classes apart.
#
# *Uncertainty-calibrated* TPT (UC-TPT) has a *gate*, which gives an uncertain crop less weight. It also aims for less than full certainty, and has a regulariser of its own.
# A method is *calibrated* if, of the answers that it gives with a confidence of 70%, about 70% are right.
# The expected calibration error (ECE) measures how far it falls short of that. The paper claims that UC-TPT has the lowest ECE of these methods, as a mean over ten test sets.
#
# UC-TPT has no public code, so we built it from the paper, and ran it with the same CLIP ViT-B/16. Of those ten sets,
# we ran two in full, Flowers102 and Caltech101, and also 6,000 of EuroSAT's 8,100 images.
# **UC-TPT has the lowest ECE on Caltech101, but as a mean over the two complete sets we do not find the lead that the paper reports for them.**
#
# The paper defines UC-TPT's regulariser twice, and does not say which its tables used. The main text's acts on the classes that the crops predict, and the appendix's on all classes.
# We also suspect two slips in its equations. Both definitions take a sum where we expect a mean, and so swamp the rest of the loss. And one of the gate's inputs lacks a scale factor.
# So we compare four versions: main text or appendix, each *as printed* or with both slips *repaired*. "UC-TPT" alone means main text, repaired.
# We chose that version by reading the paper, and not by its results.
#
# **What does not reproduce**
#
# - **UC-TPT's lead in ECE, as a mean over Flowers102 and Caltech101.** The paper has 3.5% there, against 4.3% for O-TPT and 4.1% for plain CLIP.
#   [We measure 5.5%](09_main_results.ipynb#the-main-claim-on-two-sets), against 3.8% and 3.9%. Our miss comes from Flowers102, where we have 7.8% and the paper 4.0%.
#   With the appendix's regulariser, UC-TPT does better, but only ties with O-TPT and plain CLIP. We ran one seed, and with another the appendix's as printed might come near the published lead.
# - The paper has UC-TPT a little more accurate than plain CLIP on both sets. We find it 2.8 points less accurate on Flowers102, and 0.5 on Caltech101.
# - The paper says that UC-TPT has a better [log-likelihood](09_main_results.ipynb#table-7) than O-TPT. We find it worse on both sets.
#   Of the other versions, only the appendix's as printed is better, and only on Caltech101.
# - The paper shows UC-TPT as less overconfident than O-TPT. We find it [slightly more so](09_main_results.ipynb#figure-8) as a mean over our three sets, but the sets disagree.
# - The paper says that removing the gate costs 20 points of accuracy, as a mean over six sets. We find that removing it
#   [raises the accuracy by 1 to 10 points](12_ablating_the_loss.ipynb#table-5) (a 95% interval). We used 198 images from three sets, two of which are among those six.
# - UC-TPT also tries to fit the prompt to the image, by adding a constant to each word's vector. CLIP's normalisation layers
#   [subtract that constant again](05_conditioning.ipynb), so it has no effect.
#
# **What reproduces**
#
# - **UC-TPT's low ECE on Caltech101.** [We measure 3.2%](09_main_results.ipynb#the-tuned-methods) against the paper's 3.0%, and no rival's is as low, in our run or in the paper.
#   But plain CLIP is too *unsure* of itself on that set, so this does not show that UC-TPT cures overconfidence.
# - **UC-TPT's ECE on both sets, with the appendix's regulariser as printed.** It is within half a point of the paper's on each.
#   But that is no evidence that the gate helps: this version gives the same answers and the same ECE when we drop everything but its regulariser.
#   And the authors may not have run it: their account of the running time [fits the main text's regulariser](15_what_holds.ipynb#a-third-form-of-the-regulariser).
# - The other methods' ECEs, with A-TPT as its released script runs it. On both sets, each is within half a point of the published one.
# - As a mean over our three sets, UC-TPT is less overconfident than TPT. Both are more overconfident than plain CLIP, but UC-TPT adds [about a third as much](09_main_results.ipynb#section-4) as TPT.
# - UC-TPT softens confident errors, though by less than published. Where plain CLIP is wrong but over 80% sure about EuroSAT's satellite images, it
#   [lowers the mean confidence](09_main_results.ipynb#table-6) from 88% to 68%. The paper reaches 57%.
#
# **What we could not settle**
#
# - Whether UC-TPT has the [lowest ECE on average](09_main_results.ipynb#table-1) over all ten sets, which is the paper's main claim.
#   The other eight could outweigh our two. On [our sample of EuroSAT](09_main_results.ipynb#a-sample-of-eurosat), UC-TPT's ECE is 4.2 points better than O-TPT's, where the paper's is 5.4 better. But its accuracy is 3.8 points worse, where the paper's is 0.9 worse.
#   With that sample as a third set, the two are about level in mean ECE, where the paper has UC-TPT 2.3 points ahead. The appendix's version as printed is then ahead of O-TPT, and plain CLIP is ahead of them all.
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
# The table compares our results on the two complete sets with the paper's Table 1. *Zero-shot* is plain CLIP.
# A-TPT appears twice: as its authors describe it, and as their released script runs it, with the sign of its regulariser reversed. Only the script fits the paper's figures.
# Our R-TPT is more accurate than the paper's. The paper probably copied the untuned accuracy, which R-TPT's script prints first.

# %% tags=["hide-input"]
if not study.only_stored:
    say(NOT_YOUR_RUN)
say(table_1(study))
draw(
    effects_figure(study),
    "As a mean over the two sets, three rows miss the published ECE: A-TPT as described, and the main text's two versions of UC-TPT."
    if study.only_stored
    else "The table's figures.",
    ALT,
)

# The words above must stay true of the stored records.
main, errors = study.stored.clip("main"), study.stored.clip("confident-errors")
rows = ("zero-shot", "no regulariser", "no gate", "uc-tpt")
sure = [errors.frame(row).confidence.mean() for row in rows]
assert [round(100 * value) for value in sure] == [88, 81, 73, 68]
complete = main.on_complete_sets()
sets, sample = complete.each(), main.each()["eurosat"]
assert list(sets) == ["flowers102", "caltech101"] and sample.images == 6000
mean = side_by_side(study.stored, complete)
flowers, caltech = (side_by_side(study.stored, one) for one in sets.values())
leaders = ["uc-tpt", "o-tpt", "zero-shot"]
assert mean["ECE, paper"][leaders].round(1).tolist() == [3.5, 4.3, 4.1]
assert mean["ECE, ours"][leaders].round(1).tolist() == [5.5, 3.8, 3.9]
tied = mean["ECE, ours"][[*READINGS[2:], *leaders[1:]]]
assert tied.max() - tied.min() < SEED_MARGIN
missed = mean.index[(mean["ECE, ours"] - mean["ECE, paper"]).abs() > SEED_MARGIN]
assert missed.tolist() == ["a-tpt", *READINGS[:2]]
for table, ece, loss in ((flowers, 7.8, 2.8), (caltech, 3.2, 0.5)):
    ours, theirs = table["Accuracy, ours"], table["Accuracy, paper"]
    assert round(table["ECE, ours"]["uc-tpt"], 1) == ece
    assert round(ours["zero-shot"] - ours["uc-tpt"], 1) == loss
    assert theirs["uc-tpt"] > theirs["zero-shot"]
    off = (table["ECE, ours"] - table["ECE, paper"]).abs()
    assert off.drop(["a-tpt", *READINGS[:3]]).max() < 0.5
    assert ours["r-tpt"] > theirs["r-tpt"] + 1
    assert (
        abs(ours["a-tpt-released"] - theirs["a-tpt"])
        < SEED_MARGIN
        < ours["a-tpt"] - theirs["a-tpt"]
    )
assert set(caltech.drop(READINGS[1:]).filter(like="ECE").idxmin()) == {"uc-tpt"}
eurosat = side_by_side(study.stored, sample)
below = (eurosat.loc["o-tpt"] - eurosat.loc["uc-tpt"]).round(1)
assert below[["ECE, ours", "ECE, paper"]].tolist() == [4.2, 5.4]
assert below[["Accuracy, ours", "Accuracy, paper"]].tolist() == [3.8, 0.9]
over_three = side_by_side(study.stored, main)
uc_tpt, o_tpt, untuned = over_three["ECE, ours"][leaders]
assert abs(uc_tpt - o_tpt) < SEED_MARGIN < min(uc_tpt, o_tpt) - untuned
assert untuned < over_three["ECE, ours"][READINGS[-1]] < o_tpt - SEED_MARGIN
assert round(over_three["ECE, paper"]["o-tpt"] - over_three["ECE, paper"]["uc-tpt"], 1) == 2.3
assert sets["caltech101"].interval("zero-shot", "gap").high < 0
nll = {(name, row): sets[name].direction(row, "nll", "o-tpt") for name in sets for row in READINGS}
assert [nll[name, "uc-tpt"] for name in sets] == ["higher", "higher"]
assert [key for key in nll if nll[key] == "lower"] == [("caltech101", READINGS[-1])]
gap = {method: main.interval(method, "gap", "zero-shot").value for method in ("tpt", "uc-tpt")}
assert 0.3 < gap["uc-tpt"] / gap["tpt"] < 0.4 and main.direction("uc-tpt", "gap", "tpt") == "lower"
ungated = study.stored.clip("loss-shape")
added = ungated.interval("shape only", "accuracy", "full")
assert (ungated.images, round(added.low), round(added.high)) == (198, 1, 10)
verdicts = {claim: study.stored.outcome(claim) for claim in CLAIMS}
on_ece = {(c.row, v) for c, v in verdicts.items() if (c.item, c.metric) == ("Table 1", "ece")}
assert on_ece == {("uc-tpt", FAILS), ("tpt", REPRODUCES)}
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
#   ignore the image, so one step on such a regulariser alone gives a *fixed prompt*. That is as fast as plain CLIP, and unlike the methods themselves, we could run it
#   on all three test sets in full. As a mean over the three, each prompt's ECE is within [about a point](09_main_results.ipynb#what-a-fixed-prompt-achieves) of its
#   method's published ECE. None is as low as plain CLIP's. A-TPT's fixed prompt also matches its published mean accuracy. The other three are up to 2.5 points less accurate than published, mostly on EuroSAT.
# - **The regulariser does more than the gate to soften EuroSAT's confident errors**, though the paper credits the gate.
#   Their mean confidence [falls from 88% to 81%](15_what_holds.ipynb#what-softens-the-confident-errors) with the gate alone,
#   to 73% with the regulariser alone, and to 68% with both.
# - **The paper seems to use two versions of A-TPT.** Its Table 1 [fits A-TPT's released script](15_what_holds.ipynb#the-sign-of-a-tpt),
#   which pulls the classes together. Its Table 13 fits A-TPT as described, which pushes them apart.
# - **Results on EuroSAT depend on the JPEG decoder.** The paper probably used libjpeg 9, as C-TPT's and O-TPT's code does. Switching to that from the one inside Pillow moves the accuracy gap
#   between a fixed prompt and plain CLIP by [up to 3 points](09_main_results.ipynb#does-the-decoder-cancel-out). Gaps in accuracy or ECE move by up to 0.8 points on Caltech101, and 0.4 on Flowers102.
#   We used libjpeg 9 for our sample of 6,000 EuroSAT images, which is the third of "our three sets" above. The other results on this page have Pillow's decoder.
#
# ## How we judge a claim
#
# Most claims say that one method has a lower figure than another.
#
# - **On a complete test set** we have the paper's own images, so sampling them adds no error.
#   A claim about accuracy or ECE *reproduces* if our difference between the two methods is within 0.6 points of the published one, and otherwise *does not reproduce*. That margin
#   is twice the largest standard deviation over seeds in the paper's Table 14.
#   [Our own seeds](11_prompts_and_seeds.ipynb#finding) vary enough that another could turn a near miss into a pass.
#   If we have two or more complete sets, we judge the claim on those, and leave out any samples.
# - **On a subset**, for any other measure, or where the paper does not say which images it used, we use the 95% interval of our difference. This mainly tests the direction: the claim *reproduces* if the interval lies on
#   the paper's side of zero. It *does not reproduce* if the interval lies on the other side, or includes zero
#   but not the published difference. Otherwise we have *too few images to tell*, which is no evidence
#   against it.
#
# Where the paper prints a figure for each of several datasets, we compare with its figures for the sets that we judge on. If it has UC-TPT ahead on average but behind on those sets,
# we test that it is behind, and word the claim so. The paper's ablations are means over several sets,
# and we judge them on whichever sets we ran. Usually that is EuroSAT alone, even where the paper's mean leaves it out.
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
# Table 1's claims are judged on the mean of Flowers102 and Caltech101. The other claims about ViT-B/16's main results also take in
# our sample of EuroSAT, unless they name a set. *Overconfidence* is mean confidence minus accuracy, which a sample can resolve more often than an ECE.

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
# not corrected for the number of claims. Each complete set ran with one seed. Apart from Table 1's sample of EuroSAT, our tuned methods ran with pip's JPEG decoder, which is probably not the paper's.
# That [matters on EuroSAT](09_main_results.ipynb#does-the-decoder-cancel-out), and so for Table 6, the ablations and RN50. On Caltech101 it could decide a near miss. The published tables also differ from each other in places, which
# [Do the published tables agree?](16_published.ipynb) lists.

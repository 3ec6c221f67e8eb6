# %% [markdown]
# # Findings
#
# UC-TPT is a way to adapt the image classifier CLIP to each new image without making it overconfident. Its paper has no public code, so we
# rebuilt it, and ran it with the same CLIP ViT-B/16 on three of the paper's ten test sets: all of Flowers102, Caltech101 and EuroSAT, with one seed.
# **As a mean over those three, our UC-TPT does not have the lead that the paper reports. Plain CLIP is both better calibrated and more accurate.**
#
# A classifier is *calibrated* if, of the answers that it gives with a confidence of 70%, about 70% are right. It is *overconfident* if fewer are.
# The expected calibration error (ECE) measures the mismatch, and the paper's main claim is that UC-TPT has the lowest.
#
# CLIP classifies an image from nothing but a prompt for each class, such as "a photo of a cat".
# *Test-time prompt tuning* (TPT) takes one gradient step on that prompt, to make CLIP surer about 64 random crops of the image.
# R-TPT, C-TPT, O-TPT and A-TPT are variants of it. The last three add a *regulariser*, which is a penalty that is meant to push the classes apart.
# *Uncertainty-calibrated* TPT (UC-TPT) has a regulariser too, and a *gate*, which gives an uncertain crop less weight. It also *conditions* the prompt, by feeding it a summary of the image.
#
# **What does not reproduce**
#
# - **UC-TPT's lead in ECE.** As a mean over the three sets, [we measure 6.8%](09_main_results.ipynb#the-main-claim) where the paper has 5.1%.
#   That is about level with O-TPT's 7.1% (published: 7.4%), and worse than plain CLIP's 5.1% (published: 5.2%, so the paper too has no real lead over it on these sets).
#   UC-TPT does beat O-TPT on Caltech101 and EuroSAT, but is far behind it on Flowers102.
#   We follow the paper's main text. Its appendix defines the regulariser differently, and that version reaches 6.0%, which beats O-TPT but not plain CLIP.
# - **Its gain in accuracy.** The paper has UC-TPT a little more accurate than plain CLIP on each set. We find it less accurate on each, by 0.5 to 2.9 points. The appendix's version is about level with plain CLIP on average.
# - **Its other leads over O-TPT.** On average, it has a worse [log-likelihood](09_main_results.ipynb#table-7) and is [slightly more overconfident](09_main_results.ipynb#figure-8).
# - **The need for the gate.** In the paper, removing the gate costs 20 points of accuracy, as a mean over six sets. On our sample of 796 images from three sets, two of them among those six, we find that removing it
#   [raises the accuracy by 4 points](12_ablating_the_loss.ipynb#table-5).
# - **Conditioning the prompt on the image.** As the paper describes it, this shifts all the entries of a word's vector by the same number. CLIP's normalisation layers
#   [subtract that number again](05_conditioning.ipynb), so it has no effect.
#
# **What reproduces**
#
# - **The rivals' ECEs.** On every set, [ours are within half a point](09_main_results.ipynb#the-tuned-methods) of the published ones, except that TPT's is 0.7 lower on EuroSAT.
#   A-TPT matches only if we follow its authors' script, which reverses the sign of its regulariser.
# - **UC-TPT's low ECE on Caltech101.** We measure 3.2% against the paper's 3.0%, and no rival's is as low.
#   But plain CLIP is too *unsure* of itself on that set, so this does not show that UC-TPT cures overconfidence.
# - **Less overconfidence than TPT.** Both raise CLIP's overconfidence, but UC-TPT raises it [about a third as much](09_main_results.ipynb#section-4).
# - **Softer confident errors.** Where plain CLIP is wrong but over 80% sure about EuroSAT's satellite images, UC-TPT
#   [lowers the mean confidence](09_main_results.ipynb#table-6) from 88% to 68%. The paper reaches 57%.
#
# **What we could not settle**
#
# - **The claim about all ten sets.** If the seven that we did not run are as published, UC-TPT [still has the lowest mean ECE](09_main_results.ipynb#the-main-claim): 3.9%, against plain CLIP's 4.5%.
# - **The paper's second CLIP model, RN50.** We ran the tuned methods with it on [only 264 images](09_main_results.ipynb#table-2). There UC-TPT is more accurate than plain CLIP, though perhaps by chance.
# - **Most of the other claims.** They need more images, or datasets and weights that we lack.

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
# The table compares our results with the paper's Table 1. *Zero-shot* is plain CLIP, and three methods need a note:
#
# - **UC-TPT has four rows**, because the paper can be read in several ways. Its main text has the regulariser act on the classes that the crops predict, and its *appendix* on all classes.
#   We also repaired what look like [two slips](09_main_results.ipynb#the-tuned-methods) in its equations: a sum where we expect a mean, and a missing scale factor. The rows *as printed* keep both.
#   Unless we say otherwise, "UC-TPT" means the main text's version with both repairs. We chose it by reading the paper, and not by its results.
# - **A-TPT has two rows.** The first follows its authors' description, and the second their released script.
# - **R-TPT's published accuracy** is almost exactly plain CLIP's. R-TPT's script prints the accuracy before tuning and after, and the paper probably took the first.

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
leaders = ["uc-tpt", "o-tpt", "zero-shot"]
assert mean["ECE, paper"][leaders].round(1).tolist() == [5.1, 7.4, 5.2]
assert mean["ECE, ours"][[*leaders, READINGS[2]]].round(1).tolist() == [6.8, 7.1, 5.1, 6.0]
lead = mean.loc["o-tpt"] - mean.loc[READINGS]
assert abs(lead["ECE, ours"]["uc-tpt"]) < SEED_MARGIN
assert lead["ECE, ours"][READINGS[2]] > SEED_MARGIN
assert mean["ECE, ours"].idxmin() == "zero-shot"
lost = mean["Accuracy, ours"]["zero-shot"] - mean["Accuracy, ours"]
assert lost[READINGS].min() > 0 and lost[READINGS[2:]].max() < SEED_MARGIN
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
ahead = [t["ECE, ours"]["o-tpt"] - t["ECE, ours"]["uc-tpt"] for t in (flowers, caltech, eurosat)]
assert ahead[0] < -4 and min(ahead[1:]) > SEED_MARGIN
sets_matched = sum(one[READINGS].abs() < 0.5 for one in above)
assert sets_matched.tolist() == [1, 0, 1, 2] and main.images == 13_028
assert caltech.loc["uc-tpt", ["ECE, ours", "ECE, paper"]].round(1).tolist() == [3.2, 3.0]
assert set(caltech.drop(READINGS[1:]).filter(like="ECE").idxmin()) == {"uc-tpt"}
assert sets["caltech101"].interval("zero-shot", "gap").high < 0
assert {main.direction("uc-tpt", metric, "o-tpt") for metric in ("nll", "gap")} == {"higher"}
gap = {method: main.interval(method, "gap", "zero-shot").value for method in ("tpt", "uc-tpt")}
assert 0.3 < gap["uc-tpt"] / gap["tpt"] < 0.4 and main.direction("uc-tpt", "gap", "tpt") == "lower"
ungated = study.stored.clip("loss-shape")
added = ungated.interval("shape only", "accuracy", "full")
assert ungated.images == 796 and round(added.value) == 4 and added.low > 0
rn50 = study.stored.clip("main", "RN50")
gain = rn50.interval("uc-tpt", "accuracy", "zero-shot")
assert rn50.images == 264 and gain.low < 0 < gain.value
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
# - **Tuning the prompt once, with no image, nearly matches four methods' published ECEs.** The regularisers of C-TPT, O-TPT, A-TPT and UC-TPT's appendix
#   ignore the image. So one step on such a regulariser alone gives a *fixed prompt*, which is as fast to use as plain CLIP.
#   As a mean over the three sets, each fixed prompt's ECE is within [about a point](09_main_results.ipynb#what-a-fixed-prompt-achieves) of its
#   method's published ECE. Its accuracy is up to 2.5 points lower.
# - **The version of UC-TPT that comes nearest to the published ECEs is, in effect, a fixed prompt.** Of UC-TPT's four rows, only the last is within half a point of the published ECE on two sets.
#   But one step on its regulariser alone gives the same answer for all but one of our 13,028 images, so that row is no evidence that the gate helps.
# - **The regulariser does more than the gate to soften EuroSAT's confident errors**, though the paper credits the gate.
#   Their mean confidence [falls from 88% to 81%](15_what_holds.ipynb#what-softens-the-confident-errors) with the gate alone,
#   to 73% with the regulariser alone, and to 68% with both.
# - **The paper seems to use two versions of A-TPT.** Its Table 1 [fits A-TPT's released script](15_what_holds.ipynb#the-sign-of-a-tpt),
#   which pulls the classes together. Its Table 13, on combining methods, fits the formula that A-TPT's authors give, which pushes them apart.
# - **Results on EuroSAT depend on the JPEG decoder.** There, a change of decoder moves a fixed prompt's accuracy by [up to 3 points](09_main_results.ipynb#does-the-decoder-cancel-out), relative to plain CLIP's.
#   The paper probably used libjpeg 9, so the table's EuroSAT columns do too. For its other columns and our other experiments, we mostly used the decoder that comes with Pillow.
#
# ## How we judge a claim
#
# Most claims say that one method has a lower figure than another.
#
# - **On a complete test set** we have the paper's own images, so sampling them adds no error.
#   A claim about accuracy or ECE *reproduces* if our difference between the two methods is within 0.6 points of the published one, and otherwise *does not reproduce*. That margin
#   is twice the largest standard deviation over seeds in the paper's Table 14.
#   [Our own seeds](11_prompts_and_seeds.ipynb#finding) show that a rerun could turn a near miss into a pass. None of the claims about Table 1 that fail is such a near miss.
#   If we have two or more complete sets, we judge the claim on those, and leave out any samples.
# - **On a subset**, for any other measure, or where the paper does not say which images it used, we use the 95% interval of our difference. This mainly tests the direction: the claim *reproduces* if the interval lies on
#   the paper's side of zero. It *does not reproduce* if the interval lies on the other side, or includes zero
#   but not the published difference. Otherwise we have *too few images to tell*, which is no evidence
#   against it.
#
# Where the paper prints a figure for each of several datasets, we compare with its figures for the sets that we judge on. On those sets, the paper itself sometimes has UC-TPT behind a rival.
# The claim below then says so, and *reproduces* means that UC-TPT is behind in our run too.
#
# The paper's ablations are means over several sets,
# and we judge them on our samples of EuroSAT, Flowers102 and Pets, even where the paper's mean leaves EuroSAT out.
# Our Pets images are from that set's training split.
# A claim about one particular dataset is *not tested* unless we ran it there.
#
# ## Claims about results
#
# We took the chief comparisons from each table and figure, so the counts below are of our selection.
# They leave out how near each single figure is to the paper's, and the claims that mathematics settles.
# The verdicts are for UC-TPT with the main text's regulariser, repaired. Each claim links to its place in the book, with whatever figures the paper and we have.
# The claims use a few more terms:
#
# - *Pets*, *DTD*, *PACS* and *DomainNet* are test sets, and *natural shift* means four variants of ImageNet. *CoOp* learns a prompt from labelled images.
# - A *view* is one of an image's 64 crops. UC-TPT sets its gate from three *uncertainties*, which measure how far to trust that view. The costliest is the *Jacobian term*, which is how strongly the view reacts to the prompt. The gate's *slope* is how quickly the weight falls as the uncertainties grow.
# - TPT pushes a view's prediction toward certainty. UC-TPT pushes it toward a chosen entropy, the *target*.
# - *Conditioning* has no effect as the paper defines it, so we test the claims about it with a substitute that CLIP's normalisation (LayerNorm) keeps: it adds a different number to each entry of a word's vector. The results above do not use it.
#
# The claims about ViT-B/16's main results are judged on the mean of Flowers102, Caltech101 and EuroSAT, unless they name a set.
# *Overconfidence* is mean confidence minus accuracy. It usually takes fewer images to measure than an ECE does.
# A claim about a method's errors alone may have too few images even on a complete set.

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
# | Claim | Verdict |
# | --- | --- |
# | Adding one number to each prompt token conditions the prompt on the image (Eq. 7) | **False on CLIP**, whose normalisation layers remove it. It acts on models whose text encoder is a BERT ([Shallow conditioning](05_conditioning.ipynb)). |
# | A low gate makes the step more cautious (Section 5, Appendix I) | **False.** It can change the step's direction but not its size, because the first step of the optimiser, AdamW, has a fixed size ([The gate and the entropy target](07_gate.ipynb)). |
# | A weighted mean of noisy values varies least when each is weighted by one over its variance (Propositions 1, 2) | **True.** The paper only assumes that the gate is such a weight ([The gate and the entropy target](07_gate.ipynb)). |
# | The entropy target keeps uncertain views from growing confident (Eq. 16) | **False in general.** With many classes, the loss can fall all the way to certainty ([The gate and the entropy target](07_gate.ipynb)). |
# | Hutchinson's random estimate of how strongly a view reacts to the prompt is unbiased (Eq. 35) | **True only for the squared strength.** The paper's uncertainty (Eq. 13) is the strength itself, for which the estimate is biased ([The three uncertainties](06_uncertainty.ipynb)). |
# | The tanh gate is an alternative to the sigmoid (Eq. 53) | **False.** It is the same gate, at twice the slope ([The gate and the entropy target](07_gate.ipynb)). |
# | A penalty on angles keeps pushing on classes that nearly coincide (A-TPT's authors) | **True** ([The geometry of C-TPT, O-TPT and A-TPT](04_geometry.ipynb)). |
#
# ## Limits
#
# UC-TPT has no public code, so all of this tests our reading of the paper. No setting was tuned on
# these labels. The intervals are
# not corrected for the number of claims. Each complete set ran with one seed. Apart from Table 1's run on EuroSAT, our tuned methods ran with Pillow's JPEG decoder, which is probably not the paper's.
# That [matters on EuroSAT](09_main_results.ipynb#does-the-decoder-cancel-out), and so for Table 6, the ablations and RN50. On Caltech101 the decoder moves a fixed prompt's accuracy or ECE by up to 0.8 points relative to plain CLIP's, which could change a close verdict. On Flowers102 the most is 0.4. The published tables also differ from each other in places, which
# [Do the published tables agree?](16_published.ipynb) lists.

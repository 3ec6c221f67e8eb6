# %% [markdown]
# # Main results
#
# Is UC-TPT better calibrated than its rivals, at the same accuracy? This page holds the paper's main
# tables against our runs of its own two models, CLIP ViT-B/16 and RN50. We have three of its ten test
# sets: Flowers102 ([Nilsback and Zisserman, 2008](../book/references.bib "nilsback2008")), Caltech101 ([Fei-Fei et al., 2004](../book/references.bib "feifei2004")) and EuroSAT ([Helber et al., 2019](../book/references.bib "helber2019")).
#
# ## The comparison
#
# Every method sees the same images and the same 64 views of each. For a metric $M$ we report the
# paired difference from zero-shot, averaged over the $D$ datasets:
#
# $$ \Delta M = \frac{1}{D} \sum_d \bigl( M_d^\text{method} - M_d^\text{zero-shot} \bigr). $$ <!-- eq-paired -->
#
# [`Results`](../uctpt_book/results.py "uctpt_book.results.Results") computes it. [Calibration and its metrics](02_calibration.ipynb) explains the
# measures, and [Findings](17_findings.ipynb) how we reach a verdict. Confidence, accuracy and ECE are in percent. A
# lower ECE, NLL or Brier score is better.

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
import numpy as np
import pandas as pd

import uctpt_core as uctpt
from uctpt_book import plots
from uctpt_book.agreement import PublishedFigures
from uctpt_book.claims import CLAIMS
from uctpt_book.display import draw, show
from uctpt_book.headline import READINGS, side_by_side
from uctpt_book.means import mean_text
from uctpt_book.names import processors, written
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, Study
from uctpt_book.verdicts import SEED_MARGIN
from uctpt_core.evaluation.metrics import bin_index
from uctpt_core.report.tables import HEADINGS

study = Study(profile)
study.record("main", "pets", "confident-errors")
vit = study.clip("main")
table_1 = PublishedFigures("ViT-B-16", study.published_folder)
table_10 = PublishedFigures("RN50", study.published_folder)

# %% [markdown]
# ## On complete test sets
#
# On a complete test set we have the paper's own images, and can put its figures and ours side by side. The methods
# that need only one view of each image have all three sets. The tuned methods need 64 views, and have Flowers102, Caltech101 and a sample of EuroSAT.
#
# ### Zero-shot
#
# Zero-shot draws nothing at random, so our figures should be the paper's. But one JPEG file can give two sets of pixels.
# The Pillow that pip installs decodes it with libjpeg-turbo. The paper does not name its decoder, but two rivals that it runs,
# C-TPT and O-TPT, were released with libjpeg 9e. So we also ran zero-shot on [copies that libjpeg 9e decoded](../book/from_tpt.md#their-jpeg-decoder).

# %% tags=["hide-input"]
FIXED = "regulariser-only regularisers="
fixed_rows = {
    "zero-shot": "zero-shot",
    "c-tpt": f"{FIXED}dispersion",
    "o-tpt": "regulariser-only",
    "a-tpt": f"{FIXED}angular-released",
    "uc-tpt": f"{FIXED}topology pairs=all",
}
fixed = Results(study.reproduction("fixed-prompts"), fixed_rows)
assert fixed.is_complete


def both(method, metric, ours=fixed, theirs=table_1):
    """A method's published figure on each set, over that of our row for it."""
    figures = {
        name: (theirs.figure(method, name, metric), one.interval(method, metric).value)
        for name, one in ours.each().items()
    }
    table = pd.DataFrame(figures, ["published", "ours"])
    return table.assign(Mean=table.mean(axis=1))


def with_libjpeg_9(ours):
    """The same rows on the same complete sets from the other decoder, and the source of both."""
    folders = [study.measured_folder / "libjpeg-9" / run.folder.name for run in ours.runs]
    decoded = Results(list(map(uctpt.load_run, folders)), ours.rows)
    assert ours.is_complete and decoded.is_complete
    return decoded, f"{ours.source} With libjpeg 9: {processors(decoded.runs)}."


def zero_shot(ours, decoded, theirs):
    """Published accuracy and ECE, over ours with each decoder."""
    parts = {}
    for name, metric in {"Accuracy": "accuracy", "ECE": "ece"}.items():
        parts[name] = both("zero-shot", metric, ours, theirs)
        parts[name].loc["libjpeg 9"] = both("zero-shot", metric, decoded, theirs).loc["ours"]
    return pd.concat(parts)


def from_published(table, row):
    """One row's accuracy and ECE on each set, minus the published ones."""
    return (table.xs(row, level=1) - table.xs("published", level=1)).drop(columns="Mean")


decoded, both_sources = with_libjpeg_9(fixed)
plain = zero_shot(fixed, decoded, table_1)
show(plain, f"Zero-shot beside the paper's Table 1. {both_sources}")

gap, left = from_published(plain, "ours").loc["Accuracy"], from_published(plain, "libjpeg 9").abs()
assert abs(gap.flowers102) < 0.05 and gap.caltech101 > 0.3 and round(gap.eurosat, 1) == 0.9
assert (plain.loc["ECE", "ours"] - plain.loc["ECE", "published"]).abs().max() < SEED_MARGIN
assert left.max(axis=None) < 0.25 and round(left.eurosat.Accuracy, 1) == 0.1
study.finding(
    f"**The JPEG decoder explains most of zero-shot's gap from the paper, with ViT-B/16.** With pip's decoder our accuracy is the paper's on Flowers102, but {gap.caltech101:.1f} "
    f"points higher on Caltech101 and {gap.eurosat:.1f} higher on EuroSAT. With libjpeg 9, every accuracy is within "
    f"{left.loc['Accuracy'].max():.2f} points of the paper's, and every ECE within {left.loc['ECE'].max():.2f}. "
    "For Table 1, our tuned methods have libjpeg 9's pixels on EuroSAT, where the decoder "
    "[matters most](09_main_results.ipynb#does-the-decoder-cancel-out), and pip's on the other two sets."
)

# %% tags=["hide-input"]
runs = [run for run in study.reproduction("unseen") if run.manifest["model"]["name"] == "RN50"]
rn50_plain = Results(runs, {"zero-shot": "zero-shot"})
rn50_decoded, source = with_libjpeg_9(rn50_plain)
light = zero_shot(rn50_plain, rn50_decoded, table_10)
show(light, f"Zero-shot beside the paper's Table 10. {source}", fold="The same with RN50")

signed = from_published(light, "ours")
gap, left = signed.abs(), from_published(light, "libjpeg 9").abs()
assert -1 < signed.loc["Accuracy"].min() < 0 < signed.loc["Accuracy"].max() < 1
assert left.loc["Accuracy"].max() < gap.loc["Accuracy"].max() / 2
assert (left.loc["ECE"] > gap.loc["ECE"] + 0.1).tolist() == [False, False, True]
study.finding(
    f"With the paper's second model, RN50, libjpeg 9 takes our largest gap in accuracy from {gap.loc['Accuracy'].max():.1f} points to {left.loc['Accuracy'].max():.1f}. "
    f"But the gap in EuroSAT's ECE grows from {gap.eurosat.ECE:.1f} to {left.eurosat.ECE:.1f}, and we cannot explain that."
)

# %% [markdown]
# ### The tuned methods
#
# Our random crops are not the paper's, which moves a figure by
# [a few tenths of a point](11_prompts_and_seeds.ipynb#finding). We have two versions of A-TPT, which differ in
# [a sign](15_what_holds.ipynb#the-sign-of-a-tpt). We have four of UC-TPT, because the paper leaves two things open.
#
# - **Which regulariser?** A *regulariser* is a term of the loss that acts on the classes' text features. The main text's (Eq. 20) pushes apart only
#   the classes that are predicted for an image's views. The appendix's (Eq. 48) pushes apart all pairs of classes, though
#   Appendix H says that UC-TPT saves time by not doing so. [A third form](15_what_holds.ipynb#a-third-form-of-the-regulariser), which also saves that time, ran on a sample only.
# - **As printed, or repaired?** Both regularisers are printed as sums over thousands of pairs, which would leave the entropy loss no say. So we
#   take their mean, and also add a temperature that Eq. 11 seems to lack ([Methods and options](../book/methods.md)).
#
# Plain "UC-TPT", here and in the rest of the book, is the main text's with our repairs.

# %% tags=["hide-input"]
complete = study.stored.clip("main").on_complete_sets()
sets = complete.each()
assert list(sets) == ["flowers102", "caltech101"]
whole = {name: side_by_side(study, one) for name, one in sets.items()}
for name, one in sets.items():
    show(whole[name], f"{written(name)} beside the paper's Table 1, in percent. {one.source}")

# Each of these has a row for each method, and a column for each set.
ece, accuracy, their_ece, their_accuracy = (
    pd.DataFrame({name: table[column] for name, table in whole.items()})
    for column in ("ECE, ours", "Accuracy, ours", "ECE, paper", "Accuracy, paper")
)
ece_off, accuracy_off = ece - their_ece, accuracy - their_accuracy

rivals = ["tpt", "c-tpt", "o-tpt", "a-tpt-released"]
worst_ece, worst_accuracy = ece_off.loc[[*rivals, "r-tpt"]].abs(), accuracy_off.loc[rivals].abs()
assert worst_accuracy.max(axis=None) < SEED_MARGIN < accuracy_off.loc["r-tpt"].min()
assert worst_ece.max(axis=None) < SEED_MARGIN
from_untuned = [
    abs(theirs.figure("r-tpt", name, "accuracy") - ours[name]["Accuracy", "libjpeg 9"])
    for theirs, ours in ((table_1, plain), (table_10, light))
    for name in fixed.each()
]
assert max(from_untuned) < 0.05
study.finding(
    "**The rivals reproduce.** On both sets, for TPT, C-TPT, O-TPT and A-TPT with its released sign, our accuracy is within "
    f"{worst_accuracy.max(axis=None):.1f} points of the paper's, and our ECE within {worst_ece.max(axis=None):.1f}. R-TPT's ECE matches too. "
    "R-TPT's published accuracy is below ours, and is very likely the accuracy before tuning, which its script prints first. "
    "On all three sets and with both models, it is within 0.05 points of our zero-shot accuracy with libjpeg 9."
)

main_text, (repaired, printed) = READINGS[:2], READINGS[2:]
on_flowers, on_caltech = ece.flowers102, ece.caltech101
assert ece_off.flowers102[main_text].min() > 3 * SEED_MARGIN
assert accuracy_off.flowers102[main_text].max() < -3 * SEED_MARGIN
assert abs(ece_off.flowers102[printed]) < SEED_MARGIN < ece_off.flowers102[repaired]
assert abs(accuracy_off.flowers102[repaired]) < SEED_MARGIN < -accuracy_off.flowers102[printed] < 1
assert their_ece.flowers102["uc-tpt"] > their_ece.flowers102[["zero-shot", "o-tpt"]].max()
assert on_flowers[READINGS].min() > on_flowers[["zero-shot", "o-tpt"]].max()
study.finding(
    f"**On Flowers102, the main text's UC-TPT does not reproduce.** Its ECE is {ece_off.flowers102['uc-tpt']:.1f} points above the published one, "
    f"and its accuracy {-accuracy_off.flowers102['uc-tpt']:.1f} below. The appendix's comes close: its ECE matches as printed, and is "
    f"{ece_off.flowers102[repaired]:.1f} points too high with our repairs. None of the four versions has an ECE as low as O-TPT's or zero-shot's, but nor has the paper's."
)

matching = ["uc-tpt", repaired, printed]
overconfidence = {row: sets["caltech101"].interval(row, "gap").value for row in ece.index}
assert ece_off.caltech101[matching].abs().max() < SEED_MARGIN
assert set(on_caltech.nsmallest(3).index) == set(matching)
assert on_caltech["uc-tpt-literal"] > on_caltech["zero-shot"]
assert (
    overconfidence["zero-shot"] < overconfidence["o-tpt"] < min(map(overconfidence.get, matching))
)
assert max(overconfidence.values()) < 0
study.finding(
    f"**On Caltech101, three of the four versions have the published ECE.** Their ECEs lie between {on_caltech[matching].min():.1f} and {on_caltech[matching].max():.1f}, "
    f"against the published {their_ece.caltech101['uc-tpt']:.1f}, and are the lowest in the table. Only the main text's as printed misses. "
    f"But this set does not test a cure for overconfidence: plain CLIP is {-overconfidence['zero-shot']:.1f} points less confident than it is accurate, "
    "and UC-TPT lowers the ECE by narrowing that gap from below."
)

# %% [markdown]
# ### The main claim, on two sets
#
# The paper's Table 1 gives UC-TPT the lowest ECE as a mean over its ten sets, and also as a mean over these two.
# The table below subtracts each rival's mean ECE from UC-TPT's, so a negative figure favours UC-TPT.
# A-TPT has its released sign here, since that is the one that Table 1 fits.

# %% tags=["hide-input"]
mean_ece, their_mean = ece.mean(axis=1), their_ece.mean(axis=1)
others = ["zero-shot", "tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt-released"]
ahead = {"Published": their_mean["uc-tpt"] - their_mean[others]}
ahead = pd.DataFrame(ahead | {row: mean_ece[row] - mean_ece[others] for row in READINGS}).T
show(ahead, f"UC-TPT's ECE minus each rival's, in points. {complete.source}")

assert their_mean.idxmin() == "uc-tpt"
assert mean_ece[main_text].min() > mean_ece[["zero-shot", "c-tpt", "o-tpt"]].max() + SEED_MARGIN
assert ahead.loc[[repaired, printed], ["zero-shot", "o-tpt"]].abs().max(axis=None) < SEED_MARGIN
assert ahead.loc[READINGS, ["tpt", "r-tpt", "a-tpt-released"]].max(axis=None) < 0
missed = ahead["o-tpt"][READINGS] - ahead["o-tpt"]["Published"]
assert SEED_MARGIN < missed.min() == missed[printed] < SEED_MARGIN + 0.2
study.finding(
    f"**No version has the published lead over O-TPT.** The paper has UC-TPT {-ahead['o-tpt']['Published']:.1f} points ahead. The main text's, repaired, is "
    f"{ahead['o-tpt']['uc-tpt']:.1f} behind, and also trails zero-shot and C-TPT. The appendix's two versions tie with O-TPT and zero-shot. "
    f"The one as printed falls {missed[printed]:.1f} short of the published lead, against our margin of {SEED_MARGIN}, so another seed might pass it. "
    "All four are ahead of TPT, R-TPT and A-TPT as released."
)

# %% [markdown]
# ### A sample of EuroSAT
#
# Of our three sets, EuroSAT is where the paper has UC-TPT furthest ahead of O-TPT. Our sample of it has libjpeg 9's pixels.
# It takes equally many images from each class, though the classes differ in size. As it is only a part of the paper's test set, we compare
# each method's difference from zero-shot, in which part of the sample's error cancels.
#
# The intervals say what to expect on new images of this kind. Our sample already holds about three quarters of the paper's images,
# so a published figure can lie inside an interval and still be out of reach of the remaining quarter.

# %% tags=["hide-input"]
stored = study.stored.clip("main")
sample = stored.each()["eurosat"]
levels = side_by_side(study, sample)
added = (levels - levels.loc["zero-shot"]).drop("zero-shot")
table = added.map("{:+z.1f}".format)
for metric, heading in {"accuracy": "Accuracy", "ece": "ECE"}.items():
    table[f"{heading}, ours"] = [sample.text(row, metric, "zero-shot") for row in table.index]
show(table, f"Each method minus zero-shot, in points. {sample.source} {INTERVALS}")

lead = sample.interval("uc-tpt", "ece", "o-tpt")
their_lead = added["ECE, paper"]["uc-tpt"] - added["ECE, paper"]["o-tpt"]
assert added["ECE, ours"][READINGS].between(0, added["ECE, ours"]["o-tpt"]).all()
assert their_lead + SEED_MARGIN < lead.value and lead.high < 0
assert 0.7 < sample.images / decoded.each()["eurosat"].images < 0.8
gain = sample.interval("uc-tpt", "accuracy", "zero-shot")
assert gain.value < 0 and gain.high < added["Accuracy, paper"]["uc-tpt"]
study.finding(
    f"**On this sample UC-TPT has a lower ECE than O-TPT, but by less than published.** It is {-lead.value:.1f} points lower, where the paper has "
    f"{-their_lead:.1f}, and our interval for that lead runs from {-lead.high:.1f} to {-lead.low:.1f}. The ECEs of all four versions lie between zero-shot's and O-TPT's. "
    f"UC-TPT is {-gain.value:.1f} points less accurate than zero-shot, where the paper has it {added['Accuracy, paper']['uc-tpt']:.1f} points more accurate."
)

raising = ["tpt", "r-tpt", "c-tpt", "o-tpt"]
assert {sample.direction(row, "ece", "zero-shot") for row in raising} == {"higher"}
below = (added["ECE, paper"] - added["ECE, ours"])[raising]
assert below.between(0, 1).all()
assert added["ECE, ours"]["a-tpt"] > 0 > added["Accuracy, ours"]["a-tpt"]
assert added["ECE, ours"]["a-tpt-released"] < 0 < added["Accuracy, ours"]["a-tpt-released"]
assert added["ECE, paper"]["a-tpt"] < 0 < added["Accuracy, paper"]["a-tpt"]
assert sample.direction("r-tpt", "accuracy", "zero-shot") == "lower"
study.finding(
    f"TPT, R-TPT, C-TPT and O-TPT all raise the ECE, as published. Our rises are {below.min():.1f} to {below.max():.1f} points smaller. "
    "The paper's A-TPT improves on zero-shot in both accuracy and ECE, and ours does so only with the released sign. "
    f"Our R-TPT loses {-added['Accuracy, ours']['r-tpt']:.1f} points of accuracy, a loss that the paper would not show if it copied the accuracy before tuning."
)

three = side_by_side(study, stored)
ours, theirs = three["ECE, ours"], three["ECE, paper"]
assert abs(ours["uc-tpt"] - ours["o-tpt"]) < SEED_MARGIN
assert ours["zero-shot"] < ours[READINGS].min() == ours[printed] < ours["o-tpt"] - SEED_MARGIN
assert theirs["uc-tpt"] < theirs["zero-shot"]
study.finding(
    f"**With this sample as a third set, UC-TPT draws level with O-TPT.** Its mean ECE is then {ours['uc-tpt']:.1f}, against {ours['o-tpt']:.1f} for O-TPT and {ours['zero-shot']:.1f} for zero-shot. "
    f"The paper has {theirs['uc-tpt']:.1f}, {theirs['o-tpt']:.1f} and {theirs['zero-shot']:.1f}. The appendix's version as printed does best of the four, at {ours[printed]:.1f}. "
    f"These means are provisional: zero-shot's ECE is {levels['ECE, ours']['zero-shot']:.1f} on the sample, and {plain.eurosat['ECE', 'libjpeg 9']:.1f} on all of EuroSAT."
)

# %% [markdown]
# With equally many images from each class, the sample gives EuroSAT's small classes more than their share.
# To estimate the figures of the complete set, we can weight each image so that its class counts as much as it does there.


# %% tags=["hide-input"]
def weighted(row, class_sizes):
    """A row's accuracy and ECE on the sample, as if its classes had these sizes."""
    (scores,) = sample.scores(row)
    weights = (class_sizes / class_sizes.sum() / np.bincount(scores.labels))[scores.labels]
    bins = bin_index(scores.confidence, scores.bins)
    gaps = np.bincount(bins, weights * (scores.correct - scores.confidence))
    return {"Accuracy, ours": 100 * weights @ scores.correct, "ECE, ours": 100 * abs(gaps).sum()}


(in_sample,) = sample.scores("zero-shot")
(all_with_libjpeg_9,) = decoded.each()["eurosat"].scores("zero-shot")
unweighted = pd.Series(weighted("zero-shot", np.bincount(in_sample.labels)))
assert np.allclose(unweighted, levels.loc["zero-shot", unweighted.index])

estimate, class_sizes = levels.copy(), np.bincount(all_with_libjpeg_9.labels)
for row in estimate.index:
    estimate.loc[row, unweighted.index] = pd.Series(weighted(row, class_sizes))
caption = f"Estimates for all of EuroSAT, in percent, from the sample weighted by class size. {sample.source}"
show(estimate, caption, fold="The weighted sample beside Table 1")

above, raw = (table["ECE, ours"] - table["ECE, paper"] for table in (estimate, levels))
less_accurate = estimate["Accuracy, paper"] - estimate["Accuracy, ours"]
error = estimate["ECE, ours"]["zero-shot"] - plain.eurosat["ECE", "libjpeg 9"]
assert above[raising].abs().max() < min(SEED_MARGIN, raw[raising].min())
assert error > 0 and less_accurate[rivals].abs().max() < SEED_MARGIN
study.finding(
    f"Weighting brings the ECEs of TPT, R-TPT, C-TPT and O-TPT within {above[raising].abs().max():.1f} points of the published ones, from up to {raw[raising].max():.1f} above them. "
    f"The accuracies of TPT, C-TPT, O-TPT and A-TPT as released come within {less_accurate[rivals].abs().max():.1f}. "
    f"These are still estimates: for zero-shot, which we ran on every image, the estimated ECE is {error:.1f} points too high."
)

weighted_lead = estimate.loc["o-tpt"] - estimate.loc["uc-tpt"]
assert 0 < weighted_lead["ECE, ours"] < weighted_lead["ECE, paper"] - SEED_MARGIN
assert SEED_MARGIN < above["uc-tpt"] < SEED_MARGIN + error
assert less_accurate[READINGS].min() > SEED_MARGIN
assert less_accurate["uc-tpt"] > 3 * less_accurate["zero-shot"] > 0
study.finding(
    f"After weighting, UC-TPT's lead over O-TPT is {weighted_lead['ECE, ours']:.1f} points, still short of the published {weighted_lead['ECE, paper']:.1f}. "
    f"Its own estimated ECE is {above['uc-tpt']:.1f} points above the published one. Given the error for zero-shot, that is too near our margin of {SEED_MARGIN} to call a miss. "
    f"But its estimated accuracy is {less_accurate['uc-tpt']:.1f} points below the published one, where zero-shot's is {less_accurate['zero-shot']:.1f} below. "
    f"The appendix's version as printed, which matches the published ECE on the other two sets, is {above[printed]:.1f} points above it here, and {less_accurate[printed]:.1f} below in accuracy."
)

# %% [markdown]
# ### What a fixed prompt achieves
#
# The regularisers of C-TPT, O-TPT, A-TPT and UC-TPT's appendix never look at the image. So a step on one of them alone
# gives one *fixed prompt* for the whole set, and costs what zero-shot does. A-TPT's regulariser has the sign of its released script
# ([What decides the step?](15_what_holds.ipynb)).

# %% tags=["hide-input"]
tuned = ["c-tpt", "o-tpt", "a-tpt", "uc-tpt"]


def published_lead(ours):
    """Each method's published accuracy and ECE minus its fixed prompt's, as means over the sets."""
    return pd.DataFrame(
        {
            metric: {
                m: table_1.mean(m, ours, metric) - ours.interval(m, metric).value for m in tuned
            }
            for metric in ("accuracy", "ece")
        }
    )


for metric, heading in {"ece": "ECE", "accuracy": "Accuracy"}.items():
    table = pd.concat({method: both(method, metric) for method in tuned})
    caption = f"{heading} of each method in Table 1, and of its fixed prompt. {fixed.source}"
    show(table.rename({"ours": "our fixed prompt"}), caption)

lead = published_lead(fixed)
lost = lead["accuracy"].drop("a-tpt")
tpt = table_1.mean("tpt", fixed, "ece")
assert lead["ece"].abs().max() < 1.1 and lost.between(1.5, 2.6).all()
assert -SEED_MARGIN < lead["accuracy"]["a-tpt"] < 0
assert min(fixed_rows, key=lambda row: fixed.interval(row, "ece").value) == "zero-shot"
study.finding(
    "**A fixed prompt gives about the published ECE of its method.** Each one's mean over the three sets "
    f"is within {lead['ece'].abs().max():.1f} points of the paper's, and far below TPT's published {tpt:.1f}, "
    "though no fixed prompt's is as low as zero-shot's. For C-TPT, O-TPT and UC-TPT, the fixed prompt's accuracy is "
    f"{lost.min():.1f} to {lost.max():.1f} points below the published one, mostly on EuroSAT."
)

same, fixed_sets = {printed: 0, repaired: 0}, fixed.each()
for name, one in sets.items():
    (alone,) = fixed_sets[name].scores("uc-tpt")
    for row in same:
        (full,) = one.scores(row)
        assert list(full.paths) == list(alone.paths)
        same[row] += (full.probabilities.argmax(1) == alone.probabilities.argmax(1)).sum()
assert same[printed] == complete.images
assert (both("uc-tpt", "ece").loc["ours", list(sets)] - ece.loc[printed]).abs().max() < 0.05
study.finding(
    "**The one version of UC-TPT that matches the published ECE on both sets acts as its fixed prompt does.** With the appendix's "
    f"regulariser as printed, the whole method gives the fixed prompt's answer for every one of the {complete.images:,} images of Flowers102 and Caltech101. Even with our repairs it does so for "
    f"{same[repaired] / complete.images:.0%}. So the paper's ECE on these sets can be had without the crops, the uncertainties or the gate. We cannot tell whether the authors "
    "ran this version: their [Table 5](12_ablating_the_loss.ipynb#table-5) gives the gate a large effect, which it could not have here."
)

# %% [markdown]
# ### Does the decoder cancel out?
#
# The paper's claims compare two methods on the same images, so a change of decoder would be harmless if it moved both alike.
# To find out, we ran the fixed prompts with both decoders. The table gives how far each one's difference from zero-shot moves
# when libjpeg 9 replaces pip's decoder. If the decoder cancelled out, every cell would be zero.


# %% tags=["hide-input"]
def moved_by_decoder(method, metric):
    """On each set, a fixed prompt's difference from zero-shot: with libjpeg 9, minus with pip's."""
    theirs = decoded.each()
    return {
        name: theirs[name].interval(method, metric, "zero-shot").value
        - ours.interval(method, metric, "zero-shot").value
        for name, ours in fixed.each().items()
    }


moved = pd.concat(
    {
        heading: pd.DataFrame({method: moved_by_decoder(method, metric) for method in tuned}).T
        for heading, metric in {"Accuracy": "accuracy", "ECE": "ece"}.items()
    }
)
caption = f"What the decoder does to each method's fixed prompt, in points. {both_sources}"
show(moved.rename({"uc-tpt": "uc-tpt, appendix"}), caption)

most = moved.abs().max()
(with_pip,) = fixed_sets["eurosat"].scores("zero-shot")
assert list(with_pip.paths) == list(all_with_libjpeg_9.paths)
changed = (with_pip.probabilities.argmax(1) != all_with_libjpeg_9.probabilities.argmax(1)).mean()
assert (round(most.flowers102, 1), round(most.caltech101, 1)) == (0.4, 0.8)  # as on the front page
assert most.flowers102 < 0.5 < SEED_MARGIN < most.caltech101 < 1 and round(most.eurosat) == 3
assert ece_off.flowers102["uc-tpt"] > 4 * most.flowers102
study.finding(
    f"**On EuroSAT it does not.** There the decoder changes {changed:.0%} of zero-shot's answers, and moves a difference by up to "
    f"{moved.eurosat.Accuracy.abs().max():.1f} points of accuracy and {moved.eurosat.ECE.abs().max():.1f} of ECE. So a tuned method's published lead on EuroSAT may "
    f"also depend on the decoder. The largest move on Caltech101 is {most.caltech101:.1f} points. On Flowers102 it is "
    f"{most.flowers102:.1f}, so the decoder is unlikely to explain why UC-TPT's ECE there is {ece_off.flowers102['uc-tpt']:.1f} points above the paper's. "
    "But on those two sets we have run the tuned methods with pip's decoder alone."
)

short = published_lead(decoded)
still_lost = short["accuracy"].drop("a-tpt")
assert short["ece"].abs().max() < 1.1 and still_lost.between(0.5, 2.5).all()
assert short["accuracy"]["a-tpt"] < 0
assert min(fixed_rows, key=lambda row: decoded.interval(row, "ece").value) == "zero-shot"
study.finding(
    f"As means over the three sets, the fixed prompts do about as well with libjpeg 9. Each one's ECE is within {short['ece'].abs().max():.1f} points "
    f"of its method's published ECE, and those of C-TPT, O-TPT and UC-TPT are {still_lost.min():.1f} to {still_lost.max():.1f} points less accurate than published."
)

# %% [markdown]
# ### What labels would achieve
#
# With labelled images, the usual cure is to divide all logits by one *temperature*, which changes no answer. No
# method here may use labels, so this is only a yardstick. Each image gets a temperature fitted on other images.

# %% tags=["hide-input"]
cooled = Results(fixed.runs, {"zero-shot": "zero-shot"})
assert cooled.add_oracle() is None
table = pd.DataFrame(
    {
        name: {cooled.label(row): one.interval(row, "ece").value for row in cooled.rows}
        for name, one in cooled.each().items()
    }
)
show(table.assign(Mean=table.mean(axis=1)), f"ECE in percent. {cooled.source}")

before, after = table.to_numpy()
assert (after < before).tolist() == [False, True, True]
(flowers,) = fixed.each()["flowers102"].scores("zero-shot")
truth = flowers.probabilities[range(len(flowers)), flowers.labels]
assert 0.05 < (truth < 0.001).mean() < 0.1
study.finding(
    "Even labels do not always help. The temperature is fitted for the best NLL, and on Flowers102 CLIP "
    f"gives {(truth < 0.001).mean():.0%} of the true classes a probability below 0.001. Softening those few "
    "leaves it too unsure of all the rest, so the ECE rises."
)

# %% [markdown]
# ## Accuracy and calibration
#
# The paper's claims are about means over its sets. Apart from Flowers102 and Caltech101 with ViT-B/16, we have run the tuned
# methods only on subsets. Most are too small to resolve a difference in ECE, and there we give the confidence and the NLL in its place.
#
# ### Table 1
#
# Accuracy and ECE with CLIP ViT-B/16. [Methods and options](../book/methods.md) defines the rows that are not in the paper's table.
# The first tables include our sample of EuroSAT, but the verdicts below them rest on the complete sets alone.

# %% tags=["hide-input"]
study.beside_zero_shot(vit)
study.published("uc-tpt-table-01", "accuracy and ECE in percent, with CLIP ViT-B/16")
study.published("a-tpt-fine-grained", "ECE in percent", ["ece"])
caption = f"In percent. Published: Table 1. {vit.source} {INTERVALS}"
show(table_1.beside(vit).dropna(), caption, fold="Ours beside Table 1, by dataset")
study.claims("Table 1")

# %% [markdown]
# ### Table 2
#
# The averages with CLIP RN50. They are not quite those of Table 10: A-TPT's ECE is 7.54 here and 4.99
# there ([Do the published tables agree?](16_published.ipynb)).

# %% tags=["hide-input"]
study.beside_zero_shot(study.clip("main", "RN50"))
study.published("uc-tpt-table-02", "averages in percent, with CLIP RN50")
study.claims("Table 2")

# %% [markdown]
# ### Table 10
#
# The same by dataset.

# %% tags=["hide-input"]
rn50 = study.clip("main", "RN50")
table = table_10.beside(rn50).dropna()
caption = f"In percent. Published: Table 10. {rn50.source} {INTERVALS}"
show(table, caption, fold="Ours beside Table 10, by dataset")
study.published("uc-tpt-table-10", "accuracy and ECE in percent, with CLIP RN50")
study.claims("Table 10")

# %% [markdown]
# ### Table 7
#
# Other measures of calibration. The paper's Figure 1a draws the same comparison.

# %% tags=["hide-input"]
study.claims("Table 7")
study.published("uc-tpt-table-07", "six metrics, with CLIP ViT-B/16")
table = vit.table(["ece", "debiased", "sce", "classwise_sce", "mce", "ace", "brier", "nll"])
show(table, f"Means over the sets. {vit.source} {INTERVALS}", fold="Every metric, ours")

# %% [markdown]
# On the complete sets we can again put the figures side by side.

# %% tags=["hide-input"]
cells = published("uc-tpt-table-07", study.published_folder)
versions = {"c-tpt": ["c-tpt"], "o-tpt": ["o-tpt"], "a-tpt": ["a-tpt", "a-tpt-released"]}
for name, one in sets.items():
    theirs = cells[cells.dataset == name].pivot(index="method", columns="metric", values="value")
    theirs = theirs[["nll", "brier", "ece", "ace", "sce", "mce"]]
    table = {}
    for method, rows in (versions | {"uc-tpt": READINGS}).items():
        table[f"Published: {method}"] = theirs.loc[method]
        for row in rows:
            table[f"Ours: {row}"] = pd.Series({m: one.interval(row, m).value for m in theirs})
    table = pd.DataFrame(table).T
    caption = f"Beside the paper's Table 7. {one.source}"
    show(table.rename(columns=HEADINGS), caption, fold=f"Ours beside Table 7, on {written(name)}")

    assert max(abs(table.nll[f"Ours: {m}"] - theirs.nll[m]) for m in versions) < 0.02
    assert theirs.nll["uc-tpt"] < theirs.nll["o-tpt"]
    distance = (table - theirs.loc["a-tpt"]).abs().drop(columns=["nll", "ece"])
    assert (distance.loc["Ours: a-tpt"] < distance.loc["Ours: a-tpt-released"]).all()

assert {sets["flowers102"].direction(row, "nll", "o-tpt") for row in READINGS} == {"higher"}
against_o_tpt = [sets["caltech101"].direction(row, "nll", "o-tpt") for row in READINGS]
assert against_o_tpt == ["higher", "higher", "unresolved", "lower"]
study.finding(
    "On both sets, our NLL is within 0.02 of the paper's for all three rivals. The paper gives UC-TPT a better NLL than O-TPT on both. "
    "We find all four versions worse than O-TPT on Flowers102, and only the appendix's as printed better on Caltech101. "
    "A-TPT's Brier score, ACE, SCE and MCE in this table fit the sign that its authors describe, though its figures in Table 1 fit "
    "the released sign. The paper [may have mixed two runs](16_published.ipynb) of it."
)

# %% [markdown]
# ## Reliability
#
# ### Figure 8
#
# The images are sorted into bins by confidence. Each bar is the accuracy in one bin, under the number of its
# images. Where it stays below the bin's dash, the method is more confident than it is right. Here and in
# Figure 4a every image counts once, so a set with more images counts for more. The tables weigh the sets equally.

# %% tags=["hide-input"]
methods = ["zero-shot", "tpt", "a-tpt", "o-tpt", "c-tpt", "uc-tpt"]
figure, axes = plots.panels(3, 2, height=2.3, sharex=True, sharey=True)
for axis, method in zip(axes.flat, methods, strict=True):
    frame = vit.frame(method)
    plots.reliability(axis, frame.confidence, frame.correct, method)
    axis.label_outer()
draw(
    figure,
    f"Reliability over all the sets, with 95% intervals. {vit.source}",
    "Plots of accuracy against confidence, each beside the diagonal of perfect calibration.",
)
study.claims("Figure 8")

more = {name: one.interval("uc-tpt", "gap", "o-tpt") for name, one in stored.each().items()}
assert more["eurosat"].high < 0 < more["caltech101"].low < more["flowers102"].low
without = Results(sets["flowers102"].runs + sample.runs, stored.rows)
assert stored.direction("uc-tpt", "gap", "o-tpt") == "higher"
assert without.direction("uc-tpt", "gap", "o-tpt") == "higher"
study.finding(
    f"The sets disagree. UC-TPT is {more['flowers102'].value:.1f} points more overconfident than O-TPT on Flowers102, and {-more['eurosat'].value:.1f} less on EuroSAT. "
    f"Caltech101 counts against it by {more['caltech101'].value:.1f}, although both methods are too unsure there, so that more confidence is a gain. "
    "The verdict is the same without Caltech101, since Flowers102 outweighs EuroSAT."
)

# %% [markdown]
# ### Section 4
#
# Figure 8 has only A-TPT, O-TPT and UC-TPT. The paper makes its case against TPT in words, in its introduction and its Section 4:
# TPT's step makes the model overconfident, and UC-TPT curbs that.

# %% tags=["hide-input"]
study.claims("Section 4")

# %% [markdown]
# ### Figure 14
#
# Figure 8's plots again, on single sets. The paper shows Pets ([Parkhi et al., 2012](../book/references.bib "parkhi2012")), Aircraft and DTD. On Pets it claims
# less overconfidence among the low confidences, and not a lower ECE: its Table 1 has O-TPT ahead there. We have too few
# images to single those out, so we take the overconfidence over all of them. Our Pets images come from that
# set's training split.

# %% tags=["hide-input"]
pets = study.clip("pets")
figure, axes = plots.panels(3, height=2.3, sharex=True, sharey=True)
for axis, method in zip(axes, ["a-tpt", "o-tpt", "uc-tpt"], strict=True):
    frame = pets.frame(method)
    plots.reliability(axis, frame.confidence, frame.correct, method)
    axis.label_outer()
draw(
    figure,
    f"Reliability on Pets, with 95% intervals. {pets.source}",
    "Three reliability plots, one for each method.",
)
study.claims("Figure 14")

# %% [markdown]
# ## The confidence of errors
#
# ### Figure 4a
#
# A method that doubts its errors has a curve further up and to the left. The paper shows DTD,
# which we lack, so this is the same picture for our three sets.

# %% tags=["hide-input"]
figure, axis = plots.panels(height=3)
errors = {method: vit.frame(method).query("not correct").confidence for method in methods}
plots.distributions(axis, errors, "Confidence of wrong predictions")
draw(
    figure,
    f"The confidence of errors. {vit.source}",
    "Rising cumulative curves, one for each method.",
)
study.claims("Figure 4a")

# %% [markdown]
# ### Figure 15
#
# The paper shows the same on Aircraft and Caltech101. We compare the mean confidence of each method's own errors.
# Those are not the same images, so this interval is not a paired one.

# %% tags=["hide-input"]
study.claims("Figure 15")

(claim,) = [one for one in CLAIMS if one.item == "Figure 15"]
on_errors = {
    row: claim.level(sets["caltech101"], row) for row in ("uc-tpt", "a-tpt", "a-tpt-released")
}
assert on_errors["uc-tpt"] > on_errors["a-tpt"] > on_errors["a-tpt-released"]
study.finding(
    "We have all of Caltech101, but its errors are few, so the interval stays wide. On these very images, "
    f"UC-TPT's errors have a mean confidence of {on_errors['uc-tpt']:.0f}%. That is above A-TPT's, "
    f"which is {on_errors['a-tpt']:.0f}% as described and {on_errors['a-tpt-released']:.0f}% with the released sign."
)

# %% [markdown]
# ### Table 6
#
# A *confident error* is a wrong answer to which zero-shot gives a confidence above 0.8. The paper asks what
# each method's step does to those. The stored records have all of them in EuroSAT's test set.
# [What decides the step?](15_what_holds.ipynb) finds which part of UC-TPT is at work.

# %% tags=["hide-input"]
study.claims("Table 6")
study.published("uc-tpt-table-06", "confident errors")
confident = study.clip("confident-errors")
errors = {method: confident.confident_errors(method) for method in ("o-tpt", "a-tpt", "uc-tpt")}
table = {m: {c.capitalize(): mean_text(one[c]) for c in one} for m, one in errors.items()}
show(pd.DataFrame(table).T, f"EuroSAT's confident errors. {confident.source} {INTERVALS}")

# %% [markdown]
# ## Accuracy against ECE
#
# The best place is the upper left. As in the A-TPT slides, a dotted line joins the methods that no other beats on both counts.
# We draw only the complete sets, if there are any, since on a sample the order of the ECEs is mostly chance.


# %% tags=["hide-input"]
def accuracy_and_ece(results):
    """A row for each method, and for each version of UC-TPT."""
    rows = [row for row in results.rows if row in (*uctpt.METHODS, *READINGS)]
    points = {row: results.estimate(row, "accuracy") | results.estimate(row, "ece") for row in rows}
    return pd.DataFrame(points).T


figure, axis = plots.panels(height=5.6)
drawn = vit.on_complete_sets() or vit
plots.pareto(axis, accuracy_and_ece(drawn))
draw(
    figure,
    f"Accuracy against ECE, in percent. {drawn.source}",
    "A scatter of methods by ECE and accuracy, with a dotted line through the unbeaten ones.",
)

# %% tags=["hide-input"]
points = accuracy_and_ece(complete)
assert points.accuracy["o-tpt"] > points.accuracy[READINGS].max()
assert points.ece["o-tpt"] < points.ece[[*main_text, repaired]].min()
assert abs(points.ece[printed] - points.ece["o-tpt"]) < 0.1
assert points.ece.idxmin() == "regulariser-only"
assert points.ece["zero-shot"] - points.ece.min() < SEED_MARGIN
study.finding(
    "As a mean over the two sets, O-TPT is more accurate than all four versions of UC-TPT, and has a lower ECE than three. "
    f"The fourth, the appendix's as printed, has about O-TPT's ECE and is {points.accuracy['o-tpt'] - points.accuracy[printed]:.1f} points less accurate. "
    f"The lowest ECE of all belongs to O-TPT's fixed prompt, but it is only {points.ece['zero-shot'] - points.ece.min():.1f} points below zero-shot's."
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
is_near = ece_off.loc[READINGS].abs() <= SEED_MARGIN
assert not stored.is_complete
assert is_near.all(axis=1).tolist() == [False, False, False, True]
study.finding(
    "**UC-TPT has the lowest ECE on Caltech101, as published. But it is far above its published ECE on Flowers102, which costs it its lead as a mean over the two.** That mean is "
    f"{mean_ece['uc-tpt']:.1f}, against {mean_ece['o-tpt']:.1f} for O-TPT and {mean_ece['zero-shot']:.1f} for zero-shot. Other readings of the paper put it between "
    f"{mean_ece[READINGS].min():.1f} and {mean_ece[READINGS].max():.1f}. It matches the published ECE on both sets only in a version whose answers do not depend on the gate. "
    f"On our {sample.images:,} images of EuroSAT it is ahead of O-TPT, by enough to draw level over the three sets."
)

over = {m: stored.interval(m, "gap", "zero-shot").value for m in ("tpt", "uc-tpt")}
lost = {
    name: -one.interval("uc-tpt", "accuracy", "zero-shot").value
    for name, one in stored.each().items()
}
assert 0.3 < over["uc-tpt"] / over["tpt"] < 0.4 and max(lost, key=lost.get) == "flowers102"
assert stored.direction("uc-tpt", "accuracy", "zero-shot") == "lower"
assert stored.direction("uc-tpt", "nll", "zero-shot") == "higher"
assert study.stored.clip("main", "RN50").interval("uc-tpt", "accuracy", "zero-shot").value > 0
study.finding(
    "**UC-TPT removes about two thirds of the overconfidence that TPT adds, and costs accuracy.** Over the three sets it is "
    f"{-stored.interval('uc-tpt', 'accuracy', 'zero-shot').value:.1f} points less accurate than zero-shot, with the largest loss on Flowers102, and "
    "its NLL is worse. With ViT-B/16 that loss of accuracy is beyond chance, but our small sample with RN50 shows a gain."
)

# %% [markdown]
# ## Limits
#
# Two complete sets are not the paper's ten, and we ran each with one seed. A fixed prompt only stands in for its method. Among four versions of UC-TPT, one may come near the paper by chance.
# The intervals are
# not corrected for the many comparisons on this page. Our samples take the classes in turn, so a large class
# counts for less in them than in the complete set.

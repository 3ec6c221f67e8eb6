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
import pandas as pd

import uctpt_core as uctpt
from uctpt_book import plots
from uctpt_book.agreement import PublishedFigures
from uctpt_book.claims import CLAIMS
from uctpt_book.display import draw, show
from uctpt_book.headline import READINGS, ROWS, side_by_side
from uctpt_book.means import mean_text
from uctpt_book.names import processors, written
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, Study
from uctpt_book.verdicts import SEED_MARGIN
from uctpt_core.report.tables import HEADINGS

study = Study(profile)
study.record("main", "pets", "confident-errors")
vit = study.clip("main")
table_1 = PublishedFigures("ViT-B-16", study.published_folder)
table_10 = PublishedFigures("RN50", study.published_folder)

# %% [markdown]
# ## On complete test sets
#
# On a complete test set we have the paper's own images, and can put its figures and ours side by side.
# With ViT-B/16, we ran every method on all three sets in full.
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
complete = study.stored.clip("main")
sets = complete.each()
assert complete.is_complete and list(sets) == ["flowers102", "caltech101", "eurosat"]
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
worst_accuracy = accuracy_off.loc[rivals].abs()
other_eces = ece_off.loc[[*rivals, "r-tpt"]].stack().drop(("tpt", "eurosat")).abs()
assert worst_accuracy.max(axis=None) < SEED_MARGIN < accuracy_off.loc["r-tpt"].abs().min()
assert (accuracy_off.loc["r-tpt"] > 0).tolist() == [True, True, False]
assert other_eces.max() < SEED_MARGIN < -ece_off.eurosat["tpt"] < 1
from_untuned = [
    abs(theirs.figure("r-tpt", name, "accuracy") - ours[name]["Accuracy", "libjpeg 9"])
    for theirs, ours in ((table_1, plain), (table_10, light))
    for name in fixed.each()
]
assert max(from_untuned) < 0.05
study.finding(
    "**The rivals reproduce, with one near miss.** On all three sets, for TPT, C-TPT, O-TPT and A-TPT with its released sign, our accuracy is within "
    f"{worst_accuracy.max(axis=None):.1f} points of the paper's. Their ECEs, and R-TPT's, are within {other_eces.max():.1f}, except that TPT's on EuroSAT is "
    f"{-ece_off.eurosat['tpt']:.1f} below the published one, just outside our margin of {SEED_MARGIN}. "
    f"R-TPT's accuracy is another matter: ours is above the published one on two sets, and {-accuracy_off.eurosat['r-tpt']:.1f} points below it on EuroSAT. "
    "The published one is very likely the accuracy before tuning, which R-TPT's script prints first. "
    "On all three sets and with both models, it is within 0.05 points of our zero-shot accuracy with libjpeg 9."
)

main_text, (repaired, printed) = READINGS[:2], READINGS[2:]
on_flowers, on_caltech, on_eurosat = ece.flowers102, ece.caltech101, ece.eurosat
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

our_lead, their_lead = (table.loc["o-tpt"] - table.loc["uc-tpt"] for table in (ece, their_ece))
assert SEED_MARGIN < our_lead.eurosat < their_lead.eurosat - SEED_MARGIN
assert on_eurosat[READINGS].between(on_eurosat["zero-shot"], on_eurosat["o-tpt"]).all()
assert their_ece.eurosat["zero-shot"] < their_ece.eurosat["uc-tpt"]
assert ece_off.eurosat[READINGS].min() > SEED_MARGIN
below_untuned = accuracy.eurosat["zero-shot"] - accuracy.eurosat
assert below_untuned[[repaired, printed]].between(0, 1).all() and below_untuned[main_text].min() > 2
assert their_accuracy.eurosat["uc-tpt"] > their_accuracy.eurosat["zero-shot"]
study.finding(
    f"**On EuroSAT, UC-TPT has a lower ECE than O-TPT, but by less than published.** Its lead is {our_lead.eurosat:.1f} points, where the paper has {their_lead.eurosat:.1f}. "
    "All four versions have an ECE between zero-shot's and O-TPT's, as the paper's has. "
    f"But the paper's is more accurate than zero-shot, and ours are less so: the main text's by over two points, and the appendix's by under one. "
    f"The main text's, repaired, is {ece_off.eurosat['uc-tpt']:.1f} points above the published ECE "
    f"and {-accuracy_off.eurosat['uc-tpt']:.1f} below the published accuracy. The appendix's as printed is {ece_off.eurosat[printed]:.1f} above and {-accuracy_off.eurosat[printed]:.1f} below."
)

# %% [markdown]
# ### The main claim
#
# The paper's Table 1 gives UC-TPT the lowest ECE as a mean over its ten sets, and also as a mean over these three.
# The table below subtracts each rival's mean ECE from UC-TPT's, so a negative figure favours UC-TPT.
# A-TPT has its released sign here, since that is the one that Table 1 fits.

# %% tags=["hide-input"]
mean_ece, their_mean = ece.mean(axis=1), their_ece.mean(axis=1)
others = ["zero-shot", "tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt-released"]
ahead = {"Published": their_mean["uc-tpt"] - their_mean[others]}
ahead = pd.DataFrame(ahead | {row: mean_ece[row] - mean_ece[others] for row in READINGS}).T
show(ahead, f"UC-TPT's ECE minus each rival's, in points. {complete.source}")

over_o_tpt = -ahead["o-tpt"]
assert their_mean.idxmin() == "uc-tpt"
assert over_o_tpt[READINGS].max() < over_o_tpt["Published"] - SEED_MARGIN
assert over_o_tpt["uc-tpt-literal"] < 0 < over_o_tpt["uc-tpt"] < SEED_MARGIN
over_a_tpt = -ahead["a-tpt-released"]
assert over_a_tpt["uc-tpt"] < 0 and over_a_tpt[READINGS].max() < SEED_MARGIN
assert over_o_tpt[[repaired, printed]].min() > SEED_MARGIN
assert ahead.loc[READINGS, ["tpt", "r-tpt"]].max(axis=None) < -SEED_MARGIN
study.finding(
    f"**No version has the published lead over O-TPT.** The paper has UC-TPT {over_o_tpt['Published']:.1f} points ahead. "
    f"The main text's, repaired, is {over_o_tpt['uc-tpt']:.1f} ahead, and as printed {-over_o_tpt['uc-tpt-literal']:.1f} behind; our margin for the seed is {SEED_MARGIN}. "
    f"The appendix's are ahead, by {over_o_tpt[repaired]:.1f} points when repaired and {over_o_tpt[printed]:.1f} as printed. "
    f"The paper also has UC-TPT {over_a_tpt['Published']:.1f} points ahead of A-TPT. Ours is {-over_a_tpt['uc-tpt']:.1f} behind it, and no version leads it by more than the margin. "
    "All four are well ahead of TPT and R-TPT."
)

behind = ahead["zero-shot"]
assert mean_ece.idxmin() == "zero-shot"
assert abs(behind["Published"]) < SEED_MARGIN < behind[READINGS].min()
study.finding(
    "**Zero-shot has a lower mean ECE than any of these methods.** The paper has UC-TPT about level with it on these sets. "
    f"Our four versions trail it by {behind[READINGS].min():.1f} to {behind[READINGS].max():.1f} points."
)

cells = published("uc-tpt-table-01", study.published_folder).query("metric == 'ece'")
rest = cells[~cells.dataset.isin(["average", *sets])].groupby("method").value
assert set(rest.size()) == {7}
other_seven = rest.sum().reindex(ROWS.values()).to_numpy()
over_ten, their_ten = ((table.sum(axis=1) + other_seven) / 10 for table in (ece, their_ece))
kept, claimed = (means[others].min() - means["uc-tpt"] for means in (over_ten, their_ten))
assert 0.4 < kept / claimed < 0.6
assert over_ten[["uc-tpt", "zero-shot"]].round(1).tolist() == [3.9, 4.5]  # as on the front page
study.finding(
    "This does not refute the claim about ten sets. If the other seven are as published, UC-TPT still has the lowest mean ECE: "
    f"{over_ten['uc-tpt']:.1f}, against {over_ten['zero-shot']:.1f} for zero-shot and {over_ten['o-tpt']:.1f} for O-TPT. That is about half of its published lead. We have not run those seven."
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

# %% [markdown]
# We can also hold each fixed prompt against our own run of its method, with the same decoder on each set.

# %% tags=["hide-input"]
fixed_sets, decoded_sets = fixed.each(), decoded.each()
matched_sets = fixed_sets | {"eurosat": decoded_sets["eurosat"]}
matched = Results([run for one in matched_sets.values() for run in one.runs], fixed_rows)
# Each row of the whole methods, and its fixed prompt.
prompts = {"c-tpt": "c-tpt", "o-tpt": "o-tpt", "a-tpt-released": "a-tpt"}
prompts |= {repaired: "uc-tpt", printed: "uc-tpt"}
table = pd.DataFrame(index=list(prompts))
for metric, heading, by_set in (("accuracy", "Accuracy", accuracy), ("ece", "ECE", ece)):
    table[f"{heading}, method"] = by_set.mean(axis=1)
    table[f"{heading}, fixed"] = [matched.interval(row, metric).value for row in prompts.values()]
show(
    table,
    f"Means over the three sets, in percent. {complete.source} The fixed prompts ran in float32 on {processors(matched.runs)}.",
)

gained = table["Accuracy, method"] - table["Accuracy, fixed"]
added = table["ECE, method"] - table["ECE, fixed"]
assert gained[["c-tpt", "o-tpt"]].min() > SEED_MARGIN > gained.drop(["c-tpt", "o-tpt"]).abs().max()
assert added.min() > -SEED_MARGIN
a_tpt_gains = accuracy.loc["a-tpt-released"] - both("a-tpt", "accuracy", matched).loc["ours"]
assert (a_tpt_gains[list(sets)] > 0).tolist() == [True, True, False]
study.finding(
    f"**As a mean over the sets, tuning on the crops makes C-TPT and O-TPT more accurate, and no method clearly better calibrated.** "
    f"C-TPT gains {gained['c-tpt']:.1f} points on its fixed prompt, and O-TPT {gained['o-tpt']:.1f}. "
    f"The other three move by less than our margin of {SEED_MARGIN}, though for A-TPT that is because a loss on one set cancels gains on the others."
)

same = {printed: 0, repaired: 0}
for name, one in sets.items():
    (alone,) = matched_sets[name].scores("uc-tpt")
    for row in same:
        (full,) = one.scores(row)
        assert list(full.paths) == list(alone.paths)
        same[row] += (full.probabilities.argmax(1) == alone.probabilities.argmax(1)).sum()
assert same[printed] == complete.images - 1 and same[repaired] > 0.9 * complete.images
assert (
    both("uc-tpt", "ece", matched).loc["ours", list(sets)] - ece.loc[printed]
).abs().max() < 0.05
study.finding(
    "**The version of UC-TPT that has the published ECE on Flowers102 and Caltech101 acts as its fixed prompt does.** With the appendix's "
    f"regulariser as printed, the whole method gives the fixed prompt's answer for all but one of the {complete.images:,} images. Even with our repairs it does so for "
    f"{same[repaired] / complete.images:.0%}. So the paper's ECE on those two sets can be had without the crops, the uncertainties or the gate. We cannot tell whether the authors "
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
    return {
        name: decoded_sets[name].interval(method, metric, "zero-shot").value
        - ours.interval(method, metric, "zero-shot").value
        for name, ours in fixed_sets.items()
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
(with_libjpeg,) = decoded_sets["eurosat"].scores("zero-shot")
assert list(with_pip.paths) == list(with_libjpeg.paths)
changed = (with_pip.probabilities.argmax(1) != with_libjpeg.probabilities.argmax(1)).mean()
assert (round(most.flowers102, 1), round(most.caltech101, 1)) == (0.4, 0.8)  # as in the findings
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
# The paper's claims are about means over its sets. With RN50, and on Pets, we have run the tuned
# methods only on subsets. Most are too small to resolve a difference in ECE, and there we give the confidence and the NLL in its place.
#
# ### Table 1
#
# Accuracy and ECE with CLIP ViT-B/16. [Methods and options](../book/methods.md) defines the rows that are not in the paper's table.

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
assert {sets["eurosat"].direction(row, "nll", "o-tpt") for row in READINGS} == {"lower"}
study.finding(
    "On each set, our NLL is within 0.02 of the paper's for all three rivals. The paper gives UC-TPT a better NLL than O-TPT on all three sets. "
    "We find all four versions better than O-TPT on EuroSAT, all four worse on Flowers102, and only the appendix's as printed better on Caltech101. "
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

more = {name: one.interval("uc-tpt", "gap", "o-tpt") for name, one in sets.items()}
assert more["eurosat"].high < 0 < more["caltech101"].low < more["flowers102"].low
without = Results(sets["flowers102"].runs + sets["eurosat"].runs, complete.rows)
assert complete.direction("uc-tpt", "gap", "o-tpt") == "higher"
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
# We draw only complete sets, if there are any, since on a sample the order of the ECEs is mostly chance.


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
assert points.accuracy["o-tpt"] > points.accuracy[READINGS].max() + SEED_MARGIN
assert abs(points.accuracy["zero-shot"] - points.accuracy[READINGS].max()) < SEED_MARGIN
assert points.ece["zero-shot"] < points.ece[[*READINGS, "o-tpt"]].min()
cots = points.loc["cots"] - points.loc["zero-shot"]
assert points.accuracy["cots"] > points.accuracy["o-tpt"]
assert 0 < cots.ece < SEED_MARGIN < points.ece[READINGS].min() - points.ece["zero-shot"]
study.finding(
    "As a mean over the three sets, zero-shot has a lower ECE than all four versions of UC-TPT, and is about as accurate as the best of them. "
    f"O-TPT is {points.accuracy['o-tpt'] - points.accuracy['zero-shot']:.1f} points more accurate than zero-shot, "
    f"but its ECE is {points.ece['o-tpt'] - points.ece['zero-shot']:.1f} higher. "
    "[CoTS](15_what_holds.ipynb#other-rivals), which the paper leaves out, makes a better trade: "
    f"it gains {cots.accuracy:.1f} points of accuracy on zero-shot, for only {cots.ece:.1f} more ECE."
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
assert our_lead.flowers102 < -SEED_MARGIN and our_lead.drop("flowers102").min() > SEED_MARGIN
assert (our_lead < their_lead).all()
assert (ece_off.loc[READINGS].abs() <= SEED_MARGIN).sum(axis=1).tolist() == [1, 0, 1, 2]
study.finding(
    "**UC-TPT has a lower ECE than O-TPT on Caltech101 and EuroSAT, though by less than published. But it is far above its published ECE on Flowers102, so over the three sets the two are about level.** Its mean ECE is "
    f"{mean_ece['uc-tpt']:.1f}, against {mean_ece['o-tpt']:.1f} for O-TPT and {mean_ece['zero-shot']:.1f} for zero-shot. The four readings of the paper put it between "
    f"{mean_ece[READINGS].min():.1f} and {mean_ece[READINGS].max():.1f}, where the paper has {their_mean['uc-tpt']:.1f}. "
    "Only one matches the published ECE on two sets of the three, and it gives nearly the same answers without the gate."
)

over = {m: complete.interval(m, "gap", "zero-shot").value for m in ("tpt", "uc-tpt")}
lost = accuracy.loc["zero-shot"] - accuracy.loc["uc-tpt"]
assert 0.3 < over["uc-tpt"] / over["tpt"] < 0.4 and lost.min() > 0
assert complete.direction("uc-tpt", "accuracy", "zero-shot") == "lower"
assert complete.direction("uc-tpt", "nll", "zero-shot") == "higher"
assert study.stored.clip("main", "RN50").interval("uc-tpt", "accuracy", "zero-shot").value > 0
study.finding(
    "**UC-TPT removes about two thirds of the overconfidence that TPT adds, and costs accuracy.** It is less accurate than zero-shot on each set, "
    f"by {lost.mean():.1f} points on average, and its mean NLL is worse. "
    "With ViT-B/16 that mean loss of accuracy is beyond chance, but our small sample with RN50 shows a gain."
)

# %% [markdown]
# ## Limits
#
# Three complete sets are not the paper's ten, and we ran each with one seed. On Flowers102 and Caltech101 the tuned methods had pip's decoder, which is probably not the paper's.
# Among four versions of UC-TPT, one may come near the paper by chance.
# The intervals are
# not corrected for the many comparisons on this page. Our samples for RN50 and Pets take the classes in turn, so a large class
# counts for less in them than in the complete set.

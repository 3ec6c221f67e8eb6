# %% [markdown]
# # SigLIP, the later rivals, and our reading
#
# SigLIP ([Zhai et al., 2023](../book/references.bib "zhai2023")) is a contrastive ViT-B/16 like the paper's CLIP, and the CoTS paper
# ([Liang et al., 2026](../book/references.bib "liang2026")) publishes TPT and its rivals on it. That lets us ask three things. Do our
# figures match someone else's? Does UC-TPT do anything that one temperature does not? And is our
# reading of UC-TPT the authors'? We put the last two to CLIP itself as well, which is `ViT-B-16` below.
#
# Every run here has 64 views, float32 and the paper's settings. Nothing was tuned on these labels.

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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
import pandas as pd

from uctpt_book.agreement import PublishedFigures
from uctpt_book.display import say, show
from uctpt_book.findings import effect, overconfidence, sample
from uctpt_book.means import mean_text
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.study import GAP, INTERVALS, Study

study = Study(profile)
study.record("zero-shot", "eurosat", "confident-errors", "full-jacobian")
levels = PublishedFigures("siglip", study.published_folder)
changes = PublishedFigures(
    "siglip", study.published_folder, "zero-shot", ("accuracy", "confidence")
)

# %% [markdown]
# ## Do our figures match the published ones?
#
# ### Zero-shot
#
# The last two sets are breast ultrasound ([Al-Dhabyani et al., 2020](../book/references.bib "aldhabyani2020")) and photographs of the retina
# ([Koleilat et al., 2025](../book/references.bib "koleilat2025")). Before them stand the sets of the other chapters, and Flowers102 ([Nilsback and Zisserman, 2008](../book/references.bib "nilsback2008")).

# %% tags=["hide-input"]
for results in levels.of_this_model(study.results("zero-shot")):
    table = levels.beside(results)
    table["ECE floor"] = [f"{one.floor('zero-shot'):.1f}" for one in results.each().values()]
    show(table, f"Zero-shot, in percent. Published: CoTS's Table 12. {results.source} {INTERVALS}")
    say(levels.agreement(results))
study.published("cots-table-12", "accuracy and ECE in percent, with SigLIP ViT-B/16")

# %% [markdown]
# Our Pets images come from that set's training split, and the published ones from its test split. On
# CIFAR-10, open_clip lists an accuracy of 92.3 for this model, far above ours. Our images are JPEG
# copies of about 900 bytes each, and transformers' own pipeline gives our answers on them, which a
# test checks. So the fault is not in this code. Compression can do this much harm: a second test
# shrinks 30 Caltech101 images to CIFAR's size, and the same JPEG settings then cost SigLIP at least
# 20 points on them. We have not had CIFAR's originals, to show it there.
#
# ### Every method on EuroSAT

# %% tags=["hide-input"]
eurosat = study.results("eurosat")
for results in levels.of_this_model(eurosat):
    caption = "In percent. Published: CoTS's Table 12, on all 8,100 images."
    show(levels.beside(results), f"{caption} {results.source} {INTERVALS}")
    say(
        f"{levels.agreement(results)} On this many images, perfect calibration would show an ECE "
        f"of {results.floor('zero-shot'):.1f}."
    )

# %% [markdown]
# Those intervals are wide. Paired differences in confidence are a far sharper test. CoTS's Table 12
# does not list them, but implies them: where every bin is overconfident, the mean confidence is
# the accuracy plus the ECE. That holds for zero-shot SigLIP on our 1,000 EuroSAT images. For a method
# with underconfident bins, the implied confidence is too high.

# %% tags=["hide-input"]
for results in levels.of_this_model(eurosat):
    source = f"{results.source} {INTERVALS}"
    caption = "Each method minus zero-shot, in points. Published and implied: CoTS's Table 12."
    show(changes.beside(results).dropna(), f"{caption} {source}")
    table = results.table(("ece", "gap", "confidence", "nll"), against="zero-shot")
    show(table, f"Each method minus zero-shot. {GAP} {source}", fold="Every method and measure")
    say(changes.agreement(results))

# %% [markdown]
# In our `cpu` records, every method moves the confidence in the published direction. But two gaps
# exceed sampling noise, and **both are unexplained**.
#
# - TPT, C-TPT, O-TPT and SaLS add about a third more confidence than the table implies, and CoTS takes
#   about 40% more away. They share TPT's loss and our images, so this may be one gap. A shorter prompt
#   would take a smaller step: we tune all six of SigLIP's tokens for "a photo of a", and CoTS's code
#   tunes four by default. That code, at commit 104997f, runs CLIP only, so we cannot see what its
#   authors did for SigLIP.
# - Our SoC moves the confidence a little, and theirs hardly at all. Its published accuracy equals
#   zero-shot's to two decimals on four of the eleven sets, EuroSAT among them.
#
# ### Every method on Pets
#
# Our `cpu` records have one image of each breed, so only a gross error would show here.

# %% tags=["hide-input"]
for results in levels.of_this_model(study.results("main")):
    if pets := results.each().get("pets"):
        caption = f"In percent. Published: CoTS's Table 12. {pets.source} {INTERVALS}"
        show(levels.beside(pets).dropna(), caption, fold="Accuracy and ECE on Pets")
        say(levels.agreement(pets))

# %% [markdown]
# ## Does UC-TPT do anything that one temperature does not?
#
# First, here is UC-TPT beside the paper's own rivals on EuroSAT alone. That is SigLIP's largest sample,
# and a sharper test than the mean over sets in [Main results](09_main_results.ipynb).

# %% tags=["hide-input"]
for results in levels.of_this_model(eurosat):
    say(overconfidence(results, ["tpt", "o-tpt", "zero-shot"]))

# %% [markdown]
# CoTS takes TPT's step, and then fits one temperature for the image, so that its most confident crops
# are as confident as they were before the step
# ([`matching_temperature`](../uctpt_core/method/predictions.py "uctpt_core.method.predictions.matching_temperature")). It needs no label. E-CoTS also
# averages over those crops. SoC adds a penalty on similar classes to TPT's loss; we have it as CoTS's
# authors implement it. `uc-tpt-cots` is UC-TPT's step, followed by CoTS's temperature.

# %% tags=["hide-input"]
for results in eurosat:
    later = Results(
        results.runs, {m: m for m in ("uc-tpt", "uc-tpt-cots", "e-cots", "soc", "cots")}
    )
    table = later.table(("accuracy", "confidence", "gap", "nll"), against="cots")
    show(table, f"Each method minus CoTS. {results.source} {INTERVALS}")
    say(overconfidence(results, ["cots", "uc-tpt-cots"]))

# %% [markdown]
# ## Is our reading of UC-TPT the authors'?
#
# The paper gives a few figures from inside the method, all on EuroSAT with CLIP. By its Table 6,
# every confident error is softened, from 0.87 to 0.57, under a mean gate of 0.013. By its Appendix F,
# the raw uncertainty is 242.1 ± 3.28 over the views, and 0.38 ± 0.20 once normalised. We hold each
# reading that the text allows against those, on the errors that zero-shot makes above a confidence of
# 0.8. [Methods and options](../book/methods.md) defines the options.

# %% tags=["hide-input"]
UNCERTAINTY = {
    "u_mean": "U: mean",
    "u_std": "U: std",
    "u_norm_mean": "Normalised: mean",
    "u_norm_std": "Normalised: std",
}
APPENDIX_F = ["242.1", "3.28", "0.38", "0.20"]  # as published, in that order
THEIRS = "published, on CLIP"
cells = published("uc-tpt-table-06", study.published_folder)
paper = cells.query("method == 'uc-tpt' and dataset == 'eurosat'").set_index("metric").value
paper_change = paper.confidence_after - paper.confidence_before


def uncertainty_figures(frame):
    """Medians over the images."""
    return [f"{value:,.2f}" for value in frame[list(UNCERTAINTY)].median()]


readings = study.results("confident-errors")
summaries = []
for results in readings:
    printed = paper[["confidence_before", "confidence_after", "softened_percent", "mean_gate"]]
    table6 = {THEIRS: [f"{value:g}" for value in printed]}
    appendix = {THEIRS: APPENDIX_F}
    after = {}
    for row in [row for row in results.rows if row != "zero-shot"]:
        frame, name = results.frame(row), results.label(row)
        before = results.frame("zero-shot").confidence
        table6[name] = [
            f"{before.mean():.2f}",
            mean_text(frame.confidence),
            f"{100 * (frame.confidence < before).mean():.0f}",
            f"{frame.mean_gate.mean():.3f}",
        ]
        if frame.u_mean.notna().all():
            after[name] = frame.confidence.mean(), (frame.confidence < before).mean()
            appendix[name] = uncertainty_figures(frame)
    names = ["Confidence before", "Confidence after", "Softened %", "Mean gate"]
    show(pd.DataFrame(table6, names).T, f"Against Table 6. {results.source} {INTERVALS}")
    show(
        pd.DataFrame(appendix, list(UNCERTAINTY.values())).T,
        f"Against Appendix F: medians over the images. {results.source}",
    )
    summaries.append((results, before, pd.DataFrame(after, ["confidence", "softened"]).T))

# %% [markdown]
# The least uncertain of 64 views always has a gate of 0.525, which alone makes the mean gate 0.008.
# So a mean of 0.013 over the views leaves almost nothing for the other 63, and does not fit the spread
# of Appendix F. It would fit one gate for each image, since 0.013 is the gate at a normalised
# uncertainty of 0.44. Such a gate could only hand more of the step to the regulariser.
#
# Appendix F's figures come from the full Jacobian, and not from one probe. That takes a backward pass
# for each view, so we try it on a few of those errors.

# %% tags=["hide-input"]
for results in study.results("full-jacobian"):
    rows = {THEIRS: [*APPENDIX_F, f"{paper.mean_gate:.3f}", f"{paper_change:+.2f}"]}
    for row in [row for row in results.rows if row != "zero-shot"]:
        frame = results.frame(row)
        change = (frame.confidence - frame.confidence_before).mean()
        rows[row] = [*uncertainty_figures(frame), f"{frame.mean_gate.mean():.3f}", f"{change:+.2f}"]
    show(
        pd.DataFrame(rows, [*UNCERTAINTY.values(), "Mean gate", "Δ confidence"]).T,
        f"The first four are medians over the images, and the last two means. {results.source}",
    )

# %% [markdown]
# In our `cpu` records, on both models, the full Jacobian of the logits comes nearest to Appendix F: its
# raw uncertainty is large and varies little between views, and its normalised spread is near the
# paper's. But its mean gate is still several times the paper's, and the confidence ends where
# `uc-tpt` puts it.
#
# ## Finding

# %% tags=["hide-input"]
for results in levels.of_this_model(eurosat):
    say(
        f"**Do our figures match?** We ran {sample(results)}. {levels.agreement(results)} "
        f"{changes.agreement(results)}"
    )
for results in eurosat:
    confidence, nll = (effect(results, "uc-tpt", name, "cots") for name in ("confidence", "nll"))
    say(
        f"**Does UC-TPT do more than one temperature?** With {sample(results)}, taking it in "
        f"place of CoTS {confidence}, and {nll}."
    )
for results, before, after in summaries:
    change = after.confidence - before.mean()
    nearest = (change - paper_change).abs().idxmin()
    is_near = change[nearest] < paper_change / 2
    verdict = "comes near it" if is_near else "is far from it, so no reading reproduces it"
    say(
        f"**Is our reading the authors'?** With {sample(results)}, all confident errors, our "
        f"`uc-tpt` takes the mean confidence from {before.mean():.2f} to "
        f"{after.confidence['uc-tpt']:.2f} and softens "
        f"{after.softened['uc-tpt']:.0%} of them. The nearest reading is *{nearest}*, which ends at "
        f"{after.confidence[nearest]:.2f} and softens {after.softened[nearest]:.0%}. The paper's "
        f"confidence changes by {paper_change:+.2f}; this one's {change[nearest]:+.2f} {verdict}."
    )

# %% [markdown]
# So the model matters. In our `cpu` records, `uc-tpt` softens CLIP's confident errors, as the paper
# says, though by less. It sharpens SigLIP's.
#
# - On CLIP the nearest row is the method `uc-tpt-tuned-mapper`, whose conditioning acts and is tuned
#   with the prompt. That is the best of 12 readings on six images, and its mean gate is about 20 times
#   the paper's, so it is a lead and no more.
# - On SigLIP it is `uc-tpt-detached`. That drops the regulariser, which the paper keeps, so it shows
#   what softening takes there, and not what the authors ran.
# - Softening on CLIP is not peculiar to UC-TPT: our A-TPT does as much, where the paper's does none.
#
# ## Limits
#
# CoTS's table names no checkpoint and no handling of the prompt; its accuracies fit this model. The
# paper's internal figures are CLIP's, and CLIP makes only six confident errors on our 1,000 images.
# SigLIP makes more, but the size of the raw uncertainty depends on a model's logit scale and word
# vectors, so a miss there rules nothing out.

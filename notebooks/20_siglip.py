# %% [markdown]
# # Another model: SigLIP
#
# Do the findings carry over to another model? SigLIP ([Zhai et al., 2023](../book/references.bib "zhai2023")) is built much like the
# paper's CLIP, and `load_model("siglip")` loads it. The CoTS paper ([Liang et al., 2026](../book/references.bib "liang2026")) publishes
# TPT and its rivals on it, so it also gives us someone else's figures to check ours against.
#
# Every run here has 64 views and the paper's settings. Nothing was tuned on these labels.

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

from uctpt_book.agreement import PublishedFigures
from uctpt_book.costs import case_table, cost_source
from uctpt_book.display import show
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, Study

study = Study(profile)
study.record("zero-shot", "eurosat")
levels = PublishedFigures("siglip", study.published_folder)
changes = PublishedFigures("siglip", study.published_folder, "zero-shot", ("confidence",))

# %% [markdown]
# ## Every method on EuroSAT

# %% tags=["hide-input"]
for results in study.results("eurosat"):
    study.beside_zero_shot(results)

# %% [markdown]
# ## Do our figures match the published ones?
#
# The CoTS paper prints accuracy and ECE. Their sum is the mean confidence wherever every bin is
# overconfident, as zero-shot's are here, so its table also *implies* how much confidence each method adds.

# %% tags=["hide-input"]
for results in study.results("eurosat"):
    source = f"Published: CoTS's Table 12. {results.source} {INTERVALS}"
    show(changes.beside(results).dropna(), f"Confidence added to zero-shot's, in points. {source}")
    show(levels.beside(results).dropna(), f"In percent. {source}", fold="Accuracy and ECE")
for results in levels.of_this_model(study.results("zero-shot")):
    caption = f"In percent. Published: CoTS's Table 12. {results.source} {INTERVALS}"
    show(levels.beside(results), caption, fold="Zero-shot on more sets")
study.published("cots-table-12", "accuracy and ECE in percent, with SigLIP ViT-B/16")

# %% [markdown]
# ## Four tokens or six?
#
# Our methods move the confidence further than that table implies. One reason may be the prompt. SigLIP splits "a photo of a"
# into six tokens, and we tune them all, where CoTS's code tunes as many tokens as there are words. So we ran
# a few images both ways, with `tuned_tokens=4`. Both ways ran in mixed precision, which we have
# [checked](14_cost.ipynb#mixed-precision) for CLIP but not for SigLIP.

# %% tags=["hide-input"]
eurosat, (short,) = study.stored.clip("eurosat", "siglip"), study.reproduction("tuned-tokens")
both_ways = Results([short], {key: key for key in short.methods})
methods = [key.split()[0] for key in short.methods if "tuned_tokens" in key]


def confidence_added(results, suffix=""):
    added = {m: results.interval(m + suffix, "confidence", "zero-shot").value for m in methods}
    return pd.Series(added)


six, four = confidence_added(both_ways), confidence_added(both_ways, " tuned_tokens=4")
table = pd.DataFrame({"Six tokens": six, "Four tokens": four})
show(table, f"Confidence added to zero-shot's, in points. {both_ways.source}", 1)

# %% [markdown]
# Those images are too few to hold against the published table, but they show what share of the effect four
# tokens keep. We fit one share to all the methods, and apply it to our larger run.

# %% tags=["hide-input"]
share = four @ six / (six @ six)  # by least squares
implied = pd.Series({m: changes.implied(m, "eurosat", "confidence") for m in methods})
measured = confidence_added(eurosat)
table = pd.DataFrame(
    {
        "Ours, six tokens": measured,
        f"Ours times {share:.2f}": share * measured,
        "Implied by CoTS's Table 12": implied,
    }
)
caption = "Confidence added to zero-shot's, in points. The middle column is an estimate."
show(table, f"{caption} {eurosat.source}", 1)

# %% [markdown]
# ## On medical images
#
# SigLIP is no medical model. On the breast ultrasound of BUSI ([Al-Dhabyani et al., 2020](../book/references.bib "aldhabyani2020")) and on photographs of the retina
# ([Koleilat et al., 2025](../book/references.bib "koleilat2025")) it is confident and near chance, so a method gains by lowering its confidence.
# UC-TPT does so on BUSI, where its rivals in Table 1 do not, but it raises the confidence on the retina.
# On BUSI the cause is its entropy loss, and not its regulariser: on 14 of the 15 images that we ran again without the regulariser, the result was the same.
# That regulariser is zero when all of an image's views name one class.

# %% tags=["hide-input"]
medical = study.stored.clip("biomedical", "siglip")
table = medical.table(("confidence", "nll", "accuracy"), against="zero-shot")
caption = f"Each method minus zero-shot. {medical.source} {INTERVALS}"
show(table, caption, fold="Every method on the two medical sets")
agreeing = study.stored.clip("agreeing-views", "siglip")
(full,), (alone,) = (agreeing.scores(row) for row in ("uc-tpt", "uc-tpt, no regulariser"))
unchanged = abs(full.logits - alone.logits).max(axis=1) < 1e-3
assert (unchanged.sum(), len(unchanged)) == (14, 15)
assert agreeing.direction("uc-tpt, no regulariser", "confidence", "zero-shot") == "lower"
busi, retina = medical.each()["busi"], medical.each()["retina"]
for one in (busi, retina):
    accuracy, chance = one.interval("zero-shot", "accuracy"), 100 / len(one.runs[0].classes)
    assert accuracy.low < chance < accuracy.high and one.interval("zero-shot", "gap").low > 20
assert busi.direction("uc-tpt", "confidence", "zero-shot") == "lower"
assert retina.direction("uc-tpt", "confidence", "zero-shot") == "higher"
for rival in ("tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt"):
    assert busi.interval(rival, "confidence", "zero-shot").value > 0

# %% [markdown]
# ## Cost
#
# SigLIP's text tower lets every token see every other, so its sentences cannot share their start, and it costs far more than
# [CLIP's](14_cost.ipynb). In the tables, "six" is Table 1's six tuned methods together, and "baseline" is our plain version of the usual recipe.
# They come from `uctpt bench --model siglip`, with `--classes 10 --cases baseline-six,six` and with `--classes 1000 --cases uc-tpt --images 1`.

# %% tags=["hide-input"]
cases = pd.read_json(study.measured_folder / "cpu" / "siglip-cost.json").assign(series="siglip")
for classes, rows in cases.groupby("classes"):
    table = case_table(rows, "siglip").dropna(axis="columns", how="all")
    show(table, f"Seconds an image. {cost_source(rows)}", fold=f"Cost at {classes:,} classes")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
errors = study.stored.clip("confident-errors", "siglip")
added = {
    m: eurosat.interval(m, "confidence", "zero-shot").value for m in ("tpt", "o-tpt", "uc-tpt")
}
before, after = (errors.frame(row).confidence.mean() for row in ("zero-shot", "uc-tpt"))
built = study.stored.clip("components", "siglip")
signs = built.same_signs("regulariser alone", "uc-tpt").mean()
assert eurosat.direction("o-tpt", "confidence", "tpt") == "lower"
assert eurosat.direction("uc-tpt", "confidence", "o-tpt") == "lower"
assert eurosat.direction("uc-tpt", "nll", "zero-shot") == "higher"
assert after > before and signs > 90
study.finding(
    f"**The order of added confidence carries over, and the softening of errors does not.** On {eurosat.images} EuroSAT images, TPT adds "
    f"{added['tpt']:.1f} points of confidence, O-TPT {added['o-tpt']:.1f} and UC-TPT "
    f"{added['uc-tpt']:.1f}, and UC-TPT's NLL is still worse than zero-shot's. On {built.images} of them, its regulariser alone "
    f"gives {signs:.0f}% of its step's signs. But UC-TPT does not soften SigLIP's {errors.images} confident errors, as it does "
    f"CLIP's: their mean confidence goes from {before:.2f} to {after:.2f}."
)

agrees = changes.within(eurosat)
assert all(levels.within(eurosat).values()) and sum(agrees.values()) < len(agrees) / 2
gap, left = ((implied - ours).abs().max() for ours in (measured, share * measured))
assert left < gap / 3
study.finding(
    "**The number of tuned tokens would explain most of our gap from the published table.** Its accuracies and "
    "ECEs all lie within our intervals, but the confidence is a sharper test, and there we differ by up to "
    f"{gap:.1f} points. Tuning four tokens keeps about {share:.0%} of a method's effect, which would leave a gap of "
    f"at most {left:.1f}."
)

# %% [markdown]
# ## Limits
#
# We cannot confirm that CoTS's authors tuned four tokens: their code, at commit 104997f, runs CLIP only,
# and their paper names no SigLIP checkpoint.
#
# Our Pets images come from that set's training split, and the published ones from its test split. Our
# CIFAR-10 images are JPEG copies of about 900 bytes, on which SigLIP is far below the 92.3% that open_clip
# lists. transformers' own pipeline gives the same answers on them, and a test shows that such
# compression costs SigLIP at least 20 points on Caltech101.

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
# ## On medical images
#
# SigLIP is no medical model. On the breast ultrasound of BUSI ([Al-Dhabyani et al., 2020](../book/references.bib "aldhabyani2020")) and on photographs of the retina
# ([Koleilat et al., 2025](../book/references.bib "koleilat2025")) it is confident and near chance, so anything that lowers its confidence helps.
# On BUSI nearly all of an image's views agree. UC-TPT's regulariser is then zero, and its entropy target
# lowers the confidence of right and wrong answers alike.

# %% tags=["hide-input"]
medical = study.stored.clip("biomedical", "siglip")
table = medical.table(("confidence", "nll", "accuracy"), against="zero-shot")
caption = f"Each method minus zero-shot. {medical.source} {INTERVALS}"
show(table, caption, fold="Every method on the two medical sets")
agreeing = study.stored.clip("agreeing-views", "siglip")
(full,), (alone,) = (agreeing.scores(row) for row in ("uc-tpt", "uc-tpt, no regulariser"))
assert (abs(full.logits - alone.logits).max(axis=1) < 1e-3).mean() > 0.5

cases = pd.read_json(study.measured_folder / "cpu" / "siglip-cost.json").assign(series="siglip")
for classes, rows in cases.groupby("classes"):
    table = case_table(rows, "siglip").dropna(axis="columns", how="all")
    show(table, f"Seconds an image. {cost_source(rows)}", fold=f"Cost at {classes:,} classes")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
eurosat, errors = (study.stored.clip(name, "siglip") for name in ("eurosat", "confident-errors"))
added = {
    m: eurosat.interval(m, "confidence", "zero-shot").value for m in ("tpt", "o-tpt", "uc-tpt")
}
before, after = (errors.frame(row).confidence.mean() for row in ("zero-shot", "uc-tpt"))
built = study.stored.clip("components", "siglip")
signs = built.same_signs("regulariser alone", "uc-tpt").mean()
assert eurosat.direction("uc-tpt", "confidence", "o-tpt") == "lower"
assert eurosat.direction("uc-tpt", "nll", "zero-shot") == "higher"
assert after > before and signs > 90
study.finding(
    f"**The ranking carries over, and the softening of errors does not.** On EuroSAT, TPT adds "
    f"{added['tpt']:.1f} points of confidence, O-TPT {added['o-tpt']:.1f} and UC-TPT "
    f"{added['uc-tpt']:.1f}, and UC-TPT's NLL is still worse than zero-shot's. Its regulariser alone "
    f"gives {signs:.0f}% of its step's signs. But where UC-TPT makes CLIP's confident errors less "
    f"confident, it takes SigLIP's {errors.images} from {before:.2f} up to {after:.2f}."
)

agrees = changes.within(eurosat)
assert all(levels.within(eurosat).values()) and sum(agrees.values()) < len(agrees) / 2
study.finding(
    "Every published accuracy and ECE lies within our intervals, which are wide. The confidence is a "
    f"sharper test, and there only {sum(agrees.values())} of {len(agrees)} methods agree: ours move "
    "it the same way, but further."
)

# %% [markdown]
# ## Limits
#
# That last gap is unexplained. We tune all six of SigLIP's tokens for "a photo of a", where CoTS's code
# tunes four by default and so takes a shorter step; `uctpt record tuned-tokens` would test that. The
# code, at commit 104997f, runs CLIP only, and its paper names no SigLIP checkpoint.
#
# Our Pets images come from that set's training split, and the published ones from its test split. Our
# CIFAR-10 images are JPEG copies of about 900 bytes, on which SigLIP is far below the 92.3% that open_clip
# lists. transformers' own pipeline gives the same answers on them, and a test shows that such
# compression costs SigLIP at least 20 points on Caltech101.

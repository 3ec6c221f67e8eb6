# %% [markdown]
# # Main results
#
# Is UC-TPT better calibrated than its rivals, at the same accuracy? Under each of the paper's tables
# and figures stand its claim, its figure, ours, and a verdict.
#
# ## The comparison
#
# Every method sees the same images and the same 64 views of each. For a metric $M$ we report the
# paired difference from zero-shot, averaged over the $D$ datasets:
#
# $$ \Delta M = \frac{1}{D} \sum_d \bigl( M_d^\text{method} - M_d^\text{zero-shot} \bigr). $$ <!-- eq-paired -->
#
# [`Results`](../uctpt_book/results.py "uctpt_book.results.Results") computes it, with the intervals of
# [Calibration and its metrics](02_calibration.ipynb). We call a difference *resolved* if its 95% interval excludes zero.
#
# Beside the paper's methods stand cheap rivals and controls, which [Methods and options](../book/methods.md) defines.
# The *temperature oracle* is zero-shot with one temperature fitted on labels. It is no rival, since
# it uses labels; it shows what rescaling alone could reach.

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

import uctpt_core as uctpt
from uctpt_book import plots
from uctpt_book.agreement import PublishedFigures
from uctpt_book.display import draw, say, show
from uctpt_book.findings import overconfidence, sample
from uctpt_book.means import mean_text
from uctpt_book.study import INTERVALS, Study

study = Study(profile)
study.record("main", "confident-errors")

# %% [markdown]
# ## Accuracy and calibration
#
# The `cpu` profile measures three models on subsets of EuroSAT ([Helber et al., 2019](../book/references.bib "helber2019")),
# Pets ([Parkhi et al., 2012](../book/references.bib "parkhi2012")), Caltech101 ([Fei-Fei et al., 2004](../book/references.bib "feifei2004")) and CIFAR-10 ([Krizhevsky, 2009](../book/references.bib "krizhevsky2009")).
# `ViT-B-16` is the paper's CLIP; SigLIP and the small model are not. Each line says which sets it has.
# `uctpt record main --profile colab` adds CLIP's other sets.
#
# ### Table 1
#
# Accuracy and ECE with CLIP ViT-B/16, over ten sets. [The chapter on SigLIP](20_siglip.ipynb) puts our
# SigLIP figures on EuroSAT and Pets beside those that the CoTS paper publishes.

# %% tags=["hide-input"]
study.claims("Table 1")
study.published("uc-tpt-table-01", "accuracy and ECE in percent, with CLIP ViT-B/16")
study.published("a-tpt-fine-grained", "ECE in percent", ["ece"])
found = study.benchmark("main")
sources = " ".join(results.source for results in found)

# %% tags=["hide-input"]
study.differences(found, against="zero-shot")

# %% [markdown]
# ### CLIP on EuroSAT, beside Table 1
#
# A small sample says little about accuracy or ECE. The change in confidence is a sharper test, and
# Table 1 roughly implies it: where every bin is overconfident, the mean confidence is the accuracy
# plus the ECE. Where some are underconfident, it is lower than that.

# %% tags=["hide-input"]
levels = PublishedFigures("ViT-B-16", study.published_folder)
changes = PublishedFigures(
    "ViT-B-16", study.published_folder, "zero-shot", ("accuracy", "confidence")
)
for results in levels.of_this_model(study.results("zero-shot")):
    show(levels.beside(results), f"Zero-shot, in percent. {results.source} {INTERVALS}")
for results in levels.of_this_model(found):
    if eurosat := results.each().get("eurosat"):
        source = f"{eurosat.source} {INTERVALS}"
        show(changes.beside(eurosat).dropna(), f"Each method minus zero-shot, in points. {source}")
        show(levels.beside(eurosat).dropna(), f"In percent. {source}", fold="Accuracy and ECE")
        say(f"{levels.agreement(eurosat)}\n\n{changes.agreement(eurosat)}")

# %% [markdown]
# In our `cpu` records, zero-shot and TPT match Table 1, and UC-TPT's change in confidence fits it.
# Three things do not match.
#
# - C-TPT, O-TPT and R-TPT add about half to two thirds of the confidence that the table implies. An
#   implied confidence can be too high, but we cannot tell by how much, so **this is unexplained**.
# - Our A-TPT loses accuracy where the table's gains some, and it ends more confident. The sign of its
#   angle may explain that: `a-tpt-released`, which has the sign of one of its authors' scripts, moves
#   both the table's way, though it gains more accuracy ([What decides the step?](15_what_holds.ipynb)).
# - Our UC-TPT is less accurate than the table's, whose figure lies just outside our interval. The paired
#   difference from zero-shot just fits the table's, so this may be chance. **It is unexplained.**
#
# ### Table 2
#
# The averages with CLIP RN50. They are not quite those of Table 10: A-TPT's ECE is 7.54 here and 4.99
# there ([Do the published tables agree?](16_published.ipynb)).

# %% tags=["hide-input"]
study.claims("Table 2")
study.published("uc-tpt-table-02", "averages in percent, with CLIP RN50")

# %% [markdown]
# ### Table 10
#
# The same by dataset.

# %% tags=["hide-input"]
study.claims("Table 10")
study.published("uc-tpt-table-10", "accuracy and ECE in percent, with CLIP RN50")

# %% [markdown]
# ### Table 7
#
# Other measures of calibration. The paper's Figure 1a draws the same comparison.

# %% tags=["hide-input"]
study.claims("Table 7")
study.published("uc-tpt-table-07", "six metrics, with CLIP ViT-B/16")
for results in found:
    table = results.table(["ece", "debiased", "sce", "classwise_sce", "mce", "ace", "brier", "nll"])
    caption = f"Every metric, averaged over the sets. {results.source} {INTERVALS}"
    show(table, caption, fold=f"Every metric: {results.model_label}")

# %% [markdown]
# ## Reliability
#
# ### Figure 8
#
# Each bar is the accuracy in one bin, under the number of its images. Where it stays below the bin's
# dash, the confidence exceeds the accuracy.

# %% tags=["hide-input"]
study.claims("Figure 8")
methods = ["zero-shot", "tpt", "a-tpt", "o-tpt", "c-tpt", "uc-tpt"]
figure, axes = plots.panels(3, 2 * len(found), height=2.3, sharex=True, sharey=True)
for index, axis in enumerate(axes.flat):
    results, method = found[index // 6], methods[index % 6]
    frame = results.frame(method)
    plots.reliability(axis, frame.confidence, frame.correct, method)
    axis.set_title(f"{method}, {results.model_name}")
    axis.label_outer()
draw(
    figure,
    f"Reliability over all the sets, with 95% intervals; two rows for each model. {sources}",
    "Plots of accuracy against confidence, each beside the diagonal of perfect calibration.",
)

# %% [markdown]
# ### Figure 14
#
# The same on single sets. The paper shows Pets, Aircraft and DTD. On Pets it claims less
# overconfidence, and not a lower ECE: its Table 1 has O-TPT ahead there.

# %% tags=["hide-input"]
study.claims("Figure 14")
chosen = [
    (name, one)
    for results in found
    for name, one in results.each().items()
    if name in ("pets", "caltech101", "aircraft", "dtd")
]
figure, axes = plots.panels(3, len(chosen), height=2.3, sharex=True, sharey=True, squeeze=False)
for row, (name, one) in zip(axes, chosen, strict=True):
    for axis, method in zip(row, ["a-tpt", "o-tpt", "uc-tpt"], strict=True):
        frame = one.frame(method)
        plots.reliability(axis, frame.confidence, frame.correct, method)
        axis.set_title(f"{method}\n{name}, {one.model_name}")
        axis.label_outer()
draw(
    figure,
    "Reliability on single sets, with 95% intervals. " + " ".join(one.source for _, one in chosen),
    "A grid of reliability plots, with a row for each dataset and a column for each method.",
)

# %% [markdown]
# ## The confidence of errors
#
# ### Figure 4a
#
# A method that doubts its errors has a curve further up and to the left. The paper shows DTD.

# %% tags=["hide-input"]
study.claims("Figure 4a")
figure, axes = plots.panels(1, len(found), height=3, squeeze=False)
for axis, results in zip(axes[:, 0], found, strict=True):
    errors = {method: results.frame(method).query("not correct").confidence for method in methods}
    plots.distributions(axis, errors, "Confidence of wrong predictions")
    axis.set_title(results.model_label)
draw(
    figure, f"The confidence of errors. {sources}", "Rising cumulative curves, one for each method."
)

# %% [markdown]
# ### Figure 15
#
# The same on Aircraft and Caltech101.

# %% tags=["hide-input"]
study.claims("Figure 15")

# %% [markdown]
# ### Table 6
#
# The paper looks closer at errors that began above a confidence of 0.8, and asks whether the step
# sharpens them further. [SigLIP, the later rivals, and our reading](20_siglip.ipynb) holds every reading of the paper against this table.

# %% tags=["hide-input"]
study.claims("Table 6")
study.published("uc-tpt-table-06", "confident errors")
for results in found:
    errors = {method: results.confident_errors(method) for method in methods[1:]}
    if errors["tpt"].empty:
        say(f"With {sample(results)}, zero-shot makes no confident error.")
        continue
    table = {m: {c: mean_text(one[c], 3) for c in one} for m, one in errors.items()}
    caption = f"The {len(errors['tpt'])} confident errors. {results.source} {INTERVALS}"
    show(pd.DataFrame(table).T, caption, fold=f"Confident errors: {results.model_label}")

# %% [markdown]
# ## Accuracy against ECE
#
# The A-TPT slides draw the methods that no other beats on both counts.

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(found), height=4, squeeze=False)
for axis, results in zip(axes[:, 0], found, strict=True):
    rows = [row for row in results.rows if row in uctpt.METHODS]
    points = {row: results.estimate(row, "accuracy") | results.estimate(row, "ece") for row in rows}
    plots.pareto(axis, pd.DataFrame(points).T)
    axis.set_title(results.model_label)
draw(
    figure,
    f"The Pareto front of the label-free methods; the tables above give the intervals. {sources}",
    "A scatter of methods by ECE and accuracy, with a dotted line through the unbeaten ones.",
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in found:
    say(overconfidence(results, ["tpt", "o-tpt", "zero-shot"]))

# %% [markdown]
# ## Limits
#
# CLIP has one set of the paper's ten, and too few images to compare ECEs. The other two models cannot
# confirm or refute a figure of CLIP's. All three start overconfident on most of these sets, and the
# small model is far less accurate. Each set counts equally in a mean, so SigLIP's few Pets and CIFAR-10
# images widen its intervals; [its own chapter](20_siglip.ipynb) has EuroSAT alone.
#
# Our Pets images come from that set's training split, and our CIFAR-10 images are JPEG copies. The
# intervals are not corrected for the many comparisons on this page. The GPU profiles use Food101 with
# the two swapped class names of the published scripts, so that their figures can be compared.

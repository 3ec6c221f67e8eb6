# %% [markdown]
# # Main results
#
# Is UC-TPT better calibrated than its rivals, at the same accuracy? This chapter gives the paper's
# main comparison: first as published, then as we measure it.
#
# ## The comparison
#
# Every method sees the same images and the same 64 views of each. For a metric $M$ we report the
# paired difference from zero-shot, averaged over the $D$ datasets:
#
# $$ \Delta M = \frac{1}{D} \sum_d \bigl( M_d(\text{method}) - M_d(\text{zero-shot}) \bigr). $$ (eq-paired)
#
# {py:class}`~uctpt_core.report.results.Results` resamples each dataset's images 1,000 times, alike
# for both methods. We call a difference *resolved* if its 95% interval excludes zero.
#
# Beside the paper's methods stand cheap rivals and controls, which {doc}`../book/methods` defines.
# The *temperature oracle* is zero-shot with one temperature fitted on labels. It is no rival, since
# it uses labels; it shows what rescaling alone could reach.

# %% tags=["hide-cell"]
# On Colab, this fetches the project and installs it beside Colab's own torch.
import os
import subprocess
import sys

REPOSITORY = ""
if "google.colab" in sys.modules and "/content/uctpt" not in sys.path:
    address = REPOSITORY or input("The address of this project's git repository: ")
    subprocess.run(["git", "clone", "--depth=1", address, "/content/uctpt"], check=False)
    subprocess.run([sys.executable, "/content/uctpt/tools/colab.py"], check=True)
    sys.path.insert(0, "/content/uctpt")
    os.chdir("/content/uctpt/notebooks")

# %% tags=["parameters"]
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
import pandas as pd

import uctpt_core as uctpt
from uctpt_core.report.tables import mean_text
from uctpt_core.study import plots
from uctpt_core.study.book import INTERVALS, Study, resolved
from uctpt_core.study.display import draw, say, show
from uctpt_core.study.published import published_table

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# The paper's headline is the mean of a row of its Table 1.

# %%
row = published_table("uc-tpt-table-01", study.published_folder, ["ece"]).loc["uc-tpt"]
cells = row.drop("average")
say(f"The {len(cells)} published cells average {cells.mean():.2f}; it prints {row['average']:.2f}.")

# %% [markdown]
# ## As published

# %% tags=["hide-input"]
study.published("uc-tpt-table-01", "accuracy and ECE in percent, with CLIP ViT-B/16")
study.published("uc-tpt-table-10", "the same with CLIP RN50; Table 2 repeats the averages")
study.published("a-tpt-fine-grained", "ECE in percent", ["ece"])

# %% [markdown]
# ## As measured
#
# The `cpu` profile measures the small model on subsets of Pets {cite:p}`parkhi2012`, Caltech101
# {cite:p}`feifei2004` and CIFAR-10 {cite:p}`krizhevsky2009`. Tables for ViT-B/16 and RN50 appear
# here once `uctpt record main --profile colab` has run.

# %%
found = study.benchmark("main")
sources = " ".join(results.source for results in found)

# %% tags=["hide-input"]
study.differences(found, against="zero-shot")

# %% [markdown]
# ### Every metric

# %% tags=["hide-input"]
study.published("uc-tpt-table-07", "six metrics, with CLIP ViT-B/16")
for results in found:
    table = results.table(["ece", "sce", "classwise_sce", "mce", "ace", "brier", "nll"])
    show(table, f"Every metric, averaged over the sets. {results.source} {INTERVALS}")

# %% [markdown]
# ### Reliability
#
# A point below the diagonal is a bin whose confidence exceeds its accuracy.

# %% tags=["hide-input"]
methods = ["zero-shot", "tpt", "a-tpt", "o-tpt", "c-tpt", "uc-tpt"]
figure, axes = plots.panels(3, 2 * len(found), height=2.3, sharex=True, sharey=True)
for index, axis in enumerate(axes.flat):
    frame = found[index // 6].frame(methods[index % 6])
    plots.reliability(axis, frame.confidence, frame.correct, methods[index % 6])
    axis.label_outer()
draw(
    figure,
    f"Reliability over all the sets, with 95% intervals; two rows for each model. {sources}",
    "Six plots of accuracy against confidence, each beside the diagonal of perfect calibration.",
)

# %% tags=["hide-input"]
chosen = [
    (name, one)
    for results in found
    for name, one in results.each().items()
    if name in ("pets", "caltech101", "aircraft", "dtd")
]
figure, axes = plots.panels(3, len(chosen), height=2.2, sharex=True, sharey=True, squeeze=False)
for row, (name, one) in zip(axes, chosen, strict=True):
    for axis, method in zip(row, ["a-tpt", "o-tpt", "uc-tpt"], strict=True):
        frame = one.frame(method)
        plots.reliability(axis, frame.confidence, frame.correct, method)
        axis.set_title(f"{method}, {name}")
        axis.label_outer()
draw(
    figure,
    f"Reliability on single sets, with 95% intervals, model by model. {sources}",
    "A grid of reliability plots, with a row for each dataset and a column for each method.",
)

# %% [markdown]
# ### The confidence of errors
#
# A method that doubts its errors has a curve further up and to the left.

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(found), height=3, squeeze=False)
for axis, results in zip(axes[:, 0], found, strict=True):
    errors = {method: results.frame(method).query("not correct").confidence for method in methods}
    plots.distributions(axis, errors, "Confidence of wrong predictions")
    axis.set_title(results.model)
draw(
    figure, f"The confidence of errors. {sources}", "Rising cumulative curves, one for each method."
)

# %% [markdown]
# The paper looks closer at errors that began above a confidence of 0.8, and asks whether the step
# sharpens them further.

# %% tags=["hide-input"]
study.published("uc-tpt-table-06", "confident errors")
for results in found:
    errors = {method: results.confident_errors(method) for method in methods[1:]}
    table = {m: {c: mean_text(one[c], 3) for c in one} for m, one in errors.items()}
    caption = f"The {len(errors['tpt'])} confident errors. {results.source} {INTERVALS}"
    show(pd.DataFrame(table).T, caption)

# %% [markdown]
# ### Accuracy against ECE

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(found), height=3.6, squeeze=False)
for axis, results in zip(axes[:, 0], found, strict=True):
    rows = [row for row in results.rows if row in uctpt.METHODS]
    points = {row: results.estimate(row, "accuracy") | results.estimate(row, "ece") for row in rows}
    plots.pareto(axis, pd.DataFrame(points).T)
    axis.set_title(results.model)
draw(
    figure,
    f"The Pareto front of the label-free methods; the tables above give the intervals. {sources}",
    "A scatter of methods by ECE and accuracy, with a dotted line through the unbeaten ones.",
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in found:
    others = [row for row in results.rows if row != "uc-tpt"]
    for metric in ("ece", "nll", "accuracy"):
        say(resolved(results, others, metric, against="uc-tpt"))

# %% [markdown]
# ## Limits
#
# The small model can neither confirm nor refute the paper's CLIP figures. It starts overconfident
# and far less accurate, and its step moves it by a different amount. Its Pets images come from that
# set's training split, and its CIFAR-10 images are JPEG copies. The intervals are not corrected for
# the many comparisons on this page. The GPU profiles use Food101 with the two swapped class names
# of the published scripts, so that their figures can be compared.

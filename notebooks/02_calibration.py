# %% [markdown]
# # Calibration and its metrics
#
# When a classifier says 80%, is it right 80% of the time? If so it is *calibrated*
# {cite:p}`guo2017`. Every method in this book aims at that, so we need to measure it, and to know
# how far the measure can be trusted.
#
# ## The equation
#
# Sort $n$ predictions into $B = 20$ bins $S_b$ by confidence. The expected calibration error is the
# gap between accuracy and confidence, averaged over the images:
#
# $$ \text{ECE} = \sum_b \frac{|S_b|}{n} \bigl| \text{acc}(S_b) - \text{conf}(S_b) \bigr|. $$ (eq-ece)
#
# That is {py:func}`~uctpt_core.evaluation.metrics.ece`. Its relatives change one thing each.
#
# | Metric | What changes |
# | --- | --- |
# | {py:func}`SCE <uctpt_core.evaluation.metrics.sce>`, as UC-TPT defines it | Every bin counts alike, however few images it holds |
# | {py:func}`Class-wise SCE <uctpt_core.evaluation.metrics.classwise_sce>` {cite:p}`nixon2019` | Every class's probability is binned, not only the largest |
# | {py:func}`MCE <uctpt_core.evaluation.metrics.mce>` | Only the worst bin counts |
# | {py:func}`ACE <uctpt_core.evaluation.metrics.ace>` | The bins hold equally many images |
# | {py:func}`Brier <uctpt_core.evaluation.metrics.brier>` | No bins: the squared error of the probabilities |
# | {py:func}`NLL <uctpt_core.evaluation.metrics.nll>` | No bins: minus the log probability of the true class |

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
import numpy as np
import pandas as pd

from uctpt_core.evaluation.metrics import METRICS, Scores, ece_floor, measure
from uctpt_core.study import plots
from uctpt_core.study.book import Study
from uctpt_core.study.display import draw, say, show

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# Two predictions at 92%, of which one is right, leave a gap of 42 points. One right at 62% leaves
# 38, and one wrong at 57% leaves 57. So ECE is $(2 \cdot 42 + 38 + 57) / 4$, MCE is 57, and the
# paper's SCE is $(42 + 38 + 57) / 20$.

# %%
probabilities = np.array([[0.92, 0.08], [0.92, 0.08], [0.38, 0.62], [0.57, 0.43]])
toy = Scores(np.log(probabilities), labels=np.array([0, 1, 1, 1]))
show(pd.DataFrame({name: measure(toy, name) for name in METRICS}, ["value"]).T, "The toy case.")

# %% [markdown]
# ## The experiment: ECE has a floor
#
# A bin of ten images at 70% will rarely hold exactly seven right answers. The gap is taken without
# its sign, so this noise adds up and never cancels. We simulate a perfectly calibrated classifier.

# %%
sizes = [30, 100, 300, 1000, 3000, 10000]
floors = [ece_floor(np.linspace(0.3, 1, size)) for size in sizes]
show(pd.DataFrame([floors], ["ECE (%)"], sizes), "Simulated: perfect calibration, by images.", 1)

# %% tags=["hide-input"]
figure, axis = plots.panels(height=2.8)
plots.curves(axis, sizes, {"floor": floors}, "o", xscale="log", xlabel="Images", ylabel="ECE (%)")
draw(
    figure,
    "Simulated: the ECE of a perfectly calibrated classifier with confidences from 0.3 to 1.",
    "A curve that falls towards zero as the number of images grows.",
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
say(
    f"On {sizes[2]} images, perfect calibration scores an ECE of {floors[2]:.1f}. On "
    f"{sizes[4]:,} it scores {floors[4]:.1f}. The ECE of a subset therefore cannot be compared "
    "with a published one from a whole test set."
)

# %% [markdown]
# So the tables in this book show the floor beside ECE, and compare methods by *paired* differences:
# both methods see the same images, and each bootstrap resample is applied to both. Paired NLL has
# no bins and no floor, and it resolves far smaller effects.
#
# ## Limits
#
# A bootstrap resample repeats images, which raises binned errors further. The interval of a single
# ECE therefore sits too high, and near the floor it can lie wholly above the estimate. Paired
# differences cancel much of this bias, but not all of it.

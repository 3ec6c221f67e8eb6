# %% [markdown]
# # Calibration and its metrics
#
# When a classifier says 80%, is it right 80% of the time? If so it is *calibrated*
# ([Guo et al., 2017](../book/references.bib "guo2017")). Every method in this book aims at that, so we need to measure it, and to know
# how far the measure can be trusted.
#
# ## The equation
#
# Sort $n$ predictions into $B = 20$ bins $S_b$ by confidence. The expected calibration error, ECE, is the
# gap between accuracy and confidence, averaged over the images:
#
# $$ \text{ECE} = \sum_b \frac{|S_b|}{n} \bigl| \text{acc}(S_b) - \text{conf}(S_b) \bigr|. \tag{23} $$ <!-- eq-ece -->
#
# That is [`ece`](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.ece"). Its relatives change one thing each.
#
# | Metric | What changes |
# | --- | --- |
# | [SCE](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.sce"), as UC-TPT defines it | Every bin counts alike, however few images it holds |
# | [Class-wise SCE](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.classwise_sce") ([Nixon et al., 2019](../book/references.bib "nixon2019")) | Every class's probability is binned, not only the largest |
# | [MCE](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.mce") | Only the worst bin counts |
# | [ACE](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.ace") | The bins hold equally many images |
# | [Brier](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.brier") | No bins: the squared error of the probabilities |
# | [NLL](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.nll") | No bins: the negative log-likelihood, minus the log probability of the true class |
# | [Gap](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.gap") | No bins: mean confidence minus accuracy, which we also call the *overconfidence* |
# | [Debiased](../uctpt_core/evaluation/metrics.py "uctpt_core.evaluation.metrics.debiased") ([Kumar et al., 2019](../book/references.bib "kumar2019")) | The bins' gaps are squared, and what noise adds to each is taken off |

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

from uctpt_book import plots
from uctpt_book.display import draw, say, show
from uctpt_book.simulation import WORLDS, hit_rates
from uctpt_book.study import Study
from uctpt_core.evaluation.metrics import METRICS, Scores, ece_floor, measure
from uctpt_core.report.tables import HEADINGS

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
values = {HEADINGS[name]: measure(toy, name) for name in METRICS}
show(pd.DataFrame(values, ["value"]).T, "The toy case.")

# %% [markdown]
# ## The experiment: ECE has a floor
#
# A bin of ten images at 70% will rarely hold exactly seven right answers. ECE drops the sign of each
# bin's difference, so this noise adds up and never cancels. We simulate a perfectly calibrated classifier.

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
# ## The experiment: do the intervals hold?
#
# A 95% interval should hold the true value in 95 samples of 100. We can test that on simulated
# classifiers, whose true ECE we know from 100,000 images. The usual choice is the bootstrap. Here it
# is on a slightly overconfident classifier, made by multiplying a calibrated one's logits by 1.15. Δ compares the two.

# %%
usual = hit_rates(WORLDS["calibrated"], [400], trials=60, metrics=["ece"], bootstrap=True)
show(
    pd.Series(usual).unstack(),
    "Simulated: percent of 60 bootstrap intervals that hold the truth, by images. Δ is the paired difference.",
    0,
)

# %% [markdown]
# Every resample adds the floor again, so the bootstrap's interval sits too high. We use these instead.
#
# | For | Interval |
# | --- | --- |
# | Accuracy | Clopper and Pearson's exact one. For a difference, an exact one that holds whatever share of images the methods differ on. |
# | Confidence, gap, NLL, Brier | Student's, widened by the effect of a few more extreme images than the sample holds |
# | ECE | Student's, with the lower end lowered by a generous estimate of what noise adds. A difference allows for that on both sides. |
# | The others | None, as we know of none that holds |
#
# Each cell below is the *worst* coverage over five simulated classifiers, from underconfident to
# badly overconfident.

# %%
found = {name: hit_rates(world, [50, 400, 5000], trials=200) for name, world in WORLDS.items()}
worst = pd.DataFrame(found).min(axis=1).unstack(0)
show(worst, "Simulated: percent of 200 intervals that hold the truth, by images.", 1)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
assert floors[2] > 2.5 * floors[4] and usual[400, "ece"] < 50 and worst.min().min() > 90
say(
    f"On {sizes[2]} images, perfect calibration scores an ECE of {floors[2]:.1f}. On "
    f"{sizes[4]:,} it scores {floors[4]:.1f}. The ECE of a subset therefore cannot be compared "
    f"with a published one from a whole test set. The bootstrap's interval for ECE held the truth "
    f"{usual[400, 'ece']:.0f}% of the time, and ours at least "
    f"{worst.loc['ece'].min():.1f}% of the time."
)

# %% [markdown]
# So this book asks two different questions.
#
# - **Are the paper's figures right?** They are about particular test sets. On a complete one we have the
#   same images, so we put the two ECEs side by side, with no interval.
# - **What will happen on new images?** That takes intervals. Those of the ECE are wide, so we keep them
#   in collapsed tables, and lead with the confidence, the NLL and the Brier score. We compare methods by *paired*
#   differences, for which both see the same images. `uctpt report` gives the same intervals.
#
# ## Limits
#
# Honest intervals for ECE are wide: a few hundred images cannot resolve a difference of one point.
# The overconfidence and NLL have no bins and no floor, and resolve far smaller effects. But too much confidence on some
# images and too little on others cancel in the overconfidence, and NLL also rewards accuracy. Our intervals for ECE are
# checked by this simulation, and not proved.

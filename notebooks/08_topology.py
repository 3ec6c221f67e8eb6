# %% [markdown]
# # Topology and drift
#
# The regularisers of [C-TPT, O-TPT and A-TPT](04_geometry.ipynb) push classes apart even where they belong together, as cats
# and tigers do. UC-TPT pushes hardest on classes that were far apart to begin with, so as to
# keep the model's neighbourhoods. Does it keep them better?
#
# ## The equation
#
# View $i$ names the class $c_i$, its *pseudo-label*. With $v^0$ the classes' features under the untuned prompt,
# [`topology`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.topology") is
#
# $$ L_\text{div} = \operatorname{mean}_{i<j} \; w_{ij} \, v_{c_i} \cdot v_{c_j}, \tag{20} $$ <!-- eq-topology -->
#
# with the weights $w_{ij} = 1 - v^0_{c_i} \cdot v^0_{c_j}$.
# The paper prints a sum over the pairs. We take the mean ([Methods and options](../book/methods.md) says why). Its
# Appendix J measures *drift* as $\lVert V V^\top - V^0 V^{0\top} \rVert_F$, the change in all the
# cosines between classes.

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
import torch
from scipy.stats import norm

from uctpt_book import plots
from uctpt_book.display import draw, show
from uctpt_book.means import estimate_mean, mean_text
from uctpt_book.study import INTERVALS, Study
from uctpt_core.method.regularisers import topology

study = Study(profile)
study.record("pets")

# %% [markdown]
# ## A case to check by hand
#
# Two classes have a cosine of 0.5, and three views vote 0, 1, 0. Two of the three pairs disagree,
# and each gives $(1 - 0.5) \cdot 0.5$, so the mean is $1/6$. When all views agree, the loss is
# zero.

# %%
text = torch.tensor([[1.0, 0.0], [0.5, 0.75**0.5]])
[round(float(topology(text, text, torch.tensor(votes))), 4) for votes in ([0, 1, 0], [1, 1, 1])]

# %% [markdown]
# ## The experiment
#
# ### Figure 5
#
# What does the step do to the cosines between classes? On Pets, the paper finds that it spreads them
# while hardly moving their mean.
# The verdict below is about the spread; the table after it has the mean.
#
# If all cosines fall by the same amount, the drift grows though every class keeps its neighbours. So we
# also give the *uneven drift*, which is what remains once their mean change is taken off each.

# %% tags=["hide-input"]
study.claims("Figure 5")


# %%
def cosines(results, method):
    """For each image, what the step leaves of the cosines between classes."""
    names = {"similarity_mean": "Mean", "similarity_std": "Spread", "drift": "Drift"}
    frame = results.frame(method)[list(names)].rename(columns=names)
    classes = len(results.runs[0].classes)
    change = frame.Mean - results.frame("zero-shot").similarity_mean
    rest = frame.Drift**2 - classes * (classes - 1) * change**2
    frame["Uneven drift"] = np.sqrt(rest.clip(lower=0))
    return frame


pets, methods = study.clip("pets"), ["zero-shot", "tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt"]
frames = {method: cosines(pets, method) for method in methods}
table = pd.DataFrame({m: frame.apply(mean_text, digits=3) for m, frame in frames.items()}).T
show(table, f"The cosines between classes after the step. {pets.source} {INTERVALS}")

# %% tags=["hide-input"]
means = pd.DataFrame({m: frame.mean() for m, frame in frames.items()}).T
x = np.linspace((means.Mean - 3 * means.Spread).min(), (means.Mean + 3 * means.Spread).max(), 200)
bells = {m: norm.pdf(x, means.Mean[m], means.Spread[m]) for m in methods}
figure, axis = plots.panels(height=3)
plots.curves(axis, x, bells, xlabel="Cosine between two classes", ylabel="Density")
draw(
    figure,
    f"As in the paper's Figure 5: Gaussians fitted to the cosines. {pets.source}",
    "Overlapping bell curves, one for each method, shifted a little from zero-shot's.",
)

# %% [markdown]
# ### Appendix J
#
# The paper adds, in words, that UC-TPT's cosines stay nearer their start than O-TPT's.

# %% tags=["hide-input"]
study.claims("Appendix J")

# %% [markdown]
# ### Figure 4b
#
# How much does the size of the gradient vary from image to image? The paper shows it for its regulariser on
# DTD, which we lack. On Pets, and for the whole loss, UC-TPT's gradient varies more than O-TPT's. The methods' losses have different scales, so the table
# also gives the standard deviation as a share of the mean.

# %% tags=["hide-input"]
study.claims("Figure 4b")

# %%
norms = pd.DataFrame({m: pets.frame(m).gradient_norm for m in methods[1:]})
spread = {
    "Mean": norms.apply(mean_text),
    "Deviation": norms.std(),
    "Share": norms.std() / norms.mean(),
}
show(pd.DataFrame(spread), f"The gradient's norm, over images. {pets.source} {INTERVALS}")
assert not study.only_stored or norms["uc-tpt"].std() > norms["o-tpt"].std()

# %% tags=["hide-input"]
figure, axis = plots.panels(height=3)
plots.distributions(axis, dict(norms.items()), "Gradient norm", log_scale=True)
draw(
    figure,
    f"The gradient's norm over images. {pets.source}",
    "Rising cumulative curves; a steep one means a gradient of steady size.",
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
stored = study.stored.clip("pets")
start, rival, ours = (cosines(stored, method) for method in ("zero-shot", "o-tpt", "uc-tpt"))
saved = 1 - ours.mean() / rival.mean()
assert 0 < saved["Uneven drift"] < saved.Drift / 3
assert 0.7 < (start.Mean - ours.Mean).mean() / (start.Mean - rival.Mean).mean() < 1
excess = []
for one in study.stored.clip("main").each().values():
    uc_tpt, o_tpt = (cosines(one, m)["Uneven drift"].to_numpy() for m in ("uc-tpt", "o-tpt"))
    assert estimate_mean(uc_tpt - o_tpt).low > 0
    excess.append(uc_tpt.mean() / o_tpt.mean() - 1)
study.finding(
    "**UC-TPT keeps the neighbourhoods little or no better than O-TPT does.** On Pets it drifts "
    f"{saved.Drift:.0%} less, but mostly because the cosines' mean falls less far. Its uneven drift is only "
    f"{saved['Uneven drift']:.0%} below O-TPT's there, and {min(excess):.0%} to {max(excess):.0%} above it on all "
    "of Flowers102, Caltech101 and EuroSAT. The paper calls the shift in the mean minimal, but "
    f"we see it fall from {start.Mean.mean():.2f} to {ours.Mean.mean():.2f}."
)

# %% [markdown]
# ## Limits
#
# Nothing in [the regulariser](08_topology.ipynb "eq-topology") pulls a cosine back to where it was: it only pushes down, on the few
# classes that the views name. Less drift may thus mean only that fewer classes are pushed. And
# since a first AdamW step ignores the gradient's norm, a steadier norm cannot by itself steady the
# step. We measure drift for each image, where Appendix J first averages the features of each class.

# %% [markdown]
# # Topology and drift
#
# The regularisers of [The geometry of C-TPT, O-TPT and A-TPT](04_geometry.ipynb) push all classes apart alike, cats from tigers as much as
# cats from kettles. UC-TPT pushes hardest on classes that were far apart to begin with, so as to
# keep the model's neighbourhoods. Does it keep them better?
#
# ## The equation
#
# View $i$ has the pseudo-label $c_i$. With $v^0$ the frozen features of the manual prompt,
# [`topology`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.topology") is
#
# $$ L_\text{div} = \operatorname{mean}_{i<j} \; w_{ij} \, v_{c_i} \cdot v_{c_j}, $$ <!-- eq-topology -->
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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch

from uctpt_book import plots
from uctpt_book.display import draw, say, show
from uctpt_book.findings import sample
from uctpt_book.means import mean_text
from uctpt_book.study import INTERVALS, Study, fold_of
from uctpt_core.method.regularisers import topology

study = Study(profile)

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
# while hardly moving their mean. Its Appendix J adds that they stay nearer their start than O-TPT's.

# %% tags=["hide-input"]
study.claims("Figure 5")

# %%
found, methods = (
    study.results("main"),
    ["zero-shot", "tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt"],
)
pets = [results.each()["pets"] for results in found if "pets" in results.each()]
columns = ["similarity_mean", "similarity_std", "drift"]
geometry = [pd.DataFrame({m: one.frame(m)[columns].mean() for m in methods}).T for one in pets]
for one in pets:
    table = pd.DataFrame({m: one.frame(m)[columns].apply(mean_text, digits=3) for m in methods}).T
    table.columns = ["Mean", "Spread", "Drift"]
    caption = f"The cosines between classes after the step. {one.source} {INTERVALS}"
    show(table, caption, fold=fold_of(one, pets))

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(pets), height=3, squeeze=False)
for axis, one, table in zip(axes[:, 0], pets, geometry, strict=True):
    mean, spread = table.similarity_mean, table.similarity_std
    x = np.linspace((mean - 3 * spread).min(), (mean + 3 * spread).max(), 200)
    bells = {
        m: np.exp(-(((x - mean[m]) / spread[m]) ** 2) / 2) / (spread[m] * (2 * np.pi) ** 0.5)
        for m in methods
    }
    plots.curves(
        axis, x, bells, xlabel="Cosine between two classes", ylabel="Density", title=one.model_label
    )
draw(
    figure,
    "As in the paper's Figure 5: Gaussians fitted to the cosines. "
    + " ".join(one.source for one in pets),
    "Overlapping bell curves, one for each method, shifted a little from zero-shot's.",
)

# %% [markdown]
# ### Figure 4b
#
# How much does the gradient's norm vary from image to image? The paper shows it on DTD for its
# regulariser, and we on Pets for the whole loss. The two losses have different scales, so the table also gives the spread relative to the mean.

# %% tags=["hide-input"]
study.claims("Figure 4b")

# %%
norms = [pd.DataFrame({m: one.frame(m).gradient_norm for m in methods[1:]}) for one in pets]
for one, table in zip(pets, norms, strict=True):
    spread = {"mean": table.apply(mean_text), "std": table.std()}
    spread["std / mean"] = table.std() / table.mean()
    caption = f"The gradient's norm, over images. {one.source} {INTERVALS}"
    show(pd.DataFrame(spread), caption, fold=fold_of(one, pets))

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(pets), height=3, squeeze=False)
for axis, one, table in zip(axes[:, 0], pets, norms, strict=True):
    plots.distributions(axis, dict(table.items()), "Gradient norm", log_scale=True)
    axis.set_title(one.model_label)
draw(
    figure,
    "The gradient's norm over images. " + " ".join(one.source for one in pets),
    "Rising cumulative curves; a steep one means a gradient of steady size.",
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for one, table, norm in zip(pets, geometry, norms, strict=True):
    change, relative = table.loc["uc-tpt"] - table.loc["zero-shot"], norm.std() / norm.mean()
    beside = {m: "less" if table.drift["uc-tpt"] < table.drift[m] else "more" for m in methods}
    say(
        f"With {sample(one)}, **UC-TPT disturbs the classes' cosines {beside['o-tpt']} than O-TPT "
        f"does, and {beside['tpt']} than TPT**, which has no regulariser. Their drifts are "
        f"{table.drift['uc-tpt']:.2f}, {table.drift['o-tpt']:.2f} and {table.drift['tpt']:.2f}. "
        f"The paper has the cosines spread about a steady mean. Here their spread changes by "
        f"{change.similarity_std:+.3f}, and their mean by {change.similarity_mean:+.3f}.\n\n"
        f"From image to image, the size of UC-TPT's gradient varies by {relative['uc-tpt']:.0%} "
        f"of its mean, and O-TPT's by {relative['o-tpt']:.0%}."
    )

# %% [markdown]
# ## Limits
#
# Nothing in [the regulariser](08_topology.ipynb "eq-topology") pulls a cosine back to where it was: it only pushes down, on the few
# classes that the views name. Less drift may thus mean only that fewer classes are pushed. And
# since a first AdamW step ignores the gradient's norm, a steadier norm cannot by itself steady the
# step. We measure drift for each image, where Appendix J first averages the features of each class.

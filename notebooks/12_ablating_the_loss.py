# %% [markdown]
# # Ablating the loss
#
# Which parts of UC-TPT's loss matter? We remove or replace one at a time.
#
# ## What a small sample can resolve
#
# ECE on a few hundred images is too noisy to rank close variants ({doc}`02_calibration`). But the
# step is a vector of signs, so we can ask directly whether two variants take the same step. For
# gradients $g$ and $g'$ over the prompt's $mw$ coordinates,
#
# $$ \text{same signs} = \frac{1}{mw} \sum_j \bigl[ \operatorname{sign} g_j = \operatorname{sign} g'_j \bigr]. $$ (eq-signs)
#
# That is {py:meth}`~uctpt_core.report.results.Results.same_signs`: 100% is the same step, and
# 50% an unrelated one. Each table leads with it, then the paired changes in confidence and NLL.
# It is a mean over all the images; the other columns weigh each dataset alike.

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

from uctpt_core.study.book import Study
from uctpt_core.study.display import say

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# Halving a gradient changes no sign. Adding $(1, 1, 1, 1)$ to $(3, -0.5, -2, 1)$ changes one in
# four.

# %%
gradient = np.array([3, -0.5, -2, 1])
[float(np.mean(np.sign(gradient) == np.sign(other))) for other in (gradient / 2, gradient + 1)]

# %% [markdown]
# ## The experiments
#
# ### Components
#
# As in the paper's Figure 7, we build the method up from plain entropy over all the views.

# %%
components = study.ablation("components")
for results in components:
    gate, target = [("+ gate", "entropy alone"), ("+ target", "+ gate")]
    say(
        f"With no regulariser, the gate keeps {results.same_signs(*gate).mean():.0f}% of plain "
        f"entropy's signs and changes NLL by {results.text(gate[0], 'nll', gate[1])}. The target then "
        f"keeps {results.same_signs(*target).mean():.0f}% and changes it by "
        f"{results.text(target[0], 'nll', target[1])}."
    )

# %% tags=["hide-input"]
study.differences(components, against="uc-tpt")

# %% [markdown]
# ### Uncertainty terms

# %%
study.published("uc-tpt-table-04", "averages in percent, with CLIP ViT-B/16")
terms = study.ablation("uncertainty-terms")

# %% [markdown]
# ### The loss's shape against the gate
#
# The regulariser is on in all four settings.

# %%
study.published("uc-tpt-table-05", "averages in percent, with CLIP ViT-B/16")
shapes = study.ablation("loss-shape")

# %% [markdown]
# ### Fusion and normalisation

# %%
study.published("uc-tpt-table-08", "averages in percent, with CLIP ViT-B/16")
_ = study.ablation("fusion")

# %% [markdown]
# ### Gates

# %%
study.published("uc-tpt-figure-11", "mean ECE in percent, with CLIP ViT-B/16")
_ = study.ablation("gates")

# %% [markdown]
# ### The constants
#
# The paper's Figure 10 finds its lowest ECE at $k_0 = 10$, $u_0 = 0.01$, $\lambda = 80$ and
# $K = 5$. Those are the defaults, so each table leaves that value out.

# %%
sweeps = {name: study.ablation(name) for name in ("k0", "u0", "lambda", "noise-samples")}

# %% tags=["hide-input"]
study.differences(sweeps["lambda"], against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for built, term, shape in zip(components, terms, shapes, strict=False):
    no_gate = shape.same_signs("shape only", "uc-tpt").mean()
    one_term = term.same_signs("jacobian", "uc-tpt").mean()
    no_regulariser = built.same_signs("+ target", "uc-tpt").mean()
    alone = built.same_signs("regulariser alone", "uc-tpt").mean()
    say(
        f"With {built.model}, UC-TPT's step keeps {no_gate:.2f}% of its signs without the gate, "
        f"{one_term:.2f}% with the Jacobian as its only uncertainty, and {no_regulariser:.2f}% "
        f"without the regulariser. The regulariser alone gives {alone:.2f}% of them."
    )

# %% [markdown]
# ## Limits
#
# Where the regulariser decides nearly every sign, a change to the entropy loss shows little. The
# first three rows under "Components" run without it, and so isolate the gate and the target. The
# small model's two sets have seven and ten classes, and {doc}`07_gate` shows that the target
# behaves differently with many. With this many rows, a few intervals will exclude zero by chance.
# Conditioning depth is in {doc}`05_conditioning`.

# %% [markdown]
# # Ablating the protocol
#
# Does UC-TPT's loss help other methods, and does it survive other prompts, fewer views and more
# steps? The tables read as in {doc}`12_ablating_the_loss`.
#
# ## The equation
#
# Any objective combines with any list of regularisers $R_k$
# ({py:func}`~uctpt_core.method.regularisers.penalties`):
#
# $$ L = L_\text{objective} + \sum_k \lambda_k R_k. $$ (eq-combined)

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

from uctpt_core.report.tables import HEADINGS, mean_text
from uctpt_core.study.book import INTERVALS, Study, resolved
from uctpt_core.study.display import say, show

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# "O-TPT with uncertainty" is UC-TPT with one setting changed, and adding O-TPT's regulariser is
# another. Each regulariser keeps its own λ.

# %%
from uctpt_core.method.presets import preset
from uctpt_core.method.regularisers import penalties

for chosen in ("orthogonality", "topology,orthogonality"):
    print({one.name: one.weight for one in penalties(preset("uc-tpt", regularisers=chosen))})

# %% [markdown]
# ## The experiments
#
# ### Uncertainty added to the baselines
#
# Each rival keeps its regulariser and its way of predicting, and takes UC-TPT's entropy loss.

# %%
study.published("uc-tpt-table-13", "ECE in percent, with CLIP ViT-B/16")
added = study.results("with-uncertainty")
for results in added:
    rows = {}
    for rival in ("c-tpt", "o-tpt", "a-tpt", "r-tpt"):
        joined = f"{rival} + uncertainty"
        rows[rival] = {"Same signs %": mean_text(results.same_signs(joined, rival))}
        for metric in ("confidence", "nll", "ece"):
            rows[rival][f"Δ {HEADINGS[metric]}"] = results.text(joined, metric, rival)
    caption = f"Each method with uncertainty, minus itself without. {results.source} {INTERVALS}"
    show(pd.DataFrame(rows).T, caption)

# %% [markdown]
# ### Combined regularisers

# %%
study.published("uc-tpt-table-16", "accuracy and ECE in percent, with CLIP ViT-B/16")
_ = study.ablation("combined")

# %% [markdown]
# ### Initial prompts
#
# *Random* starts from four seeded normal vectors, and *cool* from "the photo of the cool". The
# signs of steps from different prompts are unrelated by construction.

# %%
study.published("uc-tpt-table-17", "ECE in percent from a random prompt", ["ece"])
study.published("uc-tpt-table-18", "ECE in percent from the cool prompt", ["ece"])
for results in study.results("initial-prompts"):
    show(results.table(), f"Each start and method. {results.source} {INTERVALS}")
    for start in ("random", "cool"):
        rivals = [f"{start}: {method}" for method in ("zero-shot", "o-tpt", "a-tpt")]
        say(resolved(results, rivals, "nll", against=f"{start}: uc-tpt"))

# %% [markdown]
# ### Views
#
# With one view there is nothing to normalise over, so the paper keeps a running range over images.
# A single view also has no pair, so the regulariser is zero and the gate cancels from the step.

# %%
study.published("uc-tpt-table-19", "averages in percent, with CLIP ViT-B/16")
views = study.ablation("views")

# %% [markdown]
# ### Steps
#
# The first step is the same in every row, so its signs agree by construction.

# %%
study.published("uc-tpt-table-20", "ImageNet-V2 in percent, with CLIP RN50")
steps = study.ablation("steps")

# %% tags=["hide-input"]
study.differences(steps, against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in added:
    change = results.text("o-tpt + uncertainty", "nll", "o-tpt")
    say(f"With {results.model}, uncertainty changes O-TPT's NLL by {change}.")
for found, row in [(views, "N = 4"), (steps, "steps = 5")]:
    for results in found:
        confidence, ece = (results.text(row, m, "uc-tpt") for m in ("confidence", "ece"))
        say(f"With {results.model}, {row} changes confidence by {confidence} and ECE by {ece}.")

# %% [markdown]
# ## Limits
#
# The paper does not say how it joins its loss to each rival, or how it weights two regularisers.
# The readings here are ours. The random prompt is one draw, shared by all images.

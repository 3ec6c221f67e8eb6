# %% [markdown]
# # Learned prompts, and seeds
#
# Does the ranking hold when tuning starts from a learned prompt? And does it hold when only the
# random views change?
#
# ## The starting points
#
# CoOp {cite:p}`zhou2022coop` learns the prompt $P$ on labelled images. CoCoOp
# {cite:p}`zhou2022cocoop` adds a shift computed from the image feature $z$, and tuning starts from
# their sum ({py:meth}`~uctpt_core.models.checkpoints.Checkpoint.shift`):
#
# $$ P(z) = P + W_2 \, \text{ReLU}(W_1 z + b_1) + b_2. $$ (eq-cocoop)
#
# MaPLe {cite:p}`khattak2023` also projects the prompt into the image tower. Its image features then
# change with the step, so they cannot be cached, and the gradient runs through both towers.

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
import torch

from uctpt_core.evaluation.metrics import measure
from uctpt_core.study.book import INTERVALS, Study
from uctpt_core.study.display import say, show

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# With identity weights and no biases, $z = (0.6, -0.8)$ shifts every prompt vector by $(0.6, 0)$.

# %%
from uctpt_core.models.checkpoints import Checkpoint

identity = (torch.eye(2), torch.zeros(2))
Checkpoint(torch.zeros(4, 2), meta_net=(identity, identity)).shift(torch.tensor([0.6, -0.8]))

# %% [markdown]
# ## The experiments
#
# ### Learned prompts
#
# These need the trainers' checkpoints for ViT-B/16; {doc}`../book/gpu` says where to put them.

# %% tags=["hide-input"]
study.published("uc-tpt-table-15", "MaPLe and CoOp with CLIP ViT-B/16, in percent")
study.published("a-tpt-coop", "ECE in percent from CoOp and CoCoOp", ["ece"])

# %%
for results in study.results("learned-prompts"):
    for metric in ("accuracy", "ece"):
        show(results.by_dataset(metric), f"{metric} in percent. {results.source} {INTERVALS}")

# %% [markdown]
# ### Seeds
#
# The seed decides the views, the noise and the probe. The images are the same for every seed.

# %% tags=["hide-input"]
study.published("uc-tpt-table-14", "standard deviations over three seeds")

# %%
spreads = []
for results in study.results("seeds"):
    rows = [
        {"method": method, "dataset": run.manifest["dataset"]["name"]}
        | {metric: measure(scores, metric) for metric in ("accuracy", "ece", "nll")}
        for method in results.rows
        for run, scores in zip(results.runs, results.scores(method), strict=True)
    ]
    table = pd.DataFrame(rows).groupby(["dataset", "method"], sort=False).agg(["mean", "std"])
    show(table, f"Mean and standard deviation over three seeds. {results.source}")
    spreads.append((results, table.groupby("method").mean()))

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results, table in spreads:
    ece = table["ece"]
    say(
        f"With {results.model}, the seed alone moves UC-TPT's ECE by {ece['std']['uc-tpt']:.2f} "
        f"points (one standard deviation) and O-TPT's by {ece['std']['o-tpt']:.2f}. Their means "
        f"are {abs(ece['mean']['uc-tpt'] - ece['mean']['o-tpt']):.2f} apart."
    )

# %% [markdown]
# ## Limits
#
# Three seeds give only a rough standard deviation, and it shrinks with more images, so ours cannot
# be compared with the paper's. It also leaves out the larger doubt, which images were sampled. No
# real checkpoint has been loaded: the loaders are tested on files written with the trainers' keys.

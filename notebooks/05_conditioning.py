# %% [markdown]
# # Shallow conditioning
#
# UC-TPT's first component lets the image speak to the text tower. Does it?
#
# ## The equation
#
# Take the output of the image tower's first block, and average it over positions and views to get
# $z^{(1)}$. A small network maps it to one number for each of the $m$ prompt tokens
# ([`inject`](../uctpt_core/method/conditioning.py "uctpt_core.method.conditioning.inject")):
#
# $$ q = W_2 \, \text{GELU}(W_1 z^{(1)}) \in \mathbb{R}^m. \tag{22} $$ <!-- eq-mapper -->
#
# After the text tower's first block, $q_j$ is added to every channel of token $j$. The paper
# describes no training for $W_1$ and $W_2$, so we draw them from the seed and leave them frozen.
# Rows that depend on them are labelled *random mapper*.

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
from torch.nn.functional import layer_norm

from uctpt_book.display import show
from uctpt_book.names import written
from uctpt_book.study import Study

study = Study(profile)
study.record("conditioning")

# %% [markdown]
# ## A case to check by hand
#
# In CLIP, every later read of a token passes through a LayerNorm, whose first act is to subtract
# the token's mean. $(1, 2, 6)$ and $(11, 12, 16)$ both become $(-2, -1, 3)$ before scaling.

# %%
token = torch.tensor([1.0, 2.0, 6.0])
layer_norm(torch.stack([token, token + 10]), [3])

# %% [markdown]
# ## The experiment
#
# ### Does the injection reach the features?
#
# We add one number to each prompt token, and then a whole vector, and look at the text features.

# %%
from uctpt_core.engine.prompted import PromptedModel

towers = PromptedModel(study.model, ["cat", "dog", "fox"])
(encode,), _ = towers.text_parts(layer=1)
vectors = torch.tensor(np.random.default_rng(0).normal(size=towers.prompt.shape)).to(towers.prompt)
offsets = {"One number a token": vectors[:, :1].expand_as(vectors), "A vector a token": vectors}
changes = {
    name: float((encode(towers.prompt, offset) - encode(towers.prompt)).abs().max())
    for name, offset in offsets.items()
}
caption = f"Measured with {written(study.model.label)}: the largest change in any text feature."
show(pd.DataFrame(changes, ["Change"]).T, caption, 4)

# %% [markdown]
# ### Figure 3
#
# This figure compares shallow conditioning with deeper and with none, on Caltech101. Our stored runs are on EuroSAT, Flowers102 and Pets, so they do not test that figure's claims. On CLIP the library skips the printed
# form, for the reason above, so its row equals "none" by construction. We therefore also try a vector for each token, which we call the
# *vector form*. In the tables, *same signs* is the share of the prompt's coordinates that two steps move the
# same way ([Ablating the loss](12_ablating_the_loss.ipynb)).

# %%
study.claims("Figure 3")
found = study.ablation("conditioning", against="none", set_by_set=True)

# %% tags=["hide-input"]
study.differences(found, against="none")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
stored = study.stored.clip("conditioning")
signs = stored.same_signs("vector", "none").mean()
assert profile != "cpu" or changes["One number a token"] < 1e-5 < changes["A vector a token"]
nll = {name: one.direction("vector", "nll", "none") for name, one in stored.each().items()}
assert nll == {"eurosat": "lower", "flowers102": "higher", "pets": "higher"} and signs < 99
study.finding(
    "**As printed, the conditioning changes nothing on CLIP**, so the library skips it there. It does "
    "act on a BERT text tower, such as BiomedCLIP's, whose LayerNorm comes after each block's sum. "
    f"Our vector form flips {100 - signs:.0f}% of the step's signs on CLIP. That lowers the NLL on "
    "our EuroSAT images and raises it on Flowers102 and Pets, so this one draw of an untrained mapper "
    "is no steady help."
)

# %% [markdown]
# ## Limits
#
# The paper reports gains from conditioning on CLIP, so its code presumably does something that its
# equations do not say. That code is not public. The vector form is our guess, and an untrained
# mapper knows nothing about the image that it reads.

# %% [markdown]
# # Your own regulariser
#
# A regulariser is a function from the unit text features to one number that the step should lower.
# A gate is a function from the views' normalised uncertainties to their weights. Either fits in
# one cell.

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
import torch
from skimage import data

import uctpt_core as uctpt
from uctpt_core.study.book import Study
from uctpt_core.study.display import say

study = Study(profile)

# %% [markdown]
# ## Write it
#
# This one is a soft form of A-TPT: it pushes on every close neighbour, and hardest on the closest.
#
# $$ R = \operatorname{mean}_c \; \tau \log \sum_{j \ne c} e^{G_{cj} / \tau}. $$ (eq-soft-nearest)


# %%
def soft_nearest(text):  # [C, d] to a number
    cosines = text @ text.T - 9 * torch.eye(len(text), device=text.device)
    return 0.05 * (cosines / 0.05).logsumexp(1).mean()


classes = ["cat", "lynx", "fox", "dog", "rabbit"]
classify = uctpt.Classifier(study.model, classes, "tpt", regularisers=[soft_nearest], reg_weight=50)
result = classify(data.chelsea())
result

# %% [markdown]
# ## Check it
#
# Two classes have one neighbour each, so the value should be their cosine. And one step should
# lower it. A wrong sign is the easiest mistake to make here ({doc}`15_what_holds`).

# %%
print(f"{soft_nearest(torch.tensor([[1.0, 0.0], [0.6, 0.8]])):.2f}")
before, after = result.steps[0].losses["soft_nearest"] / 50, soft_nearest(result.outcome.text)
say(f"With {study.model.label}, the step takes it from {before:.2f} to {after:.2f}.")

# %% [markdown]
# ## Use the views, or change the gate
#
# A function with the arguments `(text, manual, labels)` also receives the manual prompt's frozen
# features and each view's pseudo-label. Here is one that pushes apart only the classes that some
# view names, under a hard gate.


# %%
def named_classes(text, manual, labels):  # [C, d], [C, d] and [N] to a number
    return (text[labels] @ text[labels].T).mean()


def best_quarter(u):  # [N] to [N]
    return (u <= u.quantile(0.25)).float()


options = {"regularisers": [named_classes], "reg_weight": 10, "gate": best_quarter}
uctpt.Classifier(study.model, classes, "uc-tpt", **options)(data.chelsea())

# %% [markdown]
# ## Compare it
#
# Give `run` a label and options for each variant. The view features come from the cache, so each new
# idea costs only its text passes.
#
# ```python
# mine = {"method": "tpt", "regularisers": [soft_nearest], "reg_weight": 50}
# pets = uctpt.load_dataset("pets")
# run = uctpt.run(study.model, pets, "runs/mine", {"o-tpt": {}, "mine": mine})
# uctpt.summarise(run, baseline="o-tpt")
# ```
#
# ## Limits
#
# A run stores a function's name, and a digest of its code and the values it reads. So an edited
# function needs a new label or folder, and `uctpt verify` cannot repeat its rows.
